// Holds sums apart from the result: because the kernels cannot write it, or to sum k in slabs.
#pragma once
#include "algorithms/cut.h"
#include "runtime/scratch.h"

namespace tuned {

// Each of these passes runs on up to `threads`.
void load_sums(const Schedule& schedule, int threads, const Product& block, const Matrix& sums);
void store_sums(const Schedule& schedule, int threads, const Product& block, const Matrix& sums);
// Adds `count` matrices, in order, to the result times the update's beta.
void add_sums(const Schedule& schedule, int threads, const Product& block, const Matrix& sums,
              Index count);
// Of the wanted sums. It may stop once it has found `enough`.
Index count_false(const Schedule& schedule, int threads, const Product& staged, Index enough);

// c = beta * c, or 0 unless the update keeps it: all that is left to do when k or alpha is 0.
void scale_result(const Schedule& schedule, int threads, const Product& product);

inline bool kernels_can_write(const Schedule& schedule, const Product& product) {
    return product.is_staged ||
           (!schedule.c().converts && has_contiguous_rows(product.c, product.n, schedule.c().size));
}

// Calls compute(block, box) for blocks of the product whose result the kernels can write.
template <class Compute>
void through_sums(const Schedule& schedule, int threads, const Product& product,
                  const Compute& compute) {
    const Route& route = *schedule.route;
    if (kernels_can_write(schedule, product))
        return compute(product, Box{{0, product.m}, {0, product.n}});
    const Index size = route.kernels->size;
    const Index entries = std::min(threads * schedule.memory.staged, schedule.memory.shelf) / size;
    for_each_box_within(product, schedule.tiling, entries, [&](const Box& box) {
        const Product block = product.block(box.rows, box.columns);
        const Scratch sums(block.count * block.m * block.n * size);
        Product staged = block;
        staged.c = {sums.data(), block.n * size, size, block.m * block.n * size};
        staged.is_staged = true;
        staged.followed =
            product.followed && box.rows.end() == product.m && box.columns.end() == product.n;
        if (route.store) staged.update = {};
        load_sums(schedule, threads, block, staged.c);
        compute(staged, box);
        store_sums(schedule, threads, block, staged.c);
    });
}

// Calls compute(count, slab_at) for up to `wave` slabs at a time. The first slab goes to the
// result, which the kernels can write. The others are added in order, whoever computed them.
template <class Compute>
void in_slabs(const Schedule& schedule, int threads, Index wave, const Product& product,
              const Compute& compute) {
    const Index slab = schedule.slab, size = schedule.tiling.kernels->size;
    if (product.k <= slab) return compute(1, [&](Index) { return product; });
    const Index slabs = divide_up(product.k, slab);
    const Index room = wave > 1 ? schedule.memory.partial / wave : threads * schedule.memory.staged;
    for_each_box_within(product, schedule.tiling, room / size + 1, [&](const Box& box) {
        const Product block = product.block(box.rows, box.columns);
        // Threads must not write to one pair of cache lines.
        const Index bytes = round_up(block.m * block.n * size, 2 * cache_line);
        const Scratch buffer(wave * bytes);
        const Matrix sums = {buffer.data(), block.n * size, size, bytes};
        for (Index first = 0; first < slabs; first += wave) {
            const Index count = std::min(wave, slabs - first), apart = first == 0;
            compute(count, [&](Index index) {
                Product one = block.slab(block_at((first + index) * slab, slab, block.k));
                if (first + index == 0) return one;
                one.c = sums.at(0, 0, index);
                one.update.keep = false;
                return one;
            });
            Product sum = block;
            sum.update = {};
            if (count > apart)
                add_sums(schedule, threads, sum, sums.at(0, 0, apart), count - apart);
        }
    });
}

inline bool may_saturate(const Route& route) { return route.kernels->group == 32; }

// Seeks a true term for each entry that is false so far, and stops at the first. Returns whether
// all are true by then. If it `gives_up`, it ends at the first entry that stays false.
bool seek_true_terms(const Product& staged, bool gives_up);

// So few are quicker to follow one by one than their lines are to gather into bits.
Index entries_worth_seeking(const Product& staged);

// A dense product of bools is decided by its first few steps, so those come first and alone.
template <class Compute>
void until_saturated(const Schedule& schedule, int threads, const Product& staged,
                     const Compute& compute) {
    if (!may_saturate(*schedule.route) || staged.count > 1) return compute(staged);
    const Index word = schedule.tiling.kernels->group, long_line = 128 * word;
    const Index entries = staged.m * staged.n, few = entries_worth_seeking(staged);
    Index depth = 2 * word;
    if (entries <= few) return void(seek_true_terms(staged, false));
    if (entries <= depth && seek_true_terms(staged.slab(block_at(0, depth, staged.k)), true))
        return;
    for (Index p = 0; p < staged.k; p += depth, depth *= depth < long_line ? 8 : 2) {
        const Index open = p > 0 ? count_false(schedule, threads, staged, few + 1) : entries;
        if (open == 0) return;
        if (open <= few) return void(seek_true_terms(staged.slab({p, staged.k - p}), false));
        compute(staged.slab(block_at(p, depth, staged.k)));
    }
}

}  // namespace tuned
