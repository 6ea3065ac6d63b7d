// Copies a matrix between any two layouts. Packing is made of these copies.
#pragma once
#include "kernels/simd.h"

namespace tuned {
namespace {

template <int Size>
class Copier {
    using Vector = VectorOf<std::conditional_t<Size == 4, float, double>>;
    static constexpr int side = vector_bytes / Size;
    static constexpr int parts = Size == 16 ? 2 : 1;

   public:
    static void copy(Index rows, Index columns, const Matrix& from, const Matrix& to) {
        if (to.column != Size && to.row == Size) {
            return copy(columns, rows, from.transposed(), to.transposed());
        }
        if constexpr (Size >= 4) {
            if (to.column == Size && from.column == Size) return copy_rows(rows, columns, from, to);
            // A square's shuffles cost the same however little of it is filled.
            const bool fills = least<Index>(rows, side) * least<Index>(columns, side) >= 2 * side;
            if (to.column == Size && from.row == Size && fills) {
                return transpose(rows, columns, from, to);
            }
        }
        if (rows > columns && columns < 8)
            copy_each(columns, rows, from.transposed(), to.transposed());
        else
            copy_each(rows, columns, from, to);
    }

   private:
    static void copy_each(Index rows, Index columns, Matrix from, Matrix to) {
        for (Index i = 0; i < rows; ++i) {
#pragma GCC unroll 4
            for (Index j = 0; j < columns; ++j) {
                __builtin_memcpy(to.at(i, j).data, from.at(i, j).data, Size);
            }
        }
    }

    static void copy_rows(Index rows, Index columns, Matrix from, Matrix to) {
        const Index whole = columns / side * vector_bytes, rest = columns % side;
        const FirstLanes<Vector> tail(rest * parts);
        for (Index i = 0; i < rows; ++i, from.data += from.row, to.data += to.row) {
            for (Index at = 0; at < whole; at += vector_bytes) {
                store(to.data + at, load<Vector>(from.data + at));
            }
            if (rest) tail.store(to.data + whole, tail.load(from.data + whole));
        }
    }

    template <int Block>
    static TUNED_INLINE void transpose_registers(Vector (&square)[side]) {
        if constexpr (Block < side) {
            TUNED_UNROLL(i, side) {
                if (i & Block) continue;
                const Vector x = square[i], y = square[i + Block];
                square[i] = shuffle<Interleave<Block * parts, false>>(x, y);
                square[i + Block] = shuffle<Interleave<Block * parts, true>>(x, y);
            }
            transpose_registers<2 * Block>(square);
        }
    }

    static TUNED_INLINE void transpose_square(const Matrix& from, const Matrix& to) {
        Vector square[side];
        TUNED_UNROLL(j, side) square[j] = load<Vector>(from.data + j * from.column);
        transpose_registers<1>(square);
        TUNED_UNROLL(i, side) store(to.data + i * to.row, square[i]);
    }

    static TUNED_INLINE void transpose_edge(Index rows, Index columns, const Matrix& from,
                                            const Matrix& to) {
        const FirstLanes<Vector> column(rows * parts), row(columns * parts);
        Vector square[side];
        TUNED_UNROLL(j, side) {
            square[j] = j < columns ? column.load(from.data + j * from.column) : Vector{};
        }
        transpose_registers<1>(square);
        TUNED_UNROLL(i, side) {
            if (i < rows) row.store(to.data + i * to.row, square[i]);
        }
    }

    static void transpose(Index rows, Index columns, Matrix from, Matrix to) {
        for (Index j = 0; j < columns; j += side) {
            const Index width = least<Index>(side, columns - j);
            for (Index i = 0; i < rows; i += side) {
                const Index height = least<Index>(side, rows - i);
                if (width == side && height == side)
                    transpose_square(from.at(i, j), to.at(i, j));
                else
                    transpose_edge(height, width, from.at(i, j), to.at(i, j));
            }
        }
    }
};

}  // namespace
}  // namespace tuned
