// What a call asks for, in the forms that lookup and the algorithms need.
#pragma once
#include "algorithms/stack.h"
#include "tuned.h"

namespace tuned {

constexpr Index size_of(tuned_dtype dtype) {
    constexpr Index sizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 8, 16};
    return sizes[dtype];
}

constexpr bool has_blas(tuned_dtype dtype) { return dtype >= TUNED_FLOAT32; }

constexpr bool is_tiny(Index m, Index n, Index k) {
    return m <= 64 && n <= 64 && k <= 64 && m * n * k <= 48 * 48 * 48;
}

// Whether b is a's own transpose, in every matrix of the stack.
bool is_gram(const tuned_call& call);

// Folds a stack with a shared operand into one product, as the algorithms will.
tuned_problem normalised(tuned_problem problem);

// The call's first product, with BLAS's rules for its factors applied: k is 0 if alpha is.
Product product_of(const tuned_call& call);

// Merges the call's axes, and folds those with a shared operand into the product.
void arrange_stack(const tuned_call& call, Product& product, Stack& stack);

}  // namespace tuned
