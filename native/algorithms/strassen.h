// Strassen's recursion, with its sums folded into packing and write-back, so that it needs no
// temporary matrix. Exact for integers; balance.h makes it safe for floating point.
#pragma once
#include "algorithms/part.h"
#include "runtime/pool.h"

namespace tuned {

struct FastMethod {
    const Route* route;
    const PairedKernel* tile;
    int levels;  // at most 3
    Index kc, nc;
    int threads;

    // Calls visit(span) for spans that cover `total`, in parallel.
    template <class Visit>
    void share(Index total, Index unit, const Visit& visit) const {
        constexpr Index parts_a_thread = 32;
        const Index each = round_up(divide_up(total, threads * parts_a_thread), unit);
        run_parts(threads, divide_up(total, each),
                  [&](Index part) { visit(block_at(part * each, each, total)); });
    }
};

// What the entries of a, of b and of their product are multiplied by.
template <class Number>
struct Factors {
    Number a, b, c;
};

// Ignores the update's alpha. Each operand must be contiguous one way, and c by rows.
template <class Number>
void multiply_strassen(const FastMethod& method, const Product& product, Factors<Number> factors);

}  // namespace tuned
