// Sizes the cache blocks of `packed` and `direct`.
#include "dispatch/choices.h"
#include "dispatch/fetching.h"
#include "dispatch/summation.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

// A thread holds at most two packed blocks, a staged result and a slab's sums.
constexpr double most_block_bytes = scratch_limit / 5;

// Such a product spends more on its result than on its sums, and has few steps to prefetch in.
bool is_shallow(const Draft& draft) { return draft.shape.k <= draft.machine.streams; }

// The caches' room, in elements.
struct Rooms {
    Index l1, l2;
    Index passing;  // for a block that is read once: if it is prefetched, it waits in L1

    Rooms(const Draft& draft, bool looks_ahead)
        : l1(Index(draft.machine.l1_room()) / draft.shape.kernels().size + 1),
          l2(Index(draft.machine.l2_room()) / draft.shape.kernels().size + 1),
          passing(looks_ahead ? Index(draft.machine.lead *
                                      (is_shallow(draft) ? draft.machine.shallow_blocks : 1)) /
                                    draft.shape.kernels().size
                              : l2 / 2) {}
};

// A thread's share of the last-level cache, were all its cores at work.
double own_l3_room(const Draft& draft) {
    const Index cores = std::min<Index>(draft.thread_limit, draft.machine.cores_per_cache());
    return std::min(draft.machine.l3_room() / cores, most_block_bytes);
}

// B stays if many rows of A will pass it. Otherwise it passes once, the way that it lies: row by
// row over a result that stays, or column by column over an A that does.
Kept kept_matrix(const Draft& draft) {
    const Shape& shape = draft.shape;
    if (draft.schedule.tiling.dots) return shape.m > shape.n ? Kept::b : Kept::a;
    const bool both_stream =
        can_stream_both(draft.machine, shape) && !draft.schedule.blocking.pack_a;
    if (shape.m > draft.machine.few_rows && !both_stream) return Kept::b;
    if (draft.schedule.algorithm == TUNED_ALGORITHM_PACKED) return Kept::b;
    return shape.b_rows ? Kept::c : Kept::a;
}

// The deepest block whose rows of one tile fit L1.
Index depth_in_l1(const Draft& draft) {
    const Kernels& kernels = draft.shape.kernels();
    const Index step = draft.schedule.tiling.mr * kernels.components * kernels.size;
    return std::clamp<Index>(Index(draft.machine.l1_room()) / step, 1, longest_chain);
}

struct Sizes {
    Index kc, nc;
};

// A tile's rows of A stay in L1 while a block of B passes by from L2.
Sizes sizes_keeping_b(const Draft& draft, const Rooms& rooms) {
    const Shape& shape = draft.shape;
    Index kc = std::min(shape.k, depth_in_l1(draft));
    if (draft.schedule.blocking.pack_a && draft.thread_limit > 1) {
        // If all of A's rows fit the shelf beside some of B, no panel is packed twice.
        const Index fitting =
            draft.schedule.memory.shelf / 4 * 3 / (shape.m * shape.kernels().size);
        if (fitting >= kc / 2 && fitting > 0) kc = std::min(kc, fitting);
    }
    const Index nc = rooms.l2 / kc;
    // Whole rows of A are one long stream, which memory serves best.
    const bool whole_rows = shape.n <= nc && shape.a_rows && !draft.schedule.blocking.pack_a;
    return {whole_rows ? std::max(kc, rooms.l2 / shape.n) : kc, nc};
}

// Thin blocks of both operands pass through L1. The thinner they are, the sooner they are fetched.
Sizes sizes_keeping_c(const Draft& draft, const Rooms& rooms, bool looks_ahead) {
    const Shape& shape = draft.shape;
    if (streams_rows(draft) && !looks_ahead) return {shape.k, shape.n};
    const bool is_paged = shape.m <= draft.machine.few_rows
                              ? !draft.schedule.copies_b() && 2 * shape.b_stride >= page_bytes
                              : !draft.schedule.copies_a() && shape.a_stride > page_bytes;
    const Index depth = Index(is_paged ? draft.machine.paged_depth : draft.machine.least_depth);
    // With nothing prefetched, a block can take the room of the next one too.
    const Index thin = std::max(depth, rooms.l1 / (shape.m + shape.n)) * (looks_ahead ? 1 : 2);
    // Two blocks of little over half that would each update C for too few steps.
    const Index kc = 2 * shape.k < 3 * thin ? shape.k : thin;
    const bool whole_rows = shape.n * shape.kernels().size <= draft.machine.long_stream;
    const Index least_run = Index(draft.machine.long_stream) / 2 / shape.kernels().size;
    return {kc, whole_rows ? shape.n : std::max(least_run, rooms.passing / std::max(kc, shape.m))};
}

// A tile's columns of B are read to their ends, or as far as lets them and A share L1.
Sizes sizes_keeping_a(const Draft& draft, const Rooms& rooms, bool looks_ahead) {
    const Shape& shape = draft.shape;
    const Tiling& tiling = draft.schedule.tiling;

    const Index lines = shape.m + std::min(shape.n, tiling.nr);
    Index kc = std::max(2 * Index(draft.machine.least_depth), rooms.l1 / lines);
    // Memory serves short runs slowly, and a dot kernel pays dearly for ending one.
    if (tiling.dots) kc = std::max(kc, Index(draft.machine.long_stream) / shape.kernels().size);
    if (reads_once(draft)) kc = looks_ahead ? rooms.l2 / 4 / lines : rooms.l2 / shape.m;
    const bool all_fits = draft.schedule.blocking.pack_b
                              ? shape.n * shape.k <= 2 * rooms.l1
                              : !looks_ahead && (shape.m + shape.n) * shape.k <= 2 * rooms.l2;
    kc = all_fits || shape.k < 2 * kc ? shape.k : std::clamp<Index>(kc, 1, shape.k);
    // The next block of A is fetched along with a block of B, which must last long enough for that.
    const Index fitting = rooms.l2 / (shape.m + shape.n);
    if (looks_ahead && kc < shape.k) {
        if (tiling.dots && 2 * fitting >= kc) return {std::min(kc, fitting), shape.n};
        // Nothing fetches the first of such big blocks, so there must be many.
        if (shape.a_rows && fitting >= kc && shape.k >= 8 * fitting) return {fitting, shape.n};
    }
    return {kc, (reads_once(draft) || (looks_ahead && tiling.dots) ? rooms.passing : rooms.l1) /
                    (kc + (looks_ahead ? shape.m : 0))};
}

