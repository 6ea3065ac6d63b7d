#include "runtime/text.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>

namespace tuned {

std::string read_text(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return {};
    std::string text;
    char piece[1024];
    for (ssize_t size; (size = read(file, piece, sizeof piece)) > 0;) text.append(piece, size);
    close(file);
    return std::string(trimmed(text));
}

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view space = " \t\r\n";
    const size_t first = text.find_first_not_of(space);
    if (first == text.npos) return {};
    return text.substr(first, text.find_last_not_of(space) + 1 - first);
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> pieces;
    for (size_t end; (end = text.find(separator)) != text.npos; text.remove_prefix(end + 1)) {
        pieces.emplace_back(text.substr(0, end));
    }
    pieces.emplace_back(text);
    return pieces;
}

std::optional<int64_t> parse_integer(std::string_view text) {
    int64_t value = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, value);
    if (error != std::errc() || end != last) return std::nullopt;
    return value;
}

}  // namespace tuned
