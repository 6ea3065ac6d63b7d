// Chooses which way a product's vectors run, and its register tile, from estimates of their cost.
#pragma once
#include "algorithms/method.h"

namespace tuned {

// A product as the kernels will see it, after any conversion.
struct Shape {
    Index m, n, k;
    // Which way each matrix is contiguous: one way, both (a vector) or neither.
    bool a_rows, a_columns, b_rows, b_columns, c_rows, c_columns;

    Shape transposed() const {
        return {n, m, k, b_columns, b_rows, a_columns, a_rows, c_columns, c_rows};
    }
};

Shape shape_of(const Route& route, const Product& product);

// In both operands and the result.
constexpr double elements_of(Index m, Index n, Index k) {
    return double(m) * k + double(k + m) * n;
}

// Whether the kernels of this form can read both operands where they lie.
constexpr bool is_straight(const Shape& shape, bool dots) {
    return dots ? shape.a_rows && shape.b_columns : shape.b_rows;
}

struct Tile {
    Index mr, nr;
};

// The tile within `most` that covers m by n most evenly.
inline Tile tile_for_rows(const Kernels& kernels, Index m, Index n,
                          Tile most = {unbounded, unbounded}) {
    // A wide tile loads least for each multiply-add, as long as it keeps a few rows.
    constexpr Index enough_rows = 4;
    const int lane_bits = __builtin_ctzll(kernels.lanes);
    Index widest = std::clamp<Index>(most.nr >> lane_bits, 1, most_tile_vectors);
    const Index rows_wanted = std::min({m, enough_rows, Index{kernels.tile_rows[0]} / 2});
    while (kernels.tile_rows[widest - 1] < rows_wanted) --widest;
    const Index vectors = even_block(((n - 1) >> lane_bits) + 1, widest);
    return {even_block(m, std::min<Index>(most.mr, kernels.tile_rows[vectors - 1])),
            vectors << lane_bits};
}

// Whether the last few columns are cheaper as dot products than as a vector that is mostly idle.
inline bool suits_dots_at_edge(const Kernels& kernels, const Shape& shape) {
    const bool is_deep_enough =
        shape.k >= 4 * kernels.lanes || (shape.k >= 32 && edge_columns(kernels, shape.n) <= 2);
    return shape.a_rows && shape.m >= 32 && is_deep_enough && shape.n <= 16 * kernels.lanes;
}

Tile tile_for_dots(const Kernels& kernels, Index m, Index n, Tile most);

// The tile within `most` that wastes least, of those that have a kernel for packed panels.
const PanelKernel& panel_for(const Kernels& kernels, Tile most);

// Estimates, in cycles of a core that starts two multiply-adds in each.
double cycles_by_rows(const Kernels& kernels, const Shape& shape);
double cycles_by_dots(const Kernels& kernels, const Shape& shape);

}  // namespace tuned
