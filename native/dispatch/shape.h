// A product as the kernels will see it, and the register tiles that fit it.
#pragma once
#include "algorithms/convert.h"
#include "algorithms/schedule.h"

namespace tuned {

struct TileShape {
    Index mr, nr;
};

constexpr TileShape any_tile = {unbounded, unbounded};

struct Shape : Layouts {
    Index m, n, k;                       // k in the kernels' steps
    Index count;                         // of matrices
    Index a_stride, b_stride, c_stride;  // from one contiguous line to the next
    const Route* route;
    const Conversion *a, *b, *c;
    bool is_triangular;

    const Kernels& kernels() const { return *route->kernels; }

    Shape transposed() const {
        return {Layouts::transposed(),
                n,
                m,
                k,
                count,
                b_stride,
                a_stride,
                c_stride,
                route,
                b,
                a,
                c,
                false};
    }

    bool converts_an_operand() const { return a->converts || b->converts; }

    // What a tile's sides must be multiples of.
    TileShape tile_unit() const { return {1 + a->has_pairs, 1 + b->has_pairs}; }

    // Of one result, in the kernels' type.
    double sums_bytes() const { return double(m) * n * kernels().size; }

    // Of one matrix of each operand and the result, as the call has them.
    double bytes() const {
        return double(m * a->size + n * b->size) * k * kernels().group + double(m) * n * c->size;
    }
};

// For a product that is turned as the schedule says so far. The shape refers to the schedule.
inline Shape shape_of(const Schedule& schedule, const Product& product, Index count) {
    const Route& route = *schedule.route;
    const Index m = product.m, n = product.n, k = product.k;
    Layouts layouts = layouts_of(product, route.kernels->size);
    // A converted copy is contiguous whichever way the original's elements are nearer.
    const auto convert = [](const Matrix& x, Index lines, Index depth, bool& along, bool& across) {
        along = lies_along_depth(x, lines, depth) || depth == 1;
        across = !lies_along_depth(x, lines, depth) || lines == 1;
    };
    if (schedule.a().converts) convert(product.a, m, k, layouts.a_rows, layouts.a_columns);
    if (schedule.b().converts)
        convert(product.b.transposed(), n, k, layouts.b_columns, layouts.b_rows);
    if (schedule.c().converts) convert(product.c, m, n, layouts.c_rows, layouts.c_columns);
    const auto stride = [](const Matrix& x) {
        return std::max(std::abs(x.row), std::abs(x.column));
    };
    return {layouts,
            m,
            n,
            divide_up(k, route.kernels->group),
            count,
            stride(product.a),
            stride(product.b),
            stride(product.c),
            &route,
            &schedule.a(),
            &schedule.b(),
            &schedule.c(),
            false};
}

// The tile within `most` that covers m by n most evenly.
inline TileShape tile_for_rows(const Kernels& kernels, Index m, Index n, TileShape most,
                               TileShape unit = {1, 1}) {
    const int lane_bits = __builtin_ctzll(kernels.lanes);
    Index widest = std::clamp<Index>(most.nr >> lane_bits, 1, most_tile_vectors);
    // A wide tile loads least for each multiply-add, as long as it keeps half the rows.
    const Index rows_wanted = std::min(m, Index{kernels.tile_rows[0]} / 2);
    while (kernels.tile_rows[widest - 1] < rows_wanted) --widest;
    const Index vectors = even_block(((n - 1) >> lane_bits) + 1, widest);
    return {even_block(m, std::min<Index>(most.mr, kernels.tile_rows[vectors - 1]), unit.mr),
            vectors << lane_bits};
}

inline TileShape tile_for_dots(const Kernels& kernels, Index m, Index n, TileShape most,
                               TileShape unit = {1, 1}) {
    TileShape best = unit;
    Index tallest = std::min({m, most.mr, Index{most_dot_rows}});
    while (kernels.dot_columns[tallest - 1] < unit.nr) --tallest;
    // Each step loads mr + nr vectors for mr * nr multiply-adds.
    for (Index rows = tallest; rows >= std::max<Index>(1, tallest - 2); --rows) {
        const Index mr = even_block(m, rows, unit.mr);
        const TileShape tile = {
            mr, even_block(n, std::min<Index>(most.nr, kernels.dot_columns[mr - 1]), unit.nr)};
        if (tile.mr * tile.nr * (best.mr + best.nr) > best.mr * best.nr * (tile.mr + tile.nr))
            best = tile;
    }
    return best;
}

// How a product's entries are summed, whichever tile they fall in.
struct Order {
    Index chain;
    bool is_fixed;  // whether each chain must take its steps one after another
};

// With no prefetching. It is written in place, as a tiny product would wait for a copy of it.
inline void set_tiling(Tiling& tiling, const Kernels& kernels, bool dots, TileShape tile,
                       Order order) {
    const Index sums =
        tile.mr * kernels.components * (dots ? tile.nr : tile.nr >> __builtin_ctzll(kernels.lanes));
    tiling.kernels = &kernels;
    tiling.dots = dots;
    tiling.has_dot_edge = tiling.interleaves = tiling.spreads_rows = tiling.into_l2 = false;
    tiling.sets = dots ? dot_sets(sums) : order.is_fixed ? 1 : tile_sets(sums);
    tiling.mr = tile.mr;
    tiling.nr = tile.nr;
    tiling.tall = nullptr;
    tiling.chain =
        kernels.rounds ? order.chain * tiling.sets * (dots ? kernels.lanes : 1) : unbounded;
    tiling.group_bytes = unbounded;
    tiling.burst = tiling.stream_ahead = tiling.stream_gap = 0;
    tiling.prefetch = {};
}

inline Tiling tiling_of(const Kernels& kernels, bool dots, TileShape tile, Order order) {
    Tiling tiling;
    set_tiling(tiling, kernels, dots, tile, order);
    return tiling;
}

}  // namespace tuned
