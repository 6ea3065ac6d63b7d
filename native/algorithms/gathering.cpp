#include "algorithms/gathering.h"

#include <utility>

#include "algorithms/straighten.h"
#include "runtime/interrupt.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

bool has_planes(const Gathering& how) { return how.dense && how.dense->c == Lie::planes; }

// The kernels that cover a batch of matrices. Working them out takes as long as several small
// products, so one Passes serves all batches of its size.
class Passes {
   public:
    Passes(const Kernels& kernels, const Gathering& how, const DenseKernel* dense, StackRun batch) {
        if (dense) {
            add(dense->multiply, batch, 0, 0);
            return;
        }
        // Single rows are one tall matrix if they share b, or if each can be paired with its own.
        const bool pairs = how.dots && batch.m == 1 && batch.b.next != 0;
        if (pairs || (batch.m == 1 && batch.b.next == 0)) {
            batch.m = std::exchange(batch.count, 1);
            batch.a.row = batch.a.next;
            batch.b.column = pairs ? batch.b.next : batch.b.column;
            batch.c.row = batch.c.next;
        }
        if (how.dots)
            add(pairs ? how.dots->pairs : how.dots->by_vector, batch, 0, 0);
        else if (has_planes(how) || (how.turns && batch.m < how.rows))
            add_columns(*kernels.stacks, batch);
        else if (how.turns)
            add_turning(kernels, how, batch);
        else
            add_panels(*kernels.stacks, how, batch);
    }

    void multiply(char* a, char* b, char* c) {
        for (Pass* pass = passes_; pass != passes_ + count_; ++pass) {
            StackRun& run = pass->run;
            run.a.data = a + pass->row * run.a.row;
            run.b.data = b + pass->column * run.b.column;
            run.c.data = c + pass->row * run.c.row + pass->column * run.c.column;
            pass->kernel(run);
        }
    }

   private:
    void add(StackKernel kernel, const StackRun& run, Index row, Index column) {
        passes_[count_++] = {kernel, run, row, column};
    }

    void add_panels(const StackKernels& kernels, const Gathering& how, const StackRun& batch) {
        for (Index j = 0; j < batch.n; j += how.columns) {
            StackRun panel = batch;
            panel.n = std::min(how.columns, batch.n - j);
            const HeldKernels& held = held_for(kernels, panel.n);
            if (how.rows == 0)
                add(held.holding_b[batch.k - 1], panel, 0, j);
            else
                add_tiles(held, std::min<Index>(how.rows, held.rows), panel, j);
        }
    }

    // Tiles of two heights, which differ by one, cover the rows exactly.
    void add_tiles(const HeldKernels& held, Index most_rows, StackRun panel, Index column) {
        const Index m = panel.m, tiles = divide_up(m, most_rows);
        const Index low = m / tiles, in_tall_tiles = m % tiles * (low + 1);
        panel.m = in_tall_tiles;
        if (panel.m > 0) add(held.holding_c[low], panel, 0, column);
        panel.m = m - in_tall_tiles;
        add(held.holding_c[low - 1], panel, in_tall_tiles, column);
    }

    void add_turning(const Kernels& kernels, const Gathering& how, const StackRun& batch) {
        const TurningKernels& turning = kernels.stacks->turning;
        if (batch.n < kernels.lanes) return add(turning.narrow, batch, 0, 0);
        for (Index next = 0; next < batch.n; next += how.columns) {
            const Index j = std::min(next, batch.n - kernels.lanes);
            StackRun panel = batch;
            panel.n = std::min(how.columns, batch.n - j);
            add(turning.multiply[(panel.n - 1) / kernels.lanes], panel, 0, j);
        }
    }

    // For the last few rows of one matrix whose result lies by columns: each is a product.
    void add_columns(const StackKernels& kernels, StackRun batch) {
        batch.count = std::exchange(batch.n, 1);
        batch.a.next = 0;
        batch.b.next = batch.b.column;
        batch.c.next = batch.c.column;
        add_tiles(kernels.held[0], kernels.held[0].rows, batch, 0);
    }

    struct Pass {
        StackKernel kernel;
        StackRun run;
        Index row, column;
    };
    const Scratch room_{2 * most_panels * sizeof(Pass)};  // too much for a thread's stack
    Pass* const passes_ = reinterpret_cast<Pass*>(room_.data());
    int count_ = 0;
};

// Updates c with `count` results that have no gaps.
void deliver(const Schedule& schedule, const Product& run, Index count, const char* sums,
             Matrix c) {
    const Kernels& kernels = *schedule.route->kernels;
    Index rows = run.m, columns = run.n;
    if (has_planes(schedule.gathering)) {
        c = {c.data, c.column, c.next};
        rows = columns;
        columns = std::exchange(count, 1);
    }
    for_each_line(c, count, rows, columns, [&](char* to, Index length, Index index) {
        const char* from = sums + index * kernels.size;
        if (schedule.gathering.streams)
            kernels.stacks->stream(length * kernels.size, from, to);
        else
            kernels.combine(length, from, to, to, run.update);
    });
}

