// A signed sum of equal blocks of one matrix: what Strassen's recursion multiplies and updates.
#pragma once
#include "algorithms/product.h"
#include "kernels/fast_contract.h"

namespace tuned {

template <class Number>
struct BlockSum {
    // A block that overhangs its matrix is short of rows or columns, which count as zeros.
    struct Term {
        Matrix x;
        Index rows, columns;
        Number factor;
    };
    Term terms[most_line_terms];
    int count = 0;

    // What lies of each term within these spans.
    BlockSum block(Span rows, Span columns) const {
        BlockSum made;
        made.add(*this, rows, columns, 1);
        return made;
    }

    void add(const BlockSum& from, Span rows, Span columns, Number sign) {
        for (const Term* term = from.terms; term != from.terms + from.count; ++term) {
            const Index height = std::min(rows.length, term->rows - rows.start);
            const Index width = std::min(columns.length, term->columns - columns.start);
            if (height <= 0 || width <= 0) continue;
            terms[count++] = {term->x.at(rows.start, columns.start), height, width,
                              Number(sign * term->factor)};
        }
    }

    BlockSum transposed() const {
        BlockSum made = *this;
        for (Term* term = made.terms; term != made.terms + count; ++term) {
            term->x = term->x.transposed();
            std::swap(term->rows, term->columns);
        }
        return made;
    }

    // Writes the sum, whose terms have contiguous rows, to contiguous rows.
    void write_rows(const FastKernels& fast, Index rows, Index columns, Index bytes_in_flight,
                    const Matrix& to) const {
        constexpr Index size = sizeof(Number);
        const Index ahead =
            count ? divide_up(bytes_in_flight, count * columns * size) * terms[0].x.row : 0;
        for (Index i = 0; i < rows; ++i) {
            // Terms end at different columns; between one end and the next, the same ones count.
            for (Index start = 0, end; start < columns; start = end) {
                LineTerm lines[most_line_terms];
                int used = 0;
                end = columns;
                for (const Term* term = terms; term != terms + count; ++term) {
                    if (i >= term->rows || start >= term->columns) continue;
                    end = std::min(end, term->columns);
                    lines[used++] = {term->x.at(i, start).data, &term->factor};
                }
                fast.sum_lines(end - start, lines, used, ahead,
                               to.data + i * to.row + start * size);
            }
        }
    }
};

}  // namespace tuned
