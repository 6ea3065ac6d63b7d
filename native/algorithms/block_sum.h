// A signed sum of equal blocks of one matrix: what Strassen's recursion multiplies and updates.
#pragma once
#include "algorithms/product.h"
#include "kernels/fast_contract.h"

namespace tuned {

enum Role { of_a, of_b, of_c };

// One quadrant plus `sign` times another. They are numbered row by row.
struct Quadrants {
    int first, second, sign;
};

// For each of the seven products, by role.
constexpr Quadrants strassen_table[7][3] = {
    {{0, 3, 1}, {0, 3, 1}, {0, 3, 1}},  {{2, 3, 1}, {0, 0, 0}, {2, 3, -1}},
    {{0, 0, 0}, {1, 3, -1}, {1, 3, 1}}, {{3, 3, 0}, {2, 0, -1}, {0, 2, 1}},
    {{0, 1, 1}, {3, 3, 0}, {1, 0, -1}}, {{2, 0, -1}, {0, 1, 1}, {3, 3, 0}},
    {{1, 3, -1}, {2, 3, 1}, {0, 0, 0}},
};

// The first of the seven to write to a quadrant of the result.
constexpr int first_writer(int quadrant) {
    for (int product = 0;; ++product) {
        const Quadrants& picked = strassen_table[product][of_c];
        if (picked.first == quadrant || picked.second == quadrant) return product;
    }
}

template <class Number>
struct BlockSum {
    // A block that overhangs its matrix is short of rows or columns, which count as zeros.
    struct Term {
        Span rows, columns;
        Number factor;
        bool is_fresh;  // for a result: whether nothing has been written there that counts
    };
    Term terms[most_terms];
    int count = 0;

    const Term* begin() const { return terms; }
    const Term* end() const { return terms + count; }

    // What lies of each term within these spans.
    BlockSum block(Span rows, Span columns) const {
        BlockSum made;
        made.add(*this, rows, columns, 1, true);
        return made;
    }

    void add(const BlockSum& from, Span rows, Span columns, Number sign, bool is_fresh) {
        const auto within = [](Span whole, Span some) {
            return block_at(whole.start + some.start, some.length, whole.end());
        };
        for (const Term& term : from) {
            const Term part = {within(term.rows, rows), within(term.columns, columns),
                               Number(sign * term.factor), term.is_fresh && is_fresh};
            if (part.rows.length > 0 && part.columns.length > 0) terms[count++] = part;
        }
    }

    // For one of the seven products. The quadrants are `rows` by `columns`.
    BlockSum of_quadrants(Quadrants picked, Index product, Index rows, Index columns) const {
        BlockSum made;
        const auto add_one = [&](int q, int sign) {
            made.add(*this, {q / 2 * rows, rows}, {q % 2 * columns, columns}, Number(sign),
                     first_writer(q) == product);
        };
        add_one(picked.first, 1);
        if (picked.sign != 0) add_one(picked.second, picked.sign);
        return made;
    }

    void transpose() {
        for (int t = 0; t < count; ++t) std::swap(terms[t].rows, terms[t].columns);
    }
};

}  // namespace tuned
