// Copies a matrix between any two layouts. Packing is made of these copies.
#pragma once
#include "kernels/simd.h"

namespace tuned {
namespace {

template <int Size>
class Copier {
    using Vector = VectorOf<std::conditional_t<Size == 4, float, double>>;
    static constexpr int side = vector_bytes / Size;
    static constexpr int components = Size == 16 ? 2 : 1;

   public:
    static void copy(Index rows, Index columns, const Matrix& from, const Matrix& to) {
        if (to.column != Size && to.row == Size) {
            return copy(columns, rows, from.transposed(), to.transposed());
        }
        if constexpr (Size >= 4) {
            if (to.column == Size && from.column == Size) return copy_rows(rows, columns, from, to);
            const bool is_list = components == 1 && columns >= 2 && columns <= 4 &&
                                 to.row == columns * Size && rows >= side;
            if (is_list && to.column == Size && from.row == Size) {
                const Index whole = rows / side * side;
                (columns == 2 ? weave<2> : columns == 3 ? weave<3> : weave<4>)(whole, from, to);
                return copy_each(rows - whole, columns, from.at(whole, 0), to.at(whole, 0));
            }
            // A square's shuffles cost the same however little of it is filled.
            const bool fills = least<Index>(rows, side) * least<Index>(columns, side) >=
                               2 * side + (columns < side ? side : 0);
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
        const FirstLanes<Vector> tail(rest * components);
        for (Index i = 0; i < rows; ++i, from.data += from.row, to.data += to.row) {
            for (Index at = 0; at < whole; at += vector_bytes) {
                store(to.data + at, load<Vector>(from.data + at));
            }
            if (rest) tail.store(to.data + whole, tail.load(from.data + whole));
        }
    }

    // Wide blocks go first, so that the compiler drops most shuffles if few rows are stored.
    template <int Block>
    static TUNED_INLINE void transpose_registers(Vector (&square)[side]) {
        if constexpr (Block > 0) {
            TUNED_UNROLL(i, side) {
                if (i & Block) continue;
                const Vector x = square[i], y = square[i + Block];
                square[i] = shuffle<Interleave<Block * components, false>>(x, y);
                square[i + Block] = shuffle<Interleave<Block * components, true>>(x, y);
            }
            transpose_registers<Block / 2>(square);
        }
    }

    // Fills `rows` rows, at most MostRows, from up to a square's worth of columns.
    template <int MostRows, bool AllRows, bool AllColumns>
    static TUNED_INLINE void transpose_square(Index rows, Index columns, const Matrix& from,
                                              const Matrix& to) {
        const FirstLanes<Vector> column(rows * components), row(columns * components);
        Vector square[side];
        TUNED_UNROLL(j, side) {
            const char* at = from.data + j * from.column;
            if (!AllColumns && j >= columns)
                square[j] = Vector{};
            else
                square[j] = AllRows ? load<Vector>(at) : column.load(at);
        }
        transpose_registers<side / 2>(square);
        TUNED_UNROLL(i, MostRows) {
            if (!AllRows && i >= rows) break;
            if (AllColumns)
                store(to.data + i * to.row, square[i]);
            else
                row.store(to.data + i * to.row, square[i]);
        }
    }

    template <int MostRows, bool AllRows>
    static void transpose_rows(Index rows, Index columns, Matrix from, Matrix to) {
        const Index height = AllRows ? side : rows;
        Index j = 0;
        for (; j + side <= columns; j += side) {
            for (Index i = 0; i < rows; i += side) {
                transpose_square<MostRows, AllRows, true>(height, side, from.at(i, j), to.at(i, j));
            }
        }
        for (Index i = 0; j < columns && i < rows; i += side) {
            transpose_square<MostRows, AllRows, false>(height, columns - j, from.at(i, j),
                                                       to.at(i, j));
        }
    }

    // Takes row Row's elements from vector Source, and keeps those taken from earlier ones.
    template <int Rows, int Row, int Source>
    struct Strand {
        static constexpr int lane(int l, int lanes) {
            const int from = l * Rows + Row;
            if (from / lanes == Source) return lanes + from % lanes;
            return Source == 1 ? from % lanes : l;
        }
    };

    template <int Rows, int Row = 0>
    static TUNED_INLINE void store_strands(const Vector (&mixed)[Rows], const Matrix& to) {
        Vector row = shuffle<Strand<Rows, Row, 1>>(mixed[0], mixed[1]);
        if constexpr (Rows > 2) row = shuffle<Strand<Rows, Row, 2>>(row, mixed[2]);
        if constexpr (Rows > 3) row = shuffle<Strand<Rows, Row, 3>>(row, mixed[3]);
        store(to.data + Row * to.row, row);
        if constexpr (Row + 1 < Rows) store_strands<Rows, Row + 1>(mixed, to);
    }

    // For a list of points: columns so short and so dense that each load brings several.
    template <int Rows>
    static void unweave(Index columns, Matrix from, Matrix to) {
        for (Index j = 0; j < columns; j += side) {
            Vector mixed[Rows];
            TUNED_UNROLL(v, Rows) mixed[v] = load<Vector>(from.at(0, j).data + v * vector_bytes);
            store_strands(mixed, to.at(0, j));
        }
    }

    // Takes the elements of the result's vector Part from column Source, and keeps those taken
    // from earlier ones.
    template <int Columns, int Part, int Source>
    struct Weft {
        static constexpr int lane(int l, int lanes) {
            const int to = Part * lanes + l;
            if (to % Columns == Source) return lanes + to / Columns;
            return Source == 1 ? to / Columns : l;
        }
    };

    template <int Columns, int Part = 0>
    static TUNED_INLINE void store_woven(const Vector (&columns)[Columns], char* to) {
        Vector part = shuffle<Weft<Columns, Part, 1>>(columns[0], columns[1]);
        if constexpr (Columns > 2) part = shuffle<Weft<Columns, Part, 2>>(part, columns[2]);
        if constexpr (Columns > 3) part = shuffle<Weft<Columns, Part, 3>>(part, columns[3]);
        store(to + Part * vector_bytes, part);
        if constexpr (Part + 1 < Columns) store_woven<Columns, Part + 1>(columns, to);
    }

    // The reverse of unweave().
    template <int Columns>
    static void weave(Index rows, Matrix from, Matrix to) {
        for (Index i = 0; i < rows; i += side) {
            Vector columns[Columns];
            TUNED_UNROLL(j, Columns) columns[j] = load<Vector>(from.at(i, j).data);
            store_woven(columns, to.at(i, 0).data);
        }
    }

    static void transpose(Index rows, Index columns, Matrix from, Matrix to) {
        if constexpr (components == 1) {
            if (rows >= 2 && rows <= 4 && from.column == rows * Size) {
                const Index whole = columns / side * side;
                (rows == 2 ? unweave<2> : rows == 3 ? unweave<3> : unweave<4>)(whole, from, to);
                return copy_each(rows, columns - whole, from.at(0, whole), to.at(0, whole));
            }
        }
        const Index rest = rows % side, whole = rows - rest;
        if (whole) transpose_rows<side, true>(whole, columns, from, to);
        if (rest == 0) return;
        constexpr int few = least(side, 4);
        const auto edge = rest <= few ? transpose_rows<few, false> : transpose_rows<side, false>;
        edge(rest, columns, from.at(whole, 0), to.at(whole, 0));
    }
};

}  // namespace
}  // namespace tuned