// Takes as many batches of `count` matrices as the run has, and leaves it the rest. A batch stays
// in L1 from one pass to the next.
void multiply_batches(const Schedule& schedule, const DenseKernel* dense, Index count, Product& run,
                      const tuned_axis& repeats) {
    if (count == 0 || count > run.count) return;
    const Kernels& kernels = *schedule.route->kernels;
    const Gathering& how = schedule.gathering;
    const Index m = run.m, n = run.n, k = run.k, size = kernels.size;
    const bool stages = how.streams || run.update.alpha || run.update.keep;
    const bool copies_b = !dense && !has_contiguous_rows(run.b, n, size);
    const Index sums_bytes = stages ? round_up(count * m * n * size, cache_line) : 0;
    const Scratch scratch(sums_bytes + copies_b * (run.b.next ? count : 1) * k * n * size);
    char* const sums = scratch.data();
    const auto copy_b = [&](char* from) {
        return straighten(kernels, count, k, n, {from, run.b.row, run.b.column, run.b.next},
                          sums + sums_bytes);
    };

    StackRun batch = {count, m, n, k, schedule.tiling.chain, run.a, run.b, run.c, 0, 0, 0};
    if (copies_b) batch.b = copy_b(run.b.data);
    if (stages) {
        batch.c = has_planes(how) ? Matrix{sums, 0, count * size, size}
                                  : Matrix{sums, n * size, size, m * n * size};
    }
    // If a run's entries lie side by side, what follows it in memory is more of its own.
    const bool leads_by_runs = repeats.size > 1 && run.a.next == size;
    batch.a_ahead =
        leads_by_runs ? divide_up(how.ahead, run.count) * repeats.a_stride : how.ahead * run.a.next;
    if (!copies_b) batch.b_ahead = how.ahead * run.b.next;
    if (!stages) batch.c_ahead = how.ahead * run.c.next;
    Passes passes(kernels, how, dense, batch);
    const Index batches = run.count / count;
    const char* copied = run.b.data;
    for (Index repeat = 0; repeat < repeats.size; ++repeat) {
        char *a = run.a.data + repeat * repeats.a_stride,
             *b = run.b.data + repeat * repeats.b_stride;
        char* c = run.c.data + repeat * repeats.c_stride;
        for (Index left = batches; left > 0; --left) {
            if (copies_b && b != copied) {
                // The kernels see only the copy, so they cannot prefetch the original.
                if (how.ahead > 0 && run.b.next == k * n * size) {
                    for (Index at = 0; at < count * run.b.next; at += cache_line)
                        __builtin_prefetch(b + how.ahead * run.b.next + at);
                }
                copy_b(b);
                copied = b;
            }
            passes.multiply(a, copies_b ? batch.b.data : b, stages ? sums : c);
            if (stages)
                deliver(schedule, run, count, sums, {c, run.c.row, run.c.column, run.c.next});
            a += count * run.a.next;
            b += count * run.b.next;
            c += count * run.c.next;
        }
    }
    for (Matrix* x : {&run.a, &run.b, &run.c}) x->data += batches * count * x->next;
    run.count -= batches * count;
}

}  // namespace

void multiply_gathered(const Schedule& schedule, const Stack& stack, Span items,
                       const Product& first) {
    const Kernels& kernels = *schedule.route->kernels;
    const Gathering& how = schedule.gathering;
    const auto multiply = [&](Product run, const tuned_axis& repeats) {
        const Index work = repeats.size * run.count * (run.m * run.n * run.k + 256);
        if (run.n == 1) run.c.column = kernels.size;
        const bool may_repeat_rows = how.turns && run.m == 1 && run.count >= how.rows;
        multiply_batches(schedule, how.dense, schedule.gathered, run, repeats);
        // Too few rows for a tile would take longer than one that computes some again.
        if (may_repeat_rows && run.count > 0 && run.count < how.rows) {
            for (Matrix* x : {&run.a, &run.b, &run.c}) x->data -= (how.rows - run.count) * x->next;
            run.count = how.rows;
        }
        if (how.dense)
            multiply_batches(schedule, how.dense, run.count & -how.dense->group, run, repeats);
        multiply_batches(schedule, nullptr, run.count, run, repeats);
        if (how.streams) kernels.stacks->end_streams();
        checkpoint(work);
    };
    stack.for_each_repeated_run(first, items, schedule.run, how.repeated, multiply);
}

}  // namespace tuned
