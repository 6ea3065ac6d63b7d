// Sizes the cache blocks of `packed` and `direct`, and chooses what to prefetch.
#include "dispatch/choices.h"
#include "dispatch/summation.h"
#include "runtime/cache_probe.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

// A thread holds at most two packed blocks, a staged result and a slab's sums.
constexpr double most_block_bytes = scratch_limit / 5;

// Products of so few rows do next to nothing but read B.
constexpr Index vector_rows = 2;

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

bool suits_interleaving(const Draft& draft) {
    return draft.schedule.blocking.kept == Kept::c && !draft.schedule.copies_b() &&
           !draft.schedule.blocking.pack_a && suits_streaming(draft, draft.shape);
}

// Whether B passes in whole rows: under a vector or two, or interleaved.
bool streams_rows(const Draft& draft) {
    return draft.schedule.tiling.interleaves ||
           (draft.schedule.blocking.kept == Kept::c && draft.shape.m <= vector_rows);
}

// Whether one row of tiles reads B where it lies.
bool reads_once(const Draft& draft) {
    return !draft.schedule.blocking.pack_b && draft.shape.m <= draft.schedule.tiling.mr;
}

// B stays if many rows of A will pass it. Otherwise it passes once, the way that it lies: row by
// row over a result that stays, or column by column over an A that does.
Kept kept_matrix(const Draft& draft) {
    const Shape& shape = draft.shape;
    if (draft.schedule.tiling.dots) return shape.m > shape.n ? Kept::b : Kept::a;
    // If both operands lie step by step, a result that fits L2 lets each be read in one stream.
    const bool both_stream = !shape.a_rows && shape.b_rows && shape.k > shape.m + shape.n &&
                             draft.machine.is_near(shape.sums_bytes()) &&
                             !draft.schedule.blocking.pack_a;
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
    const Index depth = Index(draft.machine.least_depth);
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
    kc = all_fits || (!draft.schedule.blocking.pack_b && shape.k < 2 * kc)
             ? shape.k
             : std::clamp<Index>(kc, 1, shape.k);
    // The next block of A is fetched along with a block of B, which must last long enough for that.
    if (looks_ahead && tiling.dots && kc < shape.k && (shape.m + shape.n) * kc <= rooms.l2)
        return {kc, shape.n};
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

// Whether a dot tile reads more of a passing B than should be on its way at once.
bool outruns_lookahead(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Tiling& tiling = draft.schedule.tiling;
    return tiling.dots && draft.schedule.blocking.kept == Kept::a && !draft.schedule.copies_b() &&
           double(tiling.nr) * shape.k * shape.kernels().size > draft.machine.lead;
}

bool suits_spread_rows(const Draft& draft) {
    return draft.schedule.tiling.dots && !draft.schedule.copies_a() &&
           suits_spreading(draft.machine, draft.shape);
}

// By which prefetching leads each of a spread tile's rows. It skips whole rows if that is about as
// far, or if several tiles take turns on them, so that it never falls in a gap between two.
Index steps_along_spread_rows(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Tiling& tiling = draft.schedule.tiling;
    const Kernels& kernels = shape.kernels();
    const Index line = shape.k * kernels.size, vector = kernels.lanes * kernels.size;
    const Index lead = Index(draft.machine.dot_ahead) / tiling.mr;
    const bool skips = shape.n > tiling.nr || (line < shape.a_stride && line <= 2 * lead);
    const Index steps = divide_up(skips ? divide_up(lead, line) * shape.a_stride : lead, vector);
    return steps <= longest_distance ? steps : divide_up(lead, vector);
}

enum class When { always, cold };  // as the plan's prefetch_when

// What is done about operands that may not be in the caches.
struct Fetching {
    bool looks_ahead;
    When when;  // with no lookahead, cold ones are read at once before the product starts
};

// The hardware does better alone on a few long streams that are read once.
bool has_few_long_streams(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Kept kept = draft.schedule.blocking.kept;
    const Index line =
        (kept == Kept::c ? shape.n : shape.k * shape.kernels().group) * shape.b->size;
    const bool has_few_streams =
        kept == Kept::c ? shape.m <= vector_rows : kept == Kept::a && reads_once(draft);
    return has_few_streams &&
           (line > draft.machine.long_stream ||
            (shape.m <= vector_rows && (outruns_lookahead(draft) || line < shape.b_stride)));
}

// Whether probing would add noticeably to a call whose operands are cached.
bool is_brief(const Draft& draft) {
    const Machine& machine = draft.machine;
    const double each = std::max(draft.computing.total(), draft.shape.bytes() / machine.l2_rate);
    return each * draft.shape.count <= 12 * probe_loads * machine.cold_load;
}

// Whether the kernels' own order of reading suits memory as well as that of the addresses.
bool reads_in_order(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Tiling& tiling = draft.schedule.tiling;
    const bool has_gaps = shape.b_stride >= shape.n * shape.b->size + cache_line;
    return suits_interleaving(draft) ||
           (reads_once(draft) &&
            (tiling.dots ? shape.m <= vector_rows : shape.n <= tiling.nr && has_gaps));
}

// Looks ahead when prefetching each next block saves more than it costs.
Fetching best_fetching(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Machine& machine = draft.machine;
    const double all_bytes = shape.bytes() * shape.count;
    const double operands = all_bytes - double(shape.count) * shape.m * shape.n * shape.c->size;
    const bool can_read_at_once = operands <= machine.l2_room() && !reads_in_order(draft);
    if (suits_spread_rows(draft)) return {false, When::always};
    const Fetching unaided = {false, can_read_at_once ? When::cold : When::always};
    if (all_bytes <= machine.host.l1_bytes || suits_interleaving(draft) ||
        has_few_long_streams(draft))
        return unaided;
    const double computing = draft.computing.total() * shape.count;
    const auto saving = [&](Level level, double bytes) {
        const Traffic traffic = {bytes, 0, bytes, 0};
        return time_to_finish(machine, computing, traffic, level, false) -
               time_to_finish(machine, computing, traffic, level, true);
    };
    const Level warm =
        machine.is_near(all_bytes) ? Level::l2 : level_of(machine, all_bytes, all_bytes, 1);
    const double doubt = warm == Level::memory ? 0 : machine.prefetch_doubt * computing;
    if (saving(warm, all_bytes) > doubt) return {true, When::always};
    // Reading them at once takes what it takes, but leaves the kernels their quicker loops.
    const double at_once = can_read_at_once ? operands / machine.memory_rate : HUGE_VAL;
    if (is_brief(draft) || at_once < machine.lookahead_drag * computing ||
        saving(Level::memory, operands) <= 0.02 * computing)
        return unaided;
    return {true, When::cold};
}

// Sets the lookahead, the probe and the streams.
void choose_fetching(const Draft& draft) {
    const tuned_plan& plan = draft.plan;
    const Machine& machine = draft.machine;
    Tiling& tiling = draft.schedule.tiling;
    Fetching fetching =
        is_given(plan.prefetch_next) ? Fetching{true, When::always} : best_fetching(draft);
    if (is_given(plan.prefetch_when)) fetching = {true, When(plan.prefetch_when)};
    tiling.burst =
        fetching.looks_ahead ? given_or(plan.prefetch_next, Index(machine.prefetch_next)) : 0;
    tiling.spreads_rows = tiling.burst == 0 && suits_spread_rows(draft);
    tiling.into_l2 = given_or(plan.prefetch_into, 0);
    if (fetching.when == When::cold) {
        draft.schedule.if_cached.slowest_load = machine.cold_load;
        draft.schedule.if_cached.recent_bytes = is_brief(draft) ? Index(machine.l3_room()) : 0;
    }
    tiling.interleaves = tiling.burst == 0 && suits_interleaving(draft);
    if (tiling.interleaves) {
        tiling.chain = streamed_depth;
        const bool fits_l2 = draft.shape.bytes() * draft.shape.count <= machine.host.l2_bytes;
        tiling.stream_ahead =
            fits_l2 && draft.shape.m <= vector_rows ? 0 : Index(machine.row_ahead);
    }
}

void choose_distances(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Machine& machine = draft.machine;
    const tuned_plan& plan = draft.plan;
    Tiling& tiling = draft.schedule.tiling;
    const bool keeps_b = draft.schedule.blocking.kept == Kept::b;
    const bool is_far = shape.bytes() * shape.count > machine.host.l2_bytes &&
                        !streams_rows(draft) && !tiling.spreads_rows;
    const bool c_is_far = keeps_b && !tiling.spreads_rows &&
                          (tiling.burst == 0 || draft.schedule.may_be_cold()) &&
                          shape.k > 2 * machine.prefetch_c && !machine.is_near(shape.sums_bytes());
    const auto distance = [](int32_t given, bool applies, double coefficient) {
        return int32_t(given_or(given, applies ? Index(coefficient) : 0));
    };
    tiling.prefetch = {tiling.spreads_rows
                           ? distance(plan.prefetch_a, shape.n > 1, steps_along_spread_rows(draft))
                           : distance(plan.prefetch_a, is_far, machine.prefetch_a),
                       distance(plan.prefetch_b, is_far, machine.prefetch_b),
                       distance(plan.prefetch_l2, is_far, machine.prefetch_l2),
                       distance(plan.prefetch_c, c_is_far, machine.prefetch_c)};
}

}  // namespace

