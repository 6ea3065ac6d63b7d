// Decides when a stack of small matrices, or a long list of rows, is worth kernels of its own.
#include "algorithms/gathering.h"

#include <cmath>
#include <cstdlib>
#include <utility>

#include "dispatch/choices.h"

namespace tuned {
namespace {

// How the call's work is turned into a stack of small matrices.
struct Turn {
    bool transposes, unfolds;
};

struct GatheringChoice {
    double time = HUGE_VAL;  // for the whole stack
    Gathering how = {};
    Index batch;
    Turn turn;
    Shape shape;
};

bool lies(Lie lie, const Matrix& x, Index rows, Index columns, Index size) {
    switch (lie) {
        case Lie::rows:
            return has_contiguous_rows(x, columns, size) &&
                   (rows == 1 || x.row == columns * size) && x.next == rows * columns * size;
        case Lie::columns:
            return lies(Lie::rows, x.transposed(), columns, rows, size);
        case Lie::shared:
            return x.next == 0;
        default:
            return x.next == size;
    }
}

// Weighs the kernels for a stack that is taken one way round.
class GatheringSearch {
   public:
    // `run` has the stack's innermost axis, and `shape` the count of all its matrices.
    GatheringSearch(const Draft& draft, const Product& run, const Shape& shape, Turn turn,
                    GatheringChoice& best)
        : draft_(draft),
          machine_(draft.machine),
          kernels_(shape.kernels()),
          stacks_(*kernels_.stacks),
          run_(run),
          shape_(shape),
          size_(kernels_.size),
          turn_(turn),
          best_(best) {}

    void try_all() {
        if (std::max(run_.m, run_.n) > longest_tiny_side || shape_.bytes() > machine_.host.l1_bytes)
            return;
        for (int i = 0; i < stacks_.dot_count; ++i) try_dots(stacks_.dots[i]);
        for (int i = 0; i < stacks_.dense_count; ++i) try_dense(stacks_.dense[i]);
        // The tiles can pack an `a` whose steps are too many and too far apart.
        if (run_.k > machine_.streams && !shape_.a_rows &&
            std::abs(run_.a.column) >= machine_.set_stride)
            return;
        if (!shape_.c_rows) return try_turning();
        const Index lanes = kernels_.lanes;
        Index most = stacks_.held[stacks_.held_count - 1].columns;
        if (most < std::min(run_.n, lanes)) return;
        do {
            const Index columns = even_block(run_.n, most, lanes);
            try_held(columns);
            most = round_up(columns, lanes) - lanes;
        } while (most >= 2 * lanes);
    }

   private:
    bool is_one_matrix() const { return run_.m == 1 && run_.b.next == 0; }

    bool updates() const { return run_.update.alpha || run_.update.keep; }

    void try_dots(const RowDotKernels& dots) {
        const Index vectors = divide_up(run_.k, dots.lanes);
        const bool is_one = run_.m == 1, pairs = is_one && run_.b.next != 0;
        if (draft_.order.is_fixed || run_.n > 1 || run_.k < dots.lanes ||
            vectors > draft_.order.chain || !shape_.a_rows || !shape_.b_columns ||
            (is_one ? run_.c.next : run_.c.row) != size_)
            return;
        const Index m = is_one ? run_.count : run_.m;
        const double loads = vectors * (dots.group + (pairs ? dots.group : 1));
        const double sums = dots.group - 1 + __builtin_ctz(dots.lanes / dots.group);
        const double group = loads * machine_.dot_load_near + sums * 2 * machine_.shuffle;
        const double matrix =
            (m < dots.group ? m : divide_up(m, dots.group)) * (group + machine_.held_write) +
            machine_.held_start;
        Gathering how = {};
        how.dots = &dots;
        consider(how, is_one ? matrix : run_.count * matrix, is_one ? dots.group : 1, false);
    }

    void try_dense(const DenseKernel& dense) {
        const Index m = run_.m, n = run_.n, k = run_.k;
        if (dense.m != m || (dense.n != n && dense.n != 0) || (dense.k != k && dense.k != 0) ||
            !lies(dense.a, run_.a, m, k, size_) || !lies(dense.b, run_.b, k, n, size_) ||
            !lies(dense.c, run_.c, m, n, size_) || run_.count < dense.group ||
            k > draft_.order.chain)
            return;
        const bool in_planes = dense.c == Lie::planes;
        // Each plane is written a vector at a time, so a line of each must stay in L1.
        if (in_planes && n > machine_.ways + 1 && machine_.crowds(run_.c.column)) return;
        Gathering how = {};
        how.dense = &dense;
        // For what is left over, which goes to the other kernels.
        how.columns = n;
        how.rows = dense.k == 0;
        const double step =
            dense.k == 0 ? 2 * machine_.dot_load_near : time_to_multiply(machine_, kernels_);
        const double vectors = double(dense.group) * m * n / kernels_.lanes;
        const double group = dense.shuffles * machine_.shuffle + vectors * k * step +
                             in_planes * (n - 1) * machine_.held_start;
        const Index left = run_.count % dense.group;
        const double rest = in_planes ? left * n * k * machine_.load : time_to_hold(how, left);
        consider(how, run_.count / dense.group * group + rest, dense.group, false);
    }

