// The two loops around the microkernel. They take elements of the kernels' type, and a result with
// contiguous rows.
#pragma once
#include "algorithms/schedule.h"

namespace tuned {

// An operand as tiles read it: a row of A, or a column of B, is a line.
struct Panels {
    char* data;
    Index line, step;
    Index panel;  // from one tile's lines to the next's
    Index next;   // from one matrix of a stack to the next

    Panels after(Index panels, Index steps = 0) const {
        return {data + panels * panel + steps * step, line, step, panel, next};
    }
};

inline Panels in_place(const Matrix& lines, Index tile_lines) {
    return {lines.data, lines.row, lines.column, tile_lines * lines.row, lines.next};
}

constexpr Index dot_edge_rows = most_dot_rows - 1;

// The columns of a dot edge are always copied, to lie along k after B's other panels. If those
// stay where they lie, they take no room in the copy.
inline Matrix dot_edge_in(const Panels& b, Index panels, Index depth, Index size) {
    return {b.after(panels).data, round_up(depth * size, cache_line), size};
}

// Covers a block with tiles, reading `a` and `b` instead of the block's own operands.
void multiply_tiles(const Tiling& tiling, const Product& block, const Panels& a, const Panels& b,
                    Lookahead* lookahead);

// That one pass over the streams of B can serve, or 0.
inline Index most_streamed_rows_of(const Kernels& kernels) {
    Index rows = most_streamed_rows;
    while (rows > 0 && !kernels.streams[rows - 1]) --rows;
    return rows;
}

}  // namespace tuned