// Each result is then written apart, and a stream is followed poorly across gaps.
bool suits_spreading_by_vector(const Machine& machine, double line, Index stride) {
    const bool is_gapless = stride > 0 && stride < line + cache_line;
    return line >= (is_gapless ? machine.row_ahead / 2 : machine.long_stream);
}

bool suits_spreading(const Machine& machine, const Shape& shape) {
    const Kernels& kernels = shape.kernels();
    if (shape.m <= shape.n || shape.n > machine.few_rows || !shape.a_rows || shape.a->converts ||
        shape.is_triangular)
        return false;
    const double line = double(shape.k) * kernels.size;
    if (shape.n == 1 &&
        !(kernels.rounds && suits_spreading_by_vector(machine, line, shape.a_stride)))
        return false;
    // Tiles that take turns on short rows spend too long on starting.
    if (shape.n > kernels.dot_columns[least_spread_rows - 1] && line < machine.row_ahead)
        return false;
    // Nothing fetches B, nor the start of each matrix of a stack.
    return (shape.n * line <= machine.l2_room() / 2 || shape.m >= machine.streams * shape.n) &&
           shape.m * line >
               (shape.count > 1 ? machine.l2_room() : machine.host.l1_bytes + machine.dot_ahead);
}

bool suits_streaming(const Draft& draft, const Shape& shape) {
    const Machine& machine = draft.machine;
    if (draft.order.is_fixed || draft.is_symmetric || !shape.b_rows || shape.b->converts ||
        shape.k < 2 || shape.m > machine.streamed_rows || !shape.kernels().streams[shape.m - 1])
        return false;
    const double line = double(shape.n) * shape.kernels().size;
    return line >= std::max(shape.m, vector_rows) * machine.least_streamed &&
           (shape.m <= vector_rows ? line * shape.k * shape.count > machine.host.l1_bytes
                                   : line * shape.k > machine.host.l2_bytes);
}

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
    choose_distances(draft);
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
