// A product as the algorithms pass it around, and the arithmetic of cutting one up.
#pragma once
#include <algorithm>
#include <limits>

#include "kernels/kernels.h"

namespace tuned {

constexpr Index unbounded = std::numeric_limits<Index>::max() / 4;

constexpr Index divide_up(Index total, Index each) { return (total + each - 1) / each; }
constexpr Index round_up(Index total, Index unit) { return divide_up(total, unit) * unit; }

// An odd number of cache lines, so that neighbouring rows fall in different sets.
constexpr Index padded_stride(Index bytes) {
    return (divide_up(bytes, cache_line) | 1) * cache_line;
}

// The size that cuts `total` into the fewest blocks within `bound`, as equal as `unit` allows.
constexpr Index even_block(Index total, Index bound, Index unit = 1) {
    if (total <= bound) return total;
    const Index blocks = divide_up(total, std::max(unit, bound / unit * unit));
    return round_up(divide_up(total, blocks), unit);
}

struct Span {
    Index start, length;
};

// The block of at most `size` that begins at `start`.
constexpr Span block_at(Index start, Index size, Index total) {
    return {start, std::min(size, total - start)};
}

// c (m by n) is updated with a (m by k) times b (k by n), for `count` matrices of a stack.
struct Product {
    Index m, n, k;
    Matrix a, b, c;
    Update update;
    Index count = 1;
    // Entry (i, j) is wanted only if j - i >= diagonal. The others may be written, with anything.
    Index diagonal = -unbounded;
    // Whether more of the stack follows these, which is then worth prefetching.
    bool followed = false;

    bool is_triangular() const { return diagonal > 1 - m; }
    bool is_wanted() const { return diagonal < n; }

    // The same product with rows and columns exchanged. Not for a triangular one.
    Product transposed() const {
        return {n, m, k, b.transposed(), a.transposed(), c.transposed(), update, count};
    }

    Product part(Span rows, Span columns, Span depth) const {
        return {rows.length,
                columns.length,
                depth.length,
                a.at(rows.start, depth.start),
                b.at(depth.start, columns.start),
                c.at(rows.start, columns.start),
                depth.start > 0 ? update.continued() : update,
                count,
                diagonal + rows.start - columns.start};
    }
    Product part(Span rows, Span columns) const { return part(rows, columns, {0, k}); }
    Product slab(Span depth) const { return part({0, m}, {0, n}, depth); }
};

// Whether each row of x, of `columns` elements of `size` bytes, is contiguous.
inline bool has_contiguous_rows(const Matrix& x, Index columns, Index size) {
    return x.column == size || columns == 1;
}

// Calls visit(part) for blocks of the result of at most `elements`, as square as its shape allows.
template <class Visit>
void for_each_result_block(const Product& product, Index elements, const Visit& visit) {
    if (product.m * product.n <= elements) return visit(product);
    Index side = 1;
    while (4 * side * side <= elements) side *= 2;
    const Index columns = even_block(product.n, std::max(side, elements / product.m), 64);
    const Index rows = even_block(product.m, std::max<Index>(1, elements / columns));
    for (Index i = 0; i < product.m; i += rows) {
        for (Index j = 0; j < product.n; j += columns) {
            const Product part =
                product.part(block_at(i, rows, product.m), block_at(j, columns, product.n));
            if (part.is_wanted()) visit(part);
        }
    }
}

}  // namespace tuned
