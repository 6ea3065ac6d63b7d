// Takes a product of any dtype and any strides down to what the serial algorithms accept.
#pragma once
#include "algorithms/method.h"

namespace tuned {

// How one part of a product is computed.
struct Recipe {
    const Route* route;
    Method method;
    // Steps of k that are summed apart and then added to the result. This second level of
    // summation bounds the rounding error of a long k, and lets threads share it.
    Index slab;
    int slab_threads;
};

void multiply_part(const Recipe& recipe, const Product& product);

// The same within one slab, for a result that the kernels can write.
void multiply_converting(const Recipe& recipe, const Product& product);

// c = beta * c, or 0 unless the update keeps it: all that is left to do when k or alpha is 0.
void scale_result(const Route& route, const Product& product);

// How many elements a temporary copy should hold. A skinny product does little with each, so its
// copies must stay in L2; another does better with fewer, larger ones.
inline Index copy_budget(const Product& product, Index size) {
    return (std::min(product.m, product.n) < 128 ? 128 << 10 : 4 << 20) / size;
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