    void try_held(Index columns) {
        if (columns * most_panels < run_.n) return;
        const bool has_passes = columns < run_.n || (!shape_.b_rows && run_.b.next != 0);
        Gathering how = {};
        how.columns = columns;
        consider(how, time_to_hold(how, run_.count), 1, has_passes);
        how.rows = held_for(stacks_, columns).rows;
        if (how.rows == 0) return;
        const bool has_two_heights = is_one_matrix() || run_.m % divide_up(run_.m, how.rows) != 0;
        consider(how, time_to_hold(how, run_.count), is_one_matrix() ? how.rows : 1,
                 has_passes || has_two_heights);
    }

    void try_turning() {
        const TurningKernels& turning = stacks_.turning;
        const Index lanes = kernels_.lanes, m = is_one_matrix() ? run_.count : run_.m;
        if (turning.vectors == 0 || (is_one_matrix() ? run_.c.next : run_.c.row) != size_ ||
            m < turning.rows || run_.n < turning.rows || updates() ||
            (!shape_.b_rows && run_.b.next != 0))
            return;
        // Each of several lists would write only a few lines of each column.
        if (turn_.unfolds && run_.count < shape_.count) return;
        // Each column of c is written a part of a line at a time, so they must all stay in L1.
        if (machine_.crowds((run_.c.column + cache_line / 2) & -cache_line)) return;
        const Index columns = even_block(run_.n, turning.vectors * lanes, lanes);
        const Index panels = divide_up(run_.n, columns);
        if (panels > most_panels) return;
        const double vectors = divide_up(run_.n, lanes), sums = turning.rows * vectors;
        const double step =
            std::max(sums * time_to_multiply(machine_, kernels_),
                     (turning.rows * panels + vectors + (run_.n < lanes)) * machine_.load);
        const double turn = __builtin_ctz(turning.rows) * machine_.shuffle +
                            lanes / turning.rows * machine_.held_write;
        const double tile =
            run_.k * step + sums * turn + panels * (machine_.held_start + machine_.tile_start);
        Gathering how = {};
        how.columns = columns;
        how.rows = turning.rows;
        how.turns = true;
        consider(how, divide_up(m, turning.rows) * tile * (is_one_matrix() ? 1 : run_.count),
                 is_one_matrix() ? turning.rows : 1, panels > 1);
    }

    // Endless if there is no such kernel.
    double time_to_hold(const Gathering& how, Index count) const {
        const Index m = is_one_matrix() ? count : run_.m, k = run_.k;
        const bool holds_b = how.rows == 0;
        double time = 0;
        for (Index j = 0; j < run_.n; j += how.columns) {
            const HeldKernels& held = held_for(stacks_, std::min(how.columns, run_.n - j));
            if (holds_b && k > held.steps) return HUGE_VAL;
            const double chains = divide_up(k, draft_.order.chain);
            const double tiles = holds_b ? 1 : divide_up(m, std::min<Index>(how.rows, held.rows));
            const double multiplying = m * held.vectors * time_to_multiply(machine_, kernels_);
            const double loads =
                m * kernels_.components + (holds_b && run_.b.next == 0 ? 0 : tiles * held.pieces);
            time += k * std::max(multiplying, loads * machine_.load) +
                    m * held.pieces * machine_.held_write +
                    tiles * (machine_.held_start + !holds_b * chains * machine_.tile_start);
        }
        if (!is_one_matrix()) time *= count;
        if (shape_.b_rows) return time;
        const Tiling whole = tiling_of(kernels_, false, {run_.m, run_.n}, draft_.order);
        return time + (run_.b.next == 0 ? 1 : count) * machine_.held_copy *
                          time_to_compute(machine_, shape_, whole, pack_b).pack_b;
    }

    // A batch is a multiple of `unit` matrices.
    void consider(Gathering how, double run_time, Index unit, bool has_passes) {
        const Index m = run_.m, n = run_.n;
        const bool is_gapless =
            (how.dense && how.dense->c == Lie::planes) || lies(Lie::rows, run_.c, m, n, size_);
        if (updates()) {
            run_time += run_.count * m *
                        (n * machine_.pack / kernels_.lanes + !is_gapless * machine_.copy_start);
        }
        // What the whole stack shares stays in L1.
        const double bytes =
            (((run_.a.next != 0) * m + (run_.b.next != 0) * n) * run_.k + m * n) * size_;
        // Short runs are set up together, and each pass goes over them all, so they must stay in
        // L2.
        how.repeated = Index(machine_.l2_room() / 4 / bytes);
        const double runs = double(shape_.count) / run_.count;
        const double starts =
            std::max(1.0, double(shape_.count) / std::max(run_.count, how.repeated));
        const double time = starts * machine_.stack_start + runs * run_time +
                            (runs - starts) * 2 * machine_.copy_start;
        if (!(time < best_.time)) return;

        const double all_bytes = bytes * shape_.count;
        const Index caches = divide_up(draft_.thread_limit, machine_.cores_per_cache());
        // Nothing is computed while a batch is streamed out, so memory must be what sets the pace.
        how.streams = stacks_.stream && is_gapless && !updates() &&
                      all_bytes > machine_.stream_from * caches * machine_.host.l3_bytes &&
                      2 * time < all_bytes / machine_.memory_rate;
        // It costs nothing from a cache, unless most of it reaches past the end.
        if (all_bytes > machine_.l1_room())
            how.ahead = Index(std::ceil(machine_.stack_lead * machine_.host.l1_bytes / bytes));
        // The rest of L1 is for what is prefetched.
        const Index batch = std::max<Index>(1, Index(machine_.l1_room() / 3 / bytes));
        const bool has_batches = has_passes || updates() || how.streams;
        best_ = {time, how, has_batches ? round_up(batch, unit) : unbounded, turn_, shape_};
    }

