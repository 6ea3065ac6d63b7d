// Makes a plan's algorithm concrete, starting with its register tile.
#include "dispatch/blocks.h"
#include "dispatch/parameters.h"
#include "dispatch/schedule.h"

namespace tuned {
namespace {

// A tile one vector narrower than the widest has more rows. It follows a diagonal more closely,
// uses more of each line of a transposed A, and takes a flat product in fewer passes over B.
bool suits_tall_tile(const Job& job, const Shape& shape, const Kernels& kernels) {
    if (job.symmetric) return shape.n > 4 * kernels.lanes;
    if (shape.n <= 16 * kernels.lanes || shape.k <= short_depth) return false;
    if (shape.m > few_rows) return !shape.a_rows;
    return shape.m > kernels.tile_rows[most_tile_vectors - 1];
}

void choose_tile(const Job& job, const Shape& shape, tuned_plan& plan, Method& method) {
    const Kernels& kernels = *method.kernels;
    Tile tile = {unbounded, unbounded};
    if (is_blocked(method.algorithm)) {
        tile = {given_or(plan.mr, unbounded), given_or(plan.nr, unbounded)};
    }
    if (method.algorithm == TUNED_ALGORITHM_PACKED) {
        const PanelKernel& panel = panel_for(kernels, tile);
        method.panel = panel.multiply;
        tile = {panel.rows, panel.vectors * kernels.lanes};
    } else if (method.dots) {
        tile = tile_for_dots(kernels, shape.m, shape.n, tile);
    } else {
        const Index side = method.tile ? method.tile : method.leaf ? method.leaf : unbounded;
        const Index n = shape.n - (method.dots_at_edge ? edge_columns(kernels, shape.n) : 0);
        if (suits_tall_tile(job, shape, kernels) && !is_given(plan.nr)) tile.nr = 3 * kernels.lanes;
        tile = tile_for_rows(kernels, std::min(shape.m, side), std::min(n, side), tile);
    }
    plan.mr = int32_t(method.mr = tile.mr);
    plan.nr = int32_t(method.nr = tile.nr);
}

}  // namespace

Method choose_method(const Job& job, const Shape& shape, tuned_plan& plan, const tuned_host& on) {
    Method method = {};
    const Kernels& kernels = *(method.kernels = job.route->kernels);
    method.algorithm = tuned_algorithm(plan.algorithm);
    method.in_order = job.reproducible || job.symmetric;  // then (i, j) and (j, i) round alike
    method.dots = plan.form == form_dots;
    method.chain = !kernels.rounds ? 4096 : method.dots ? job.chain * kernels.lanes : job.chain;
    if (method.dots && shape.m * shape.n == 1) method.chain *= 4;  // it keeps as many sets of sums
    if (method.algorithm == TUNED_ALGORITHM_TILED) method.tile = fill(plan.tile, 192);
    if (method.algorithm == TUNED_ALGORITHM_RECURSIVE) {
        method.cutoff = fill(plan.cutoff, 400);
        method.leaf = fill(plan.leaf, 128);
    }
    method.dots_at_edge = method.algorithm == TUNED_ALGORITHM_DIRECT && !method.dots &&
                          !job.reproducible && !job.symmetric && suits_dots_at_edge(kernels, shape);
    choose_tile(job, shape, plan, method);
    if (method.algorithm == TUNED_ALGORITHM_PACKED) {
        method.prefetch = {int32_t(fill(plan.prefetch_a, 0)), int32_t(fill(plan.prefetch_b, 0)),
                           int32_t(fill(plan.prefetch_l2, 0)), int32_t(fill(plan.prefetch_c, 32))};
    }
    if (is_blocked(method.algorithm)) choose_blocks(job, shape, plan, on, method);
    return method;
}

}  // namespace tuned
