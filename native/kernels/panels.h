// Packs panels from rows that are contiguous already, which needs no knowledge of their type.
#pragma once
#include "kernels/isa/narrow.h"

namespace tuned {
namespace {

// A row's last piece overlaps the one before, as partial vectors are slow.
template <int Piece, int Rows>
TUNED_INLINE void cut_rows(Index width, Index panels, Matrix from, Matrix to) {
    using Bytes = NarrowOf<float, Piece>;
    static_assert(sizeof(Bytes) == Piece);
    for (; panels > 0; --panels, from.data += width, to.data += to.next) {
        const auto copy_pieces = [&](Index at) TUNED_INLINE_LAMBDA {
            TUNED_UNROLL(i, Rows)
            store(to.data + i * width + at, load<Bytes>(from.data + i * from.row + at));
        };
#pragma GCC unroll 1
        for (Index at = 0; at < width - Piece; at += Piece) copy_pieces(at);
        copy_pieces(width - Piece);
    }
}

template <int Piece = vector_bytes>
void cut_into_panels(Index rows, Index width, Index panels, const Matrix& from, const Matrix& to) {
    if constexpr (Piece > 4) {
        if (width < Piece) return cut_into_panels<Piece / 2>(rows, width, panels, from, to);
    }
    // Four at a time fill whole lines of a narrow panel, and stay in L1 however far apart they lie.
    Index i = 0;
    for (; i + 4 <= rows; i += 4) cut_rows<Piece, 4>(width, panels, from.at(i, 0), to.at(i, 0));
    for (; i < rows; ++i) cut_rows<Piece, 1>(width, panels, from.at(i, 0), to.at(i, 0));
}

}  // namespace
}  // namespace tuned
