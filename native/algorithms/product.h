// A product as the algorithms pass it around, and the arithmetic of cutting one up.
#pragma once
#include <algorithm>
#include <limits>

#include "kernels/route.h"

namespace tuned {

constexpr Index unbounded = std::numeric_limits<Index>::max() / 4;

constexpr Index page_bytes = 4096;  // the smallest, after which the sets of L1 repeat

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

    constexpr Index end() const { return start + length; }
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
    // Whether c holds the kernels' sums, in place of the call's dtype.
    bool is_staged = false;
    // Whether these follow others of the stack, which had the chance to prefetch them.
    bool is_preceded = false;

    bool is_triangular() const { return diagonal > 1 - m; }

    // As in a product with its own transpose, where prefetching b brings a too.
    bool has_a_within_b() const { return a.data == b.data && m <= n; }
    bool is_wanted() const { return diagonal < n; }

    // The same product with rows and columns exchanged. Not for a triangular one.
    Product transposed() const {
        return {n, m, k, b.transposed(), a.transposed(), c.transposed(), update, count};
    }

    Product block(Span rows, Span columns, Span depth) const {
        return {rows.length,
                columns.length,
                depth.length,
                a.at(rows.start, depth.start),
                b.at(depth.start, columns.start),
                c.at(rows.start, columns.start),
                depth.start > 0 ? update.continued() : update,
                count,
                diagonal + rows.start - columns.start,
                false,
                is_staged};
    }
    Product block(Span rows, Span columns) const { return block(rows, columns, {0, k}); }
    Product slab(Span depth) const { return block({0, m}, {0, n}, depth); }
};

// Whether each row of x, of `columns` elements of `size` bytes, is contiguous.
inline bool has_contiguous_rows(const Matrix& x, Index columns, Index size) {
    return x.column == size || columns == 1;
}

// Which way each matrix is contiguous: one way, both (a vector) or neither.
struct Layouts {
    bool a_rows, a_columns, b_rows, b_columns, c_rows, c_columns;

    Layouts transposed() const { return {b_columns, b_rows, a_columns, a_rows, c_columns, c_rows}; }

    // Whether tiles, or else dot kernels, can read each operand where it lies.
    bool reads_a(bool dots) const { return !dots || a_rows; }
    bool reads_b(bool dots) const { return dots ? b_columns : b_rows; }
};

// For matrices whose elements all have one size.
inline Layouts layouts_of(const Product& product, Index size) {
    const auto rows = [&](const Matrix& x, Index n) { return has_contiguous_rows(x, n, size); };
    return {rows(product.a, product.k), rows(product.a.transposed(), product.m),
            rows(product.b, product.n), rows(product.b.transposed(), product.k),
            rows(product.c, product.n), rows(product.c.transposed(), product.m)};
}

// Calls visit(first, length, index) for the longest lines that cover `count` matrices row by row.
// `index` counts the elements before the line.
template <class Visit>
void for_each_line(const Matrix& x, Index count, Index rows, Index columns, const Visit& visit) {
    if (rows == 1 || x.row == columns * x.column) {
        columns *= rows;
        rows = 1;
        if (x.next == columns * x.column) {
            columns *= count;
            count = 1;
        }
    }
    for (Index item = 0; item < count; ++item) {
        for (Index i = 0; i < rows; ++i) {
            visit(x.at(i, 0, item).data, columns, (item * rows + i) * columns);
        }
    }
}

}  // namespace tuned