Index rows_in_block(const Draft& draft, const Rooms& rooms, Index kc, Index nc) {
    const Shape& shape = draft.shape;
    const Blocking& blocking = draft.schedule.blocking;
    const Index size = shape.kernels().size, mr = draft.schedule.tiling.mr;
    if (blocking.kept != Kept::b || (draft.schedule.tiling.spreads_rows && shape.n <= nc))
        return shape.m;
    // A copy of A waits in the last-level cache for all the blocks of B.
    if (draft.schedule.copies_a() && shape.n > nc) return Index(own_l3_room(draft)) / (kc * size);
    const Index passing = rooms.passing / (kc + std::min(shape.n, nc));
    // Fewer rows of a transposed A would make its streams too short to follow.
    if (!shape.a_rows) return std::max(passing, Index(draft.machine.streams) * cache_line / size);
    return std::max(passing, (shape.n > nc ? 4 : 1) * mr);
}

void choose_sizes(const Draft& draft, const tuned_plan& plan, bool looks_ahead,
                  Blocking& blocking) {
    const Shape& shape = draft.shape;
    const Tiling& tiling = draft.schedule.tiling;
    const Index size = shape.kernels().size, m = shape.m, n = shape.n, k = shape.k;
    const Rooms rooms(draft, looks_ahead);
    const bool fits_l1 = shape.bytes() <= draft.machine.l1_room();
    const Sizes sizes = fits_l1                    ? Sizes{k, n}
                        : blocking.kept == Kept::b ? sizes_keeping_b(draft, rooms)
                        : blocking.kept == Kept::c ? sizes_keeping_c(draft, rooms, looks_ahead)
                                                   : sizes_keeping_a(draft, rooms, looks_ahead);
    blocking.depth_unit = draft.order.is_fixed ? tiling.chain
                          : tiling.dots        ? shape.kernels().lanes
                                               : 1;
    const auto bound = [](int32_t given, Index derived, Index least, Index most) {
        return std::max(least, std::min({given_or(given, derived), most, Index{largest_size}}));
    };
    const Index deepest = Index(most_block_bytes) / size / (2 * std::max(tiling.mr, tiling.nr));
    blocking.kc = bound(plan.kc, sizes.kc, std::min(k, blocking.depth_unit), std::min(k, deepest));
    const Index most_lines = Index(most_block_bytes) / (blocking.kc * size + 2 * cache_line);
    blocking.nc = bound(plan.nc, sizes.nc, std::min(n, tiling.nr),
                        draft.schedule.copies_b() ? std::min(n, most_lines) : n);
    const Index mc = fits_l1 ? m : rows_in_block(draft, rooms, blocking.kc, blocking.nc);
    blocking.mc = bound(plan.mc, mc, std::min(m, tiling.mr), std::min(m, most_lines));

    // A kept C must stay in a cache from one update to the next: in L1 if B is streamed, unless
    // that would cut its streams short.
    const double kept = streams_rows(draft) ? std::max(draft.machine.l1_room() * 2 / 3,
                                                       4 * m * draft.machine.long_stream)
                                            : draft.machine.near_bytes();
    blocking.strip = blocking.kept == Kept::c && k > streamed_depth
                         ? std::max(8 * tiling.nr, Index(kept) / size / m)
                         : unbounded;
}

}  // namespace

Memory memory_for(const Draft& draft) {
    const Machine& machine = draft.machine;
    const double short_side = std::min(draft.shape.m, draft.shape.n);
    // A skinny product does little with each of its sums, so they should stay in L2.
    const double staged = std::min(short_side, machine.staged_lines) * machine.staged_lines *
                          draft.shape.kernels().size;
    const double shelf = std::min<double>(machine.l3_room(), scratch_limit / 2);
    return {Index(std::max(shelf, machine.l2_room())),
            Index(std::max(machine.l2_room() / 4, std::min(staged, own_l3_room(draft)))),
            Index(shelf + draft.thread_limit * machine.l2_room()),
            Index(machine.l2_room()),
            Index(machine.hand_over * machine.l3_rate / 2),
            Index(machine.stream_ahead),
            Index(machine.streams)};
}

void choose_blocking(Draft& draft) {
    Schedule& schedule = draft.schedule;
    schedule.blocking.kept = kept_matrix(draft);
    choose_fetching(draft);
    choose_sizes(draft, draft.plan, schedule.tiling.burst > 0, schedule.blocking);
    if (!schedule.may_be_cold()) return;

    tuned_plan same_depth = default_plan;
    same_depth.kc = int32_t(schedule.blocking.kc);
    Blocking cached = schedule.blocking;
    choose_sizes(draft, same_depth, false, cached);
    schedule.if_cached.mc = std::max(cached.mc, schedule.blocking.mc);
    schedule.if_cached.nc = std::max(cached.nc, schedule.blocking.nc);
}

}  // namespace tuned