    const Draft& draft_;
    const Machine& machine_;
    const Kernels& kernels_;
    const StackKernels& stacks_;
    const Product& run_;
    const Shape& shape_;
    const Index size_;
    const Turn turn_;
    GatheringChoice& best_;
};

bool asks_for_tiles(const tuned_plan& plan) {
    return std::max({plan.form, plan.pack, plan.mr, plan.nr, plan.mc, plan.kc, plan.nc}) !=
           TUNED_LEFT_OUT;
}

bool beats_tiles(const Draft& draft, const GatheringChoice& choice) {
    const Machine& machine = draft.machine;
    const Shape& shape = draft.shape;
    const double computing = choice.time;
    const double bytes = shape.count * shape.bytes();
    // The tiles take a stack in runs that fit L1.
    const double runs = std::clamp<double>(bytes / machine.l1_room(), 1, shape.count);
    const BestTiles best = best_tiles(draft);
    const double tiles = shape.count * best.time + runs * machine.block_start;
    const Traffic traffic = {bytes, 0, bytes, 0};
    const Level level = level_of(machine, bytes, bytes, 1);
    // In a stack, their loops are often too short to prefetch from.
    if (!choice.turn.unfolds)
        return computing < time_to_finish(machine, tiles, traffic, level, false);
    // A list is one stream, and memory serves several better.
    if (best.gains_from_spreading) {
        const double moving = bytes / (level == Level::l2 ? machine.l2_rate : machine.memory_rate);
        return std::max(computing * machine.list_margin, moving) <
               std::max(tiles, moving / machine.spread_gain);
    }
    if (level != Level::memory || shape.k > 2 * machine.streams)
        return computing * machine.list_margin < tiles;
    return computing < std::min(time_to_finish(machine, tiles, traffic, level, false),
                                time_to_finish(machine, tiles, traffic, level, true));
}

// A lone product, or each of a stack of tall ones, is taken as a stack of single rows that share b.
Product unfolded(Product product) {
    product.a.next = product.a.row;
    product.b.next = 0;
    product.c.next = product.c.row;
    product.count = std::exchange(product.m, 1);
    return product;
}

}  // namespace

void choose_gathering(Draft& draft, const Work& work) {
    Schedule& schedule = draft.schedule;
    const Index k = draft.shape.k;
    if (!draft.shape.kernels().stacks || schedule.converts_an_operand() || schedule.c().converts ||
        schedule.algorithm != TUNED_ALGORITHM_DIRECT || asks_for_tiles(draft.plan) ||
        k > longest_tiny_side)
        return;
    const Stack& stack = work.stack;
    GatheringChoice best;
    for (const bool transposes : {false, true}) {
        Product run = stack.size == 1 ? work.product : stack.along_inner_axis(work.product);
        if (transposes) run = run.transposed();
        const bool unfolds =
            stack.size == 1 || (run.m > longest_tiny_side && stack.axis_count < TUNED_MOST_AXES);
        if (unfolds)
            run = unfolded(run);
        else
            run.count = stack.axes[stack.axis_count - 1].size;
        const Shape shape = shape_of(schedule, run, stack.size * (unfolds ? run.count : 1));
        GatheringSearch(draft, run, shape, {transposes, unfolds}, best).try_all();
    }
    if (best.time == HUGE_VAL || !beats_tiles(draft, best)) return;

    schedule.path = TUNED_PATH_GATHERED;
    schedule.transposes ^= best.turn.transposes;
    schedule.unfolds = best.turn.unfolds;
    schedule.gathered = best.batch;
    schedule.gathering = best.how;
    Shape& shape = draft.shape = best.shape;
    schedule.run = round_up(divide_up(1 << 22, shape.m * shape.n * k), 64);  // between checkpoints
    if (schedule.unfolds) {
        // The grid takes each matrix to have a b of its own, so it is given many rows at a time.
        shape.m = std::min<Index>(shape.count, 64);
        shape.count = divide_up(shape.count, shape.m);
    }
    shape.a_stride = shape.b_stride = shape.c_stride = 0;  // they are read in a few long streams
    const Index chain = best.how.dots ? k : even_block(k, draft.order.chain);
    schedule.tiling = tiling_of(shape.kernels(), false, {shape.m, shape.n}, {chain, true});
    draft.computing = {best.time / shape.count, 0, 0, 0};
}

}  // namespace tuned
