// Strassen's recursion, with its sums folded into packing and write-back, so that it needs no
// temporary product. Exact for integers; balance.h makes it safe for floating point.
#pragma once
#include "algorithms/source.h"
#include "algorithms/sums.h"

namespace tuned {

// What the entries of a, of b and of their product are multiplied by.
template <class Number>
using Factors = std::array<Number, 3>;

// Reads `a` and `b` in place of the product's operands, and ignores its alpha. The kernels must be
// able to write its result.
template <class Number>
void multiply_strassen(const Schedule& schedule, const Source& a, const Source& b,
                       const Product& product, Factors<Number> factors);

// Calls compute(product) with a result that the kernels can write: the call's, or a copy in their
// type. The recursion comes back to every block of it many times, so the copy is whole.
template <class Compute>
void with_writable_result(const Schedule& schedule, const Product& product,
                          const Compute& compute) {
    if (!schedule.c().converts) return compute(product);
    const Index size = schedule.tiling.kernels->size;
    const Scratch sums(product.m * product.n * size);
    Product staged = product;
    staged.c = {sums.data(), product.n * size, size};
    staged.is_staged = true;
    load_sums(schedule, schedule.threads(), product, staged.c);
    compute(staged);
    store_sums(schedule, schedule.threads(), product, staged.c);
}

// For integers.
void multiply_exactly(const Schedule& schedule, const Product& product);

}  // namespace tuned
