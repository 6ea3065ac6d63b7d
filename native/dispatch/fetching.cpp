#include "dispatch/fetching.h"

#include "runtime/cache_probe.h"

namespace tuned {
namespace {

// Products of so few rows do next to nothing but read B.
constexpr Index vector_rows = 2;

bool suits_interleaving(const Draft& draft) {
    return draft.schedule.blocking.kept == Kept::c && !draft.schedule.copies_b() &&
           !draft.schedule.blocking.pack_a && suits_streaming(draft, draft.shape);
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
    const Index line = shape.n * shape.b->size;
    const bool has_gaps = shape.b_stride >= line + cache_line;
    const bool is_one_stream = shape.m <= vector_rows && shape.count == 1 && !shape.b->converts &&
                               shape.b_rows && 2 * line >= cache_line;
    return suits_interleaving(draft) ||
           (reads_once(draft) &&
            (tiling.dots ? shape.m <= vector_rows
                         : shape.n <= tiling.nr && (has_gaps || is_one_stream)));
}

// Only the tiles prefetch, so they cannot hide a copy that takes longer than they do. The hardware
// can, if it reads B from end to end.
bool is_mostly_one_copy(const Draft& draft) {
    const Shape& shape = draft.shape;
    return draft.computing.pack_b > draft.computing.tiles && !shape.b->converts &&
           shape.m <= vector_rows && shape.b_stride <= 2 * cache_line;
}

// Looks ahead when prefetching each next block saves more than it costs.
Fetching best_fetching(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Machine& machine = draft.machine;
    const double all_bytes = shape.bytes() * shape.count;
    const double operands = all_bytes - double(shape.count) * shape.m * shape.n * shape.c->size;
    const bool can_read_at_once =
        operands / (1 + draft.is_symmetric) <= machine.l2_room() && !reads_in_order(draft);
    if (suits_spread_rows(draft) || is_mostly_one_copy(draft)) return {false, When::always};
    const Fetching unaided = {false, can_read_at_once ? When::cold : When::always};
    if (all_bytes <= machine.host.l1_bytes || suits_interleaving(draft) ||
        has_few_long_streams(draft))
        return unaided;
    // The first block of a triangle reads all the lines that the later ones would prefetch. That
    // leaves only the result.
    const Blocking& blocking = draft.schedule.blocking;
    if (shape.is_triangular && blocking.pack_b && shape.sums_bytes() <= machine.l3_room() &&
        (blocking.kept == Kept::b || (blocking.kept == Kept::a && can_read_at_once)))
        return unaided;
    // Stores wait for nothing, and so few steps would each have to fetch many lines.
    if (shape.k < machine.fetching_depth && 2 * operands < all_bytes) return unaided;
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

void choose_lookahead_and_streams(const Draft& draft) {
    const tuned_plan& plan = draft.plan;
    const Machine& machine = draft.machine;
    Tiling& tiling = draft.schedule.tiling;
    Fetching fetching =
        is_given(plan.prefetch_next) ? Fetching{true, When::always} : best_fetching(draft);
    if (is_given(plan.prefetch_when)) fetching = {true, When(plan.prefetch_when)};
    tiling.burst =
        fetching.looks_ahead ? given_or(plan.prefetch_next, Index(machine.prefetch_next)) : 0;
    tiling.spreads_rows = tiling.burst == 0 && suits_spread_rows(draft);
    tiling.stream_gap = Index(machine.stream_gap);
    tiling.into_l2 = given_or(plan.prefetch_into, 0);
    if (fetching.when == When::cold) {
        draft.schedule.if_cached.slowest_load = machine.cold_load;
        draft.schedule.if_cached.recent_bytes = is_brief(draft) ? Index(machine.l3_room()) : 0;
    }
    tiling.interleaves = tiling.burst == 0 && suits_interleaving(draft);
    if (tiling.interleaves) {
        // Rows that are whole pages apart share one set of L1, with each other and the sums.
        const bool is_crowded =
            draft.shape.b_stride % page_bytes == 0 && draft.shape.k > streamed_depth;
        tiling.chain = is_crowded ? std::clamp<Index>(Index(machine.ways) - 1, 2, streamed_depth)
                                  : streamed_depth;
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
    const bool outgrows_l2 = shape.bytes() * shape.count > machine.host.l2_bytes;
    const bool is_far = outgrows_l2 && !streams_rows(draft) && !tiling.spreads_rows;
    const bool c_is_far = keeps_b && !tiling.spreads_rows &&
                          (tiling.burst == 0 || draft.schedule.may_be_cold()) &&
                          shape.k > 2 * machine.prefetch_c && !machine.is_near(shape.sums_bytes());
    const auto distance = [](int32_t given, bool applies, double coefficient) {
        return int32_t(given_or(given, applies ? Index(coefficient) : 0));
    };
    tiling.prefetch = {tiling.spreads_rows ? distance(plan.prefetch_a, shape.n > 1 && outgrows_l2,
                                                      steps_along_spread_rows(draft))
                                           : distance(plan.prefetch_a, is_far, machine.prefetch_a),
                       distance(plan.prefetch_b, is_far, machine.prefetch_b),
                       distance(plan.prefetch_l2, is_far, machine.prefetch_l2),
                       distance(plan.prefetch_c, c_is_far, machine.prefetch_c)};
}

}  // namespace

bool streams_rows(const Draft& draft) {
    return draft.schedule.tiling.interleaves ||
           (draft.schedule.blocking.kept == Kept::c && draft.shape.m <= vector_rows);
}

bool reads_once(const Draft& draft) {
    return !draft.schedule.blocking.pack_b && draft.shape.m <= draft.schedule.tiling.mr;
}

// Each result is then written apart, and a stream is followed poorly across gaps.
bool suits_spreading_by_vector(const Machine& machine, double line, Index stride) {
    const bool is_gapless = stride > 0 && stride < line + cache_line;
    return line >= (is_gapless ? machine.least_spread : machine.long_stream);
}

bool suits_spreading(const Machine& machine, const Shape& shape) {
    const Kernels& kernels = shape.kernels();
    if (shape.m <= shape.n || shape.n > machine.few_rows || !shape.a_rows || shape.a->converts ||
        shape.is_triangular || !kernels.rounds)
        return false;
    const double line = double(shape.k) * kernels.size;
    if (shape.n == 1 && !suits_spreading_by_vector(machine, line, shape.a_stride)) return false;
    const bool has_gaps = shape.a_stride >= line + cache_line;
    const bool takes_turns = shape.n > kernels.dot_columns[least_spread_rows - 1];
    // Prefetching would miss the last cache line of a short row that has a gap after it. Tiles that
    // take turns on short rows spend too long on starting, though a lookahead does worse over gaps.
    if ((has_gaps && line < machine.least_spread) ||
        (takes_turns && line < (has_gaps ? 2 * machine.least_spread : machine.least_revisited)))
        return false;
    // Both need prefetching to keep up with memory, which would slow them down from L2.
    if ((has_gaps || takes_turns) && shape.bytes() * shape.count <= machine.host.l2_bytes)
        return false;
    // Nothing fetches B, nor the start of each matrix of a stack.
    return (shape.n * line <= machine.l2_room() / 2 ||
            (shape.n <= vector_rows && shape.m >= machine.streams * shape.n)) &&
           shape.m * line >
               (shape.count > 1 ? machine.l2_room() : machine.host.l1_bytes + machine.dot_ahead);
}

bool suits_streaming(const Draft& draft, const Shape& shape) {
    const Machine& machine = draft.machine;
    if (draft.order.is_fixed || draft.is_symmetric || !shape.b_rows || shape.b->converts ||
        shape.k < 2 || !can_stream_b(machine, shape))
        return false;
    const double line = double(shape.n) * shape.kernels().size;
    const double least_bytes = shape.m > vector_rows ? machine.host.l2_bytes
                               : shape.count > 1     ? machine.l1_room()
                                                     : machine.host.l1_bytes;
    return line >= std::max(shape.m, vector_rows) * machine.least_streamed &&
           line * shape.k > least_bytes;
}

void choose_fetching(const Draft& draft) {
    choose_lookahead_and_streams(draft);
    choose_distances(draft);
}

}  // namespace tuned
