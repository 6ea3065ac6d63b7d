// An operand as the fast methods read it, a block at a time: cast, and with its lines scaled.
#pragma once
#include "algorithms/convert.h"
#include "kernels/fast_contract.h"

namespace tuned {

// Lines (rows of A, or columns of B) by steps of k. A *row* is whichever of the two is contiguous.
class Source {
   public:
    static Source a_of(const Schedule& schedule, const Product& product) {
        return {schedule.a(), product.a, product.m, product.k};
    }
    static Source b_of(const Schedule& schedule, const Product& product) {
        return {schedule.b(), product.b.transposed(), product.n, product.k};
    }

    const Index lines, depth;
    const bool is_by_lines;  // whether its rows are lines

    // One for each line, of the kernels' type. They must outlive this.
    void scale_by(const void* factors) { factors_ = static_cast<const char*>(factors); }

    // Of the buffer that read() needs for so many entries.
    Index buffer_bytes(Index entries) const {
        return conversion_.converts || factors_ ? entries * size_ : 0;
    }

    // The block's rows: where they lie, or else in `buffer`.
    Matrix read(Span rows, Span columns, char* buffer) const {
        Matrix block = x_.at(rows.start, columns.start);
        const Matrix copy = {buffer, columns.length * size_, size_};
        if (conversion_.converts) {
            convert_into(conversion_, block, 1, rows.length, columns.length, copy);
            block = copy;
        }
        if (!factors_) return block;
        for (Index i = 0; i < rows.length; ++i) {
            conversion_.route->kernels->fast->scale_line(
                columns.length, block.at(i, 0).data,
                is_by_lines ? factors_ + (rows.start + i) * size_ : nullptr,
                is_by_lines ? nullptr : factors_ + columns.start * size_, copy.at(i, 0).data);
        }
        return copy;
    }

    // Where an entry is stored, for prefetching.
    const char* place(Index row, Index column) const { return x_.at(row, column).data; }

   private:
    Source(const Conversion& conversion, const Matrix& x, Index lines, Index depth)
        : lines(lines),
          depth(depth),
          is_by_lines(conversion.converts ? lies_along_depth(x, lines, depth)
                                          : x.column == conversion.size),
          conversion_(conversion),
          size_(conversion.route->kernels->size),
          x_(is_by_lines ? x : x.transposed()) {}

    const Conversion& conversion_;
    const Index size_;
    const Matrix x_;  // by rows
    const char* factors_ = nullptr;
};

}  // namespace tuned
