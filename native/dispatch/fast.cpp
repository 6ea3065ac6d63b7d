// Decides when a product is worth the methods that do fewer multiplications, and schedules them.
#include <cmath>

#include "dispatch/choices.h"
#include "kernels/fast_contract.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

// In eighths of a tile's work. Integers multiply more slowly than they add on every CPU.
Index paired_by_default(const Kernels& kernels, const Machine& machine) {
    return !kernels.rounds ? 8 : machine.host.separate_adders ? Index(machine.paired) : 0;
}

// The least size of every dimension at which pairing alone repays its passes over the operands.
double least_paired(const Draft& draft) {
    const Machine& machine = draft.machine;
    const Kernels& kernels = draft.shape.kernels();
    if (kernels.rounds)
        return std::max(machine.paired_from, draft.thread_limit > 1 ? machine.copies_from : 0);
    return kernels.size == 4 ? machine.paired_int32_from : machine.paired_int64_from;
}

const PairedKernel& tile_for(const FastKernels& fast, Index eighths) {
    const PairedKernel* tile = fast.tiles + fast.tile_count - 1;
    while (8 * tile->paired_rows * 2 * tile->pairs > eighths * tile->rows * tile->turn()) --tile;
    return *tile;
}

// For one of the recursion's smallest products. Both operands are packed, as they are sums.
void choose_blocks(Draft& draft) {
    const Machine& machine = draft.machine;
    const Shape& shape = draft.shape;
    Schedule& schedule = draft.schedule;
    const Kernels& kernels = shape.kernels();
    const PairedKernel& tile = *schedule.fast.tile;
    schedule.tiling =
        tiling_of(kernels, false, {tile.rows, tile.vectors * kernels.lanes}, {unbounded / 8, true});
    schedule.tiling.prefetch.b = int32_t(machine.prefetch_paired);
    // Each block of k updates several blocks of the result, so they are deeper than usual.
    const Index deep = Index(std::sqrt(machine.fast_depth * machine.l2_room() / kernels.size));
    const Index kc = std::clamp<Index>(given_or(draft.plan.kc, deep), 2, 2048) & ~Index{1};
    const Index line_bytes = padded_stride((kc + 1) * kernels.size);
    const Index most_lines = std::min<Index>(schedule.memory.shelf, scratch_limit / 3) / line_bytes;
    const Index nr = schedule.tiling.nr, panel_bytes = even_block(shape.k, kc) * nr * kernels.size;
    const Index panels = std::lround(machine.l2_room() / panel_bytes);
    const Index nc = given_or(draft.plan.nc, std::max<Index>(panels, 1) * nr);
    schedule.blocking = {Kept::b,
                         true,
                         true,
                         false,
                         std::max(most_lines, schedule.tiling.mr),
                         kc,
                         std::max(schedule.tiling.nr, std::min(nc, most_lines)),
                         unbounded,
                         2};
    schedule.tiling.chain = kc;
    schedule.fast.run = Index(machine.long_stream);
    draft.computing = time_to_compute(machine, shape, schedule.tiling, pack_both);
}

}  // namespace

bool choose_fast_path(Draft& draft, tuned_mode mode) {
    const tuned_plan& plan = draft.plan;
    const Machine& machine = draft.machine;
    Schedule& schedule = draft.schedule;
    Shape& shape = draft.shape;
    const Kernels& kernels = shape.kernels();
    if (!kernels.fast || shape.route->convert || shape.route->store || shape.a->is_woven ||
        shape.b->is_woven || shape.c->is_woven || draft.is_symmetric ||
        (kernels.rounds && mode != TUNED_MODE_FAST) || !is_blocked(schedule.algorithm))
        return false;
    if (!(shape.a_rows || shape.a_columns) || !(shape.b_rows || shape.b_columns) || !shape.c_rows)
        return false;

    const Index side = std::min({shape.m, shape.n, shape.k});
    Fast& fast = schedule.fast;
    fast.cutoff = given_or(plan.strassen_cutoff, Index(machine.strassen_cutoff));
    const Index most_levels = given_or(plan.strassen_depth, Index(machine.strassen_depth));
    for (fast.levels = 0; fast.levels < most_levels && side >> (fast.levels + 1) >= fast.cutoff;)
        ++fast.levels;
    fast.paired = given_or(plan.paired, paired_by_default(kernels, machine));
    fast.tile = &tile_for(*kernels.fast, fast.paired);
    if (fast.levels == 0 && (fast.tile->paired_rows == 0 || side < least_paired(draft)))
        return false;
    fast.may_scale = fast.levels > 0 || side >= machine.copies_from;

    schedule.path = TUNED_PATH_FAST;
    // The shelves and any copy of the result are together no larger than the three matrices.
    const double bytes = double(shape.m + shape.n) * shape.k * kernels.size +
                         (shape.c->converts ? 0 : shape.sums_bytes());
    for (Index* size : {&shape.m, &shape.n, &shape.k}) *size = divide_up(*size, 1 << fast.levels);
    shape.count *= fast.products();
    choose_blocks(draft);
    choose_grid(draft);
    Index& shelf = schedule.memory.shelf;
    shelf = Index(std::min<double>(shelf, bytes / (schedule.grid.teams * fast.siblings())));
    return true;
}

}  // namespace tuned
