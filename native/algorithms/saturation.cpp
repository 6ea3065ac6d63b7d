// Follows single entries of a product of bools as far as their first true term.
#include <cstring>

#include "algorithms/sums.h"
#include "runtime/interrupt.h"

namespace tuned {
namespace {

constexpr Index word = sizeof(uint64_t);

struct Line {
    const char* data;
    Index stride;

    bool at(Index p) const { return data[p * stride] != 0; }

    // The high bit of each of eight contiguous bytes that is not 0.
    uint64_t truths(Index p) const {
        constexpr uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
        uint64_t bytes;
        std::memcpy(&bytes, data + p, word);
        return (((bytes & low_bits) + low_bits) | bytes) & ~low_bits;
    }
};

bool have_true_term(Line x, Line y, Index p, Index end) {
    if (x.stride != 1) std::swap(x, y);
    if (y.stride == 1) {
        for (; p + 2 * word <= end; p += 2 * word) {
            if ((x.truths(p) & y.truths(p)) | (x.truths(p + word) & y.truths(p + word)))
                return true;
        }
    }
    for (constexpr Index block = word * word; x.stride == 1 && p + block <= end; p += block) {
        uint64_t steps = 0;
        for (Index w = 0; w < word; ++w) steps |= x.truths(p + w * word) >> (word - 1 - w);
        // Where the contiguous line is seldom true, only those steps are looked up in the other.
        for (Index tries = 0; steps && tries < word; ++tries, steps &= steps - 1) {
            const int bit = __builtin_ctzll(steps);
            if (y.at(p + bit % word * word + bit / word)) return true;
        }
        if (steps) break;
    }
    for (; p + word <= end; p += word) {
        char any = 0;
#pragma GCC unroll 8
        for (Index t = 0; t < word; ++t) any |= y.data[(p + t) * y.stride];
        for (Index t = 0; any && t < word; ++t) {
            if (x.at(p + t) && y.at(p + t)) return true;
        }
    }
    for (; p < end; ++p) {
        if (x.at(p) && y.at(p)) return true;
    }
    return false;
}

}  // namespace

Index entries_worth_seeking(const Product& staged) {
    // Fewer lines than a word has bytes are gathered one entry at a time, unless they lie along k.
    const bool gathers_slowly =
        (staged.a.column != 1 && staged.m < word) || (staged.b.row != 1 && staged.n < word);
    return (gathers_slowly ? word : 2) * std::min(staged.m, staged.n);
}

bool seek_true_terms(const Product& staged, bool gives_up) {
    constexpr Index stretch = 1 << 16;  // between checkpoints
    bool all_true = true;
    for (Index i = 0; i < staged.m; ++i) {
        const Line row = {staged.a.at(i, 0).data, staged.a.column};
        auto* sums = reinterpret_cast<uint32_t*>(staged.c.at(i, 0).data);
        for (Index j = std::max<Index>(i + staged.diagonal, 0); j < staged.n; ++j) {
            if (staged.update.keep && sums[j]) continue;
            const Line column = {staged.b.at(0, j).data, staged.b.row};
            bool is_true = false;
            for (Index p = 0; p < staged.k && !is_true; p += stretch) {
                if (p > 0) checkpoint(16 * stretch);
                is_true = (row.at(p) && column.at(p)) ||
                          have_true_term(row, column, p, std::min(staged.k, p + stretch));
            }
            sums[j] = is_true;
            all_true &= is_true;
            if (gives_up && !is_true) return false;
        }
    }
    return all_true;
}

}  // namespace tuned
