#include "dispatch/blocks.h"

#include "dispatch/parameters.h"

namespace tuned {
namespace {

constexpr Index most_block_bytes = 12 << 20;  // of each packed operand, to keep the scratch limit

// How a product's data moves, which decides its blocks.
enum class Flow {
    blocks_of_b,  // many rows of A pass each block of B, which is kept in L2
    rows_of_b,    // B passes once, row by row, and the result is kept
    columns_of_b  // B passes once, column by column, and A is kept
};

Flow flow_of(const Shape& shape, const Method& method, const tuned_host& on) {
    if (method.panel) return Flow::blocks_of_b;
    if (method.dots) return shape.m > shape.n ? Flow::blocks_of_b : Flow::columns_of_b;
    const bool deep = shape.k >= 4 * std::max(shape.m, shape.n) &&
                      shape.m * shape.n * method.kernels->size <= 2 * on.l2_bytes;
    if (shape.m > few_rows && !(deep && !shape.a_rows && shape.b_rows)) return Flow::blocks_of_b;
    return shape.b_rows ? Flow::rows_of_b : Flow::columns_of_b;
}

// Rows this far apart fall in so few cache sets that a tile's worth of them cannot stay.
bool crowds_cache(Index stride) { return stride % 1024 == 0 && stride != 0; }

// Whether a copy of each operand repays itself.
Pack pack_for(const Job& job, const Shape& shape, Flow flow, const Method& method,
              const tuned_host& on) {
    if (method.dots) return pack_none;
    // In place, B takes more of the cache, and most of its loads span two lines.
    const Index b_room = shape.m >= 512 ? 2 * on.l1_bytes : on.l2_bytes * 2 / 3;
    const bool b_outgrows = shape.n * shape.k * method.kernels->size > b_room;
    const bool b_crowds =
        crowds_cache(job.product.b.row) && shape.m > 4 * method.mr && shape.k > short_depth;
    const bool b = b_crowds || (flow == Flow::blocks_of_b && b_outgrows);
    const bool a_is_far = flow == Flow::blocks_of_b || crowds_cache(job.product.a.column);
    const bool a = !shape.a_rows && a_is_far && shape.m > 128 && shape.n > 8 * method.nr &&
                   shape.k > short_depth;
    return Pack(a * pack_a + b * pack_b);
}

double bytes_of(const Job& job, const Shape& shape, const Kernels& kernels) {
    return elements_of(shape.m, shape.n, shape.k) * kernels.size * job.stack.size;
}

// Whether to prefetch each next block. The hardware does better alone on a few long streams that
// are read once, as long as they come from a cache.
bool suits_lookahead(const Job& job, const Shape& shape, Flow flow, const Method& method,
                     const tuned_host& on) {
    const Index size = method.kernels->size, m = shape.m, n = shape.n, k = shape.k;
    const double bytes = bytes_of(job, shape, *method.kernels);
    if (job.route->convert || bytes <= 2.0 * on.l2_bytes) return false;
    const bool in_long_streams =
        flow == Flow::rows_of_b ? n * size > 4096 : flow == Flow::columns_of_b && k * size > 4096;
    const Matrix& b = job.product.b;
    const bool has_gaps = flow == Flow::rows_of_b ? b.row != n * size : b.column != k * size;
    if (m <= 2 && (in_long_streams || has_gaps)) return false;
    const bool read_once = std::min(m, n) <= 8 || k <= short_depth;
    const bool has_much_reuse = std::min({m, n, k}) >= 256;
    return !(read_once || has_much_reuse) || bytes > std::max(on.l3_bytes / 2, 4 * on.l2_bytes);
}

struct Blocks {
    Index kc, nc;
};

// A block that is prefetched should fit L1 beside the one in use. Others need only fit L2.
Blocks blocks_for(const Shape& shape, Flow flow, const Method& method, const tuned_host& on) {
    const Index size = method.kernels->size, m = shape.m, n = shape.n, k = shape.k;
    const Index kept = on.l2_bytes / 2 / size, in_l1 = on.l1_bytes / 2 / size;
    const Index passing = method.burst > 0 ? in_l1 : kept / 2;
    if (flow == Flow::blocks_of_b) {
        const Index kc = std::min(k, in_l1 * size / (6 * std::max<Index>(size, 8)));
        const Index nc = std::max(method.nr, kept / kc);
        // Whole rows of A are one long stream, which memory serves best.
        const bool whole_rows = n <= nc && shape.a_rows && !method.panel;
        return {whole_rows ? std::max(kc, kept / n) : kc, nc};
    }
    if (flow == Flow::rows_of_b) {
        if (m <= 2 && method.burst == 0) return {k, n};
        // The thinner a block, the sooner it is prefetched.
        const Index least = m <= 2              ? streamed_depth
                            : k * n <= 2 * kept ? 128
                            : m > few_rows      ? 96
                                                : 64;
        const Index room = m <= 2 ? in_l1 / 2 : method.burst > 0 ? in_l1 : 2 * in_l1;
        const Index kc = std::min(k, std::max(least, room / (m + n)));
        const bool whole_rows = n * size <= 4096;
        return {kc, whole_rows ? n : std::max(method.nr, passing * 4 / 3 / std::max(kc, m))};
    }
    const bool copies_b = !method.dots || !shape.b_columns;
    const Index lines = m + std::min(n, method.nr);
    Index kc = std::max<Index>(128, in_l1 * 4 / 3 / lines);
    if (!copies_b && m <= method.mr) kc = method.burst > 0 ? kept / 4 / lines : kept / m;
    if (n * k <= 2 * in_l1 || (!copies_b && method.burst == 0 && (m + n) * k <= 2 * kept)) kc = k;
    const Index room = copies_b || m > method.mr ? in_l1 : passing;
    return {kc, std::max(method.nr, room * 2 / 3 / (std::min(k, kc) + (method.burst > 0 ? m : 0)))};
}

void choose_sizes(const Job& job, const Shape& shape, Flow flow, tuned_plan& plan,
                  const tuned_host& on, Method& method) {
    const Index size = method.kernels->size, m = shape.m, n = shape.n, k = shape.k;
    const auto [kc, nc] = blocks_for(shape, flow, method, on);
    method.across = flow == Flow::rows_of_b;
    // A vector's matrix is read in a few long streams, unless it lies well in L2.
    const Index cached = crowds_cache(job.product.b.row) ? on.l1_bytes
                         : n * size >= 4096              ? on.l2_bytes
                                                         : unbounded;
    method.interleaves = method.across && m <= 2 && method.burst == 0 && !method.in_order &&
                         n * size >= 1024 && k * n * size > cached;
    if (method.interleaves) method.chain = streamed_depth;
    method.strip =
        method.across && k > std::min(kc, method.chain)
            ? std::max(8 * method.nr, (m <= 2 ? on.l1_bytes / 3 : 2 * on.l2_bytes) / size / m)
            : unbounded;
    method.depth_unit = job.reproducible ? method.chain : method.dots ? method.kernels->lanes : 1;
    const Index deepest = most_block_bytes / size / 128;
    method.kc = std::max(method.depth_unit, std::min(fill(plan.kc, std::min(k, kc)), deepest));
    const Index depth = std::min(k, method.kc);
    const Index most_lines = most_block_bytes / (depth * size + 2 * cache_line);
    method.nc = std::min(fill(plan.nc, std::min(n, nc)), most_lines);

    const Index width = std::min(n, method.nc);
    const Index prefetched = depth > short_depth ? on.l1_bytes / 2 : 2 * on.l1_bytes;
    const Index passing = (method.burst > 0 ? prefetched : on.l2_bytes / 4) / size;
    Index mc = std::max((n > method.nc ? 4 : 1) * method.mr, passing / (depth + width));
    if (flow != Flow::blocks_of_b)
        mc = m;
    else if (method.pack_a && n > method.nc)
        mc = (4 << 20) / (depth * size);
    else if (!shape.a_rows)
        mc = std::max(mc, 1024 / size);
    method.mc = std::min(fill(plan.mc, std::min(m, mc)), most_lines);
}

}  // namespace

void choose_blocks(const Job& job, const Shape& shape, tuned_plan& plan, const tuned_host& on,
                   Method& method) {
    const Kernels& kernels = *method.kernels;
    const Flow flow = flow_of(shape, method, on);
    const Index pack =
        method.panel ? Index{pack_both} : fill(plan.pack, pack_for(job, shape, flow, method, on));
    method.pack_a = pack & pack_a;
    method.pack_b = pack & pack_b;
    if (!method.panel) {
        // Memory is kept busiest by small bursts, but a short k leaves few chances to start one.
        Index burst = shape.k <= short_depth ? 16 : shape.m <= method.mr ? 4 : 8;
        if (!suits_lookahead(job, shape, flow, method, on)) burst = 0;
        // What fits L2 is there already, whatever a class's plan says.
        const bool fits_l2 = bytes_of(job, shape, kernels) <= on.l2_bytes;
        method.burst = fill(plan.prefetch_next, burst) * !fits_l2;
        method.into_l2 = fill(plan.prefetch_into, 0);
    }
    choose_sizes(job, shape, flow, plan, on, method);
    method.is_one_block = shape.m <= method.mc && shape.n <= std::min(method.nc, method.strip) &&
                          shape.k <= method.kc && pack == pack_none &&
                          is_straight(shape, method.dots) && !job.symmetric &&
                          !(method.dots_at_edge && edge_columns(kernels, shape.n));
}

}  // namespace tuned
