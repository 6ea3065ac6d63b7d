#include "dispatch/decide.h"

#include <cmath>
#include <utility>

#include "dispatch/choices.h"

namespace tuned {
namespace {

tuned_algorithm algorithm_for(const tuned_call& call, const tuned_plan& plan,
                              const Product& product, bool is_symmetric) {
    if (!is_given(plan.algorithm)) return TUNED_ALGORITHM_DIRECT;
    // The others cannot cut k where the documented order of summation does.
    if (is_reproducible(call) && !is_blocked(plan.algorithm)) return TUNED_ALGORITHM_DIRECT;
    // NumPy has no factors, and makes no promise of symmetry.
    const bool needs_engine = product.update.alpha || product.update.keep ||
                              (is_symmetric && call.dtype >= TUNED_FLOAT16);
    if (plan.algorithm == TUNED_ALGORITHM_NUMPY && needs_engine) return TUNED_ALGORITHM_DIRECT;
    return tuned_algorithm(plan.algorithm);
}

// Kernels write rows, so they take the result the way round that has them, and long.
bool lies_by_columns(const Product& product, const Schedule& schedule) {
    const Matrix& c = product.c;
    if (product.n == 1)
        return c.row == schedule.c().size && schedule.algorithm == TUNED_ALGORITHM_DIRECT;
    return product.m > 1 && std::abs(c.row) < std::abs(c.column);
}

// Every order of summation gives (i, j) and (j, i) the same bits, so mirroring only saves time.
bool suits_mirroring(Draft draft, const Product& product) {
    const Shape& shape = draft.shape;
    if (!draft.is_symmetric || (shape.count > 1 && shape.bytes() <= draft.machine.l1_room()))
        return false;
    const bool adds = product.update.keep;
    if (adds &&
        (draft.order.is_fixed || shape.route->convert || shape.c->converts || !shape.c_rows))
        return false;
    const double whole = best_tiles(draft).time;
    draft.shape.is_triangular = true;
    // To be added, the sums are also written, and both triangles read and written again.
    const double adding =
        adds * 3 * shape.m * shape.n * shape.c->size / draft.machine.mirror_rate / 2;
    // A stack's matrices are then taken one at a time, so the threads meet for each.
    const Index threads = adds && shape.count > 1 ? draft.thread_limit : 1;
    const double meeting = 3 * threads * time_to_hand_over(draft.machine, threads);
    return best_tiles(draft).time + adding + meeting < whole;
}

void choose_cubes(const Draft& draft) {
    Classic& classic = draft.schedule.classic;
    // Two operands' cubes fit L2's room; below the cutoff, four.
    const double elements = draft.machine.l2_room() / draft.shape.kernels().size;
    const auto side = [&](double cubes) {
        return std::clamp<Index>(Index(std::sqrt(elements / cubes)), 1, 1024);
    };
    classic.tile = given_or(draft.plan.tile, side(2));
    classic.leaf = draft.schedule.algorithm == TUNED_ALGORITHM_TILED
                       ? classic.tile
                       : given_or(draft.plan.leaf, side(4));
    classic.cutoff = given_or(draft.plan.cutoff, 3 * side(4));
}

// The entries of k after which the sums are added to the result.
Index entries_between_updates(const Schedule& schedule) {
    const Index chain = schedule.tiling.chain;
    switch (schedule.algorithm) {
        case TUNED_ALGORITHM_STANDARD:
            return chain;
        case TUNED_ALGORITHM_TILED:
            return std::min(chain, schedule.classic.tile);
        case TUNED_ALGORITHM_RECURSIVE:
            return std::min({chain, schedule.classic.leaf, schedule.classic.cutoff});
        default:
            return std::min(chain, schedule.blocking.kc);
    }
}

// Whether the product is one block that needs no copies but those that the kernels cannot do
// without.
bool is_one_block(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Blocking& blocking = draft.schedule.blocking;
    const Tiling& tiling = draft.schedule.tiling;
    return shape.m <= blocking.mc && shape.n <= std::min(blocking.nc, blocking.strip) &&
           shape.k <= blocking.kc && !tiling.has_dot_edge && !tiling.tall &&
           blocking.pack_a != shape.reads_a(tiling.dots) &&
           blocking.pack_b != shape.reads_b(tiling.dots);
}

// How many matrices of the stack go through the kernels together.
Index run_length(const Draft& draft) {
    const Shape& shape = draft.shape;
    const Schedule& schedule = draft.schedule;
    if (shape.count == 1 || shape.is_triangular || shape.k * shape.kernels().group > schedule.slab)
        return 1;
    if (is_blocked(schedule.algorithm) && !is_one_block(draft)) return 1;
    // Matrices of one tile each are read once, so they need not stay in the cache.
    const bool is_one_tile = shape.m <= schedule.tiling.mr && shape.n <= schedule.tiling.nr &&
                             shape.c_rows && !schedule.copies_a() && !schedule.copies_b();
    const double bytes =
        (double(shape.m + shape.n) * shape.k + double(shape.m) * shape.n) * shape.kernels().size;
    return std::max<Index>(Index(draft.machine.l1_room() / bytes), is_one_tile ? 8 : 1);
}

void schedule_blocked(Draft& draft, const Product& product) {
    Schedule& schedule = draft.schedule;
    const Shape& shape = draft.shape;
    const bool mirrors = shape.is_triangular;
    choose_cubes(draft);
    choose_tiling(draft);
    if (is_blocked(schedule.algorithm)) choose_blocking(draft);
    if (shape.kernels().rounds) {
        schedule.slab = draft.order.is_fixed ? reproducible_slab
                                             : updates_in_slab * entries_between_updates(schedule);
    }
    schedule.run = run_length(draft);
    // Triangles that are added are computed one after another, each by all the threads.
    const Index turns = mirrors && product.update.keep ? std::exchange(draft.shape.count, 1) : 1;
    choose_grid(draft);
    schedule.nanoseconds *= turns;
    schedule.is_short &= turns == 1;

    const Grid& grid = schedule.grid;
    Blocking& blocking = schedule.blocking;
    if (grid.boxes.depth > 1) schedule.run = 1;
    const bool copies = schedule.copies_a() || schedule.copies_b();
    blocking.is_one_block = is_one_block(draft) && (schedule.run > 1 || !copies);
    schedule.classic.rows = divide_up(shape.m, grid.boxes.rows);
    schedule.classic.columns = divide_up(shape.n, grid.boxes.columns);
    if (mirrors) {
        const bool owns_strips =
            grid.team_size == 1 && grid.boxes.rows == 1 && grid.boxes.depth == 1;
        schedule.mirror = product.update.keep ? Mirror::added
                          : owns_strips       ? Mirror::in_strips
                                              : Mirror::afterwards;
    }
}

}  // namespace

Schedule decide(const tuned_call& call, const tuned_plan& plan, const Machine& machine,
                const OperandWidths* widths) {
    Schedule schedule = {};
    schedule.grid = one_thread;
    schedule.slab = unbounded;
    schedule.run = 1;
    Work work(call);
    const Product& product = work.product;
    const bool is_symmetric = is_gram(call) && product.m == product.n;
    schedule.algorithm = algorithm_for(call, plan, product, is_symmetric);
    if (schedule.algorithm == TUNED_ALGORITHM_NUMPY) return schedule;
    tuned_plan in_force = plan;
    in_force.algorithm = schedule.algorithm;
    if (is_tiny(call) && is_plain(in_force) &&
        decide_tiny(call, product, machine.host.isa, schedule))
        return schedule;

    const Route& route = route_for(call.dtype, call.mode, machine.host, product.k, widths);
    schedule.route = &route;
    schedule.conversions = conversions_for(route, call);
    schedule.transposes = lies_by_columns(product, schedule);
    turn(work, schedule);
    Draft draft = {plan,         machine,      {chain_of(call), is_reproducible(call)},
                   is_symmetric, call.threads, shape_of(schedule, product, work.stack.size),
                   {},           schedule};
    schedule.memory = memory_for(draft);
    if (work.is_empty() || product.k == 0) {
        schedule.path = TUNED_PATH_EMPTY;
        schedule.tiling = tiling_of(*route.kernels, false, {1, 1}, draft.order);
        return schedule;
    }
    // A scan is repaid the sooner, the slower the multiplications that it may save.
    const double slowness = call.dtype == TUNED_INT64 || call.dtype == TUNED_UINT64
                                ? machine.multiply_int64 / machine.multiply_int32
                                : 1;
    schedule.narrow_from =
        given_or(plan.narrow_from, Index(std::ceil(machine.narrow_from / slowness)));
    schedule.may_narrow = may_narrow(call.dtype) && !widths &&
                          std::min({product.m, product.n, product.k}) >= schedule.narrow_from;
    if (choose_fast_path(draft, call.mode)) return schedule;

    schedule.blocking = {Kept::b,   false,     false,     true, unbounded,
                         unbounded, unbounded, unbounded, 1};
    draft.shape.is_triangular = suits_mirroring(draft, product);
    choose_gathering(draft, work);
    if (schedule.gathered) {
        choose_grid(draft);
    } else {
        schedule.path = TUNED_PATH_BLOCKED;
        schedule_blocked(draft, product);
    }
    return schedule;
}

}  // namespace tuned
