#include "dispatch/shape.h"

#include <cstdlib>

namespace tuned {
namespace {

constexpr double call_cycles = 30, latency_cycles = 4;

// Of a copy that makes the rows of a matrix contiguous.
double cycles_to_straighten(const Kernels& kernels, Index rows, Index columns, bool by_columns) {
    const double one_by_one = double(rows) * columns;
    const int stages = __builtin_ctzll(kernels.lanes);
    const double squares = double(((rows - 1) >> stages) + 1) * (((columns - 1) >> stages) + 1);
    const double transposing = squares * kernels.lanes * (rows <= 4 ? 1 : 2 + stages / 2.0);
    return call_cycles + (by_columns ? std::min(one_by_one, transposing) : one_by_one);
}

double cycles_to_deliver(const Kernels& kernels, const Shape& shape) {
    return shape.c_rows ? 0 : 3 * cycles_to_straighten(kernels, shape.n, shape.m, shape.c_columns);
}

}  // namespace

Shape shape_of(const Route& route, const Product& product) {
    const Index m = product.m, n = product.n, k = product.k;
    // A converted copy is contiguous whichever way the original's elements are nearer.
    const auto contiguous = [&](bool converted, const Matrix& x, Index rows, Index columns) {
        if (!converted) return has_contiguous_rows(x, columns, route.size);
        return rows == 1 || columns == 1 || std::abs(x.column) <= std::abs(x.row);
    };
    const bool in = route.convert, out = route.store;
    return {m,
            n,
            in ? divide_up(k, route.kernels->group) : k,
            contiguous(in, product.a, m, k),
            contiguous(in, product.a.transposed(), k, m),
            contiguous(in, product.b, k, n),
            contiguous(in, product.b.transposed(), n, k),
            contiguous(out, product.c, m, n),
            contiguous(out, product.c.transposed(), n, m)};
}

Tile tile_for_dots(const Kernels& kernels, Index m, Index n, Tile most) {
    Tile best = {1, 1};
    Index tallest = std::min({m, most.mr, Index{most_dot_rows}});
    while (kernels.dot_columns[tallest - 1] == 0) --tallest;
    // Each step loads mr + nr vectors for mr * nr multiply-adds.
    for (Index rows = tallest; rows >= std::max<Index>(1, tallest - 2); --rows) {
        const Tile tile = {even_block(m, rows),
                           even_block(n, std::min<Index>(most.nr, kernels.dot_columns[rows - 1]))};
        if (tile.mr * tile.nr * (best.mr + best.nr) > best.mr * best.nr * (tile.mr + tile.nr))
            best = tile;
    }
    return best;
}

const PanelKernel& panel_for(const Kernels& kernels, Tile most) {
    const PanelKernel* best = &kernels.panels[kernels.panel_count - 1];
    for (const PanelKernel* panel = best; panel-- != kernels.panels;) {
        const bool fits = panel->rows <= most.mr &&
                          (panel->vectors == 1 || panel->vectors * kernels.lanes <= most.nr);
        // With one bound given and met, the caller means that tile rather than the best within.
        const auto meets = [&](const PanelKernel& x) {
            return (x.rows == most.mr) + (x.vectors * kernels.lanes == most.nr);
        };
        if (fits && meets(*panel) >= meets(*best)) best = panel;
    }
    return *best;
}

double cycles_by_rows(const Kernels& kernels, const Shape& shape) {
    if (const Index edge =
            suits_dots_at_edge(kernels, shape) ? edge_columns(kernels, shape.n) : 0) {
        Shape body = shape, rest = shape;
        body.n -= rest.n = edge;
        return cycles_by_rows(kernels, body) + cycles_by_dots(kernels, rest);
    }
    const Tile tile = tile_for_rows(kernels, shape.m, shape.n);
    const int lane_bits = __builtin_ctzll(kernels.lanes);
    const double rows = tile.mr, vectors = tile.nr >> lane_bits;
    const double row_tiles = shape.m / rows,
                 tiles = row_tiles * (((shape.n - 1) >> lane_bits) + 1) / vectors;
    // The steps of neighbouring tiles overlap if they are few.
    const double step = std::max({rows * vectors * kernels.cost / 2, (rows + vectors) / 2 + 0.5,
                                  shape.k > 32 ? latency_cycles / 2 : 0});
    double cycles = tiles * (shape.k * step + 8 + 1.5 * rows * vectors);
    if (!shape.b_rows) cycles += cycles_to_straighten(kernels, shape.k, shape.n, shape.b_columns);
    // Far apart, each step of A takes a cache line of its own, and of a big A a page.
    if (!shape.a_rows && shape.m > 64)
        cycles += row_tiles * shape.k * (shape.m * shape.k * kernels.size > (1 << 20) ? 8 : 2);
    return cycles + cycles_to_deliver(kernels, shape);
}

double cycles_by_dots(const Kernels& kernels, const Shape& shape) {
    const Tile tile = tile_for_dots(kernels, shape.m, shape.n, {unbounded, unbounded});
    const int lane_bits = __builtin_ctzll(kernels.lanes);
    const double rows = tile.mr, columns = tile.nr;
    // Unless one tile spans the short side, or that side fits L1, both operands come from L2.
    const bool alone = tile.mr == shape.m || tile.nr == shape.n ||
                       std::min(shape.m, shape.n) * shape.k * kernels.size <= (16 << 10);
    const double step =
        std::max(1.15 * rows * columns * kernels.cost / 2, (alone ? 1.2 : 2.2) * (rows + columns));
    const double summing = rows * (columns * kernels.cost + lane_bits);
    const double tiles = shape.m / rows * (shape.n / columns);
    double cycles = tiles * ((((shape.k - 1) >> lane_bits) + 1) * step + 16 + summing);
    if (!shape.a_rows) cycles += cycles_to_straighten(kernels, shape.m, shape.k, shape.a_columns);
    if (!shape.b_columns) cycles += cycles_to_straighten(kernels, shape.n, shape.k, shape.b_rows);
    return cycles + cycles_to_deliver(kernels, shape);
}

}  // namespace tuned
