// Reads the small pieces of text in which the kernel and the environment describe the host.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tuned {

// Without the white space around it. Empty if the file cannot be read.
std::string read_text(const std::string& path);

std::string_view trimmed(std::string_view text);

// Always gives at least one piece.
std::vector<std::string> split(std::string_view text, char separator);

// Nothing unless all of `text` is one decimal integer.
std::optional<int64_t> parse_integer(std::string_view text);

}  // namespace tuned
