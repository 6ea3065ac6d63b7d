// Chooses the tile, the cache blocks, what to pack and how to prefetch.
#include "dispatch/parameters.h"
#include "dispatch/schedule.h"

namespace tuned {
namespace {

constexpr Index most_block_bytes = 12 << 20;  // of each packed operand, to keep the scratch limit

Index fill(int32_t& parameter, Index derived) {
    constexpr Index most = 1 << 24;
    if (!is_given(parameter)) parameter = int32_t(std::min(derived, most));
    return parameter;
}

void choose_tile(const Shape& shape, tuned_plan& plan, Method& method) {
    const Kernels& kernels = *method.kernels;
    Tile tile = {unbounded, unbounded};
    if (method.algorithm == TUNED_ALGORITHM_PACKED || method.algorithm == TUNED_ALGORITHM_DIRECT) {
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
        tile = tile_for_rows(kernels, std::min(shape.m, side), std::min(shape.n, side), tile);
    }
    plan.mr = int32_t(method.mr = tile.mr);
    plan.nr = int32_t(method.nr = tile.nr);
}

// Whether a copy of each operand repays itself.
Pack pack_for(const Shape& shape, const Method& method, const tuned_host& on) {
    const Index size = method.kernels->size;
    const auto outgrows_l1 = [&](Index lines) {
        return lines * shape.k * size > on.l1_bytes * 2 / 3;
    };
    if (method.dots) {
        // Aligning the small operand saves a split load on each of its many uses.
        if (shape.m >= 16 * shape.n && shape.m >= 256) return pack_b;
        return shape.n >= 16 * shape.m && shape.n >= 256 ? pack_a : pack_none;
    }
    const bool a = !shape.a_rows && shape.m > 128 && shape.n > 8 * method.nr;
    const bool b = shape.m > 64 && (outgrows_l1(shape.n) || shape.m > 512);
    return Pack(a * pack_a + b * pack_b);
}

void choose_blocks(const Job& job, const Shape& shape, tuned_plan& plan, const tuned_host& on,
                   Method& method) {
    const Index size = method.kernels->size, m = shape.m, n = shape.n, k = shape.k;
    // A block of B is kept in L2. What only passes through gets less room, for the next to arrive.
    const Index kept = on.l2_bytes / 2 / size, passing = on.l2_bytes / 16 / size;
    const Index usual_depth = std::min<Index>(k, on.l1_bytes / 2 / (6 * std::max<Index>(size, 8)));
    Index kc, nc;
    if (m > 64 || method.panel) {
        nc = std::max(method.nr, kept / usual_depth);
        kc = n <= nc && shape.a_rows && !method.panel ? std::max(usual_depth, kept / n)
                                                      : usual_depth;
        if (m <= 512 && k > 4 * kc)
            kc = std::min(kc, std::max<Index>(64, kept / 2 / std::min(n, nc)));
    } else if (shape.b_rows && !method.dots) {
        nc = 4096 / size;
        kc = std::max<Index>(32, passing / (std::min(n, nc) + m));
    } else {
        kc = std::max<Index>(usual_depth, passing / (method.dots ? m + std::min(n, method.nr) : m));
        nc = std::max(method.nr, passing / std::min(k, kc));
    }
    method.depth_unit = job.reproducible ? method.chain : method.dots ? method.kernels->lanes : 1;
    const Index deepest = most_block_bytes / size / 128;
    method.kc = std::max(method.depth_unit, std::min(fill(plan.kc, kc), deepest));
    const Index depth = std::min(k, method.kc);
    const Index most_lines = most_block_bytes / (depth * size + 2 * cache_line);
    method.nc = std::min(fill(plan.nc, nc), most_lines);

    const Index width = std::min(n, method.nc);
    Index mc = std::max(method.mr, passing / (depth + width));
    if (m <= 64 || (!shape.a_rows && m <= 512)) mc = m;
    if (method.pack_a && n > method.nc) mc = (4 << 20) / (depth * size);
    method.mc = std::min(fill(plan.mc, mc), most_lines);
}

}  // namespace

Method choose_method(const Job& job, const Shape& shape, tuned_plan& plan, const tuned_host& on) {
    Method method = {};
    const Kernels& kernels = *(method.kernels = job.route->kernels);
    method.algorithm = tuned_algorithm(plan.algorithm);
    method.dots = plan.form == form_dots;
    method.chain = !kernels.rounds ? 4096 : method.dots ? job.chain * kernels.lanes : job.chain;
    if (method.algorithm == TUNED_ALGORITHM_TILED) method.tile = fill(plan.tile, 192);
    if (method.algorithm == TUNED_ALGORITHM_RECURSIVE) {
        method.cutoff = fill(plan.cutoff, 400);
        method.leaf = fill(plan.leaf, 128);
    }
    choose_tile(shape, plan, method);
    if (method.algorithm == TUNED_ALGORITHM_PACKED) {
        method.pack_a = method.pack_b = true;
        method.prefetch = {int32_t(fill(plan.prefetch_a, 0)), int32_t(fill(plan.prefetch_b, 0)),
                           int32_t(fill(plan.prefetch_l2, 0)), int32_t(fill(plan.prefetch_c, 32))};
    } else if (method.algorithm == TUNED_ALGORITHM_DIRECT) {
        const Index pack = fill(plan.pack, pack_for(shape, method, on));
        method.pack_a = pack & pack_a;
        method.pack_b = pack & pack_b;
        const double elements = double(shape.m) * shape.k + double(shape.k + shape.m) * shape.n;
        const bool outgrows_l2 = job.stack.size * elements * kernels.size > 2.0 * on.l2_bytes;
        const Index burst = fill(plan.prefetch_next, 8);
        method.burst = outgrows_l2 && !job.route->convert ? burst : 0;
    } else {
        return method;
    }
    choose_blocks(job, shape, plan, on, method);
    return method;
}

}  // namespace tuned
