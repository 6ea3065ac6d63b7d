// Chooses which way a product's vectors run, its register tile, and what to pack.
#include <cmath>

#include "algorithms/tiles.h"
#include "dispatch/fetching.h"

namespace tuned {
namespace {

struct TileChoice {
    double time = HUGE_VAL;
    Tiling tiling;
    Pack pack;
    Computing computing;
    bool transposes = false;
    bool gains_from_spreading = false;
};

// What a form is held to: by the plan, or by the algorithm.
struct Bounds {
    TileShape tile;
    int32_t pack;
};

constexpr Bounds no_bounds = {any_tile, TUNED_LEFT_OUT};

// Tries each packing that is allowed. `needed` is in all of them.
void try_packings(const Draft& draft, const Shape& shape, const Tiling& tiling, int32_t given,
                  int needed, TileChoice& best) {
    needed |= pack_a * !shape.reads_a(tiling.dots) | pack_b * !shape.reads_b(tiling.dots);
    // A copy lines up a dot kernel's vectors, but seldom helps a tile with contiguous rows of A.
    // A dot edge reads those where they lie.
    const bool may_pack_a =
        !shape.a_rows || tiling.dots || (!tiling.has_dot_edge && is_a_reread(draft.machine, shape));
    const int optional = may_pack_a ? pack_both : pack_b;
    for (int pack = pack_none; pack <= pack_both; ++pack) {
        if (is_given(given) ? pack != (given | needed)
                            : (pack & needed) != needed || (pack & ~(needed | optional)))
            continue;
        const Computing computing = time_to_compute(draft.machine, shape, tiling, Pack(pack));
        if (is_clearly_less(computing.total(), best.time))
            best = {computing.total(), tiling, Pack(pack), computing};
    }
}

// A tile with more rows than the others runs only if the plan asks for all of them, and packs A.
bool try_tall_tile(const Draft& draft, const Shape& shape, Bounds bounds, TileChoice& best) {
    const Kernels& kernels = shape.kernels();
    if (!is_given(bounds.pack) || !(bounds.pack & pack_a) || bounds.tile.mr == unbounded)
        return false;
    for (const TallKernel& tall : kernels.tall) {
        const TileShape tile = {tall.rows, tall.vectors * kernels.lanes};
        const bool is_meant = std::max(bounds.tile.nr / kernels.lanes, Index{1}) == tall.vectors ||
                              (bounds.tile.nr == unbounded && bounds.tile.mr == tall.rows);
        if (tall.rows == 0 || tile.mr > bounds.tile.mr || !is_meant) continue;
        Tiling tiling = tiling_of(kernels, false, tile, draft.order);
        tiling.tall = tall.multiply;
        try_packings(draft, shape, tiling, bounds.pack, pack_a, best);
        return true;
    }
    return false;
}

TileChoice best_by_rows(const Draft& draft, const Shape& shape, Bounds bounds, bool has_dot_edge) {
    const Kernels& kernels = shape.kernels();
    const Index n = has_dot_edge ? shape.n - shape.n % kernels.lanes : shape.n;
    TileChoice best;
    if (!has_dot_edge && try_tall_tile(draft, shape, bounds, best)) return best;
    TileShape most = bounds.tile;
    // A squarer tile follows a diagonal more closely.
    if (shape.is_triangular && most.nr == unbounded && n > most_tile_vectors * kernels.lanes)
        most.nr = (most_tile_vectors - 1) * kernels.lanes;
    // From memory, a tile that takes fewer lines of B in each step leaves more room for
    // prefetching.
    const bool streams_b = shape.b_rows && shape.m > most_tile_rows &&
                           shape.m <= draft.machine.few_rows &&
                           n > most_tile_vectors * most_tile_vectors * kernels.lanes &&
                           shape.bytes() > draft.machine.l3_room();
    // The widest tile, and the next, which has more rows.
    for (;;) {
        const TileShape tile = tile_for_rows(kernels, shape.m, n, most, shape.tile_unit());
        Tiling tiling = tiling_of(kernels, false, tile, draft.order);
        tiling.has_dot_edge = has_dot_edge;
        if (!streams_b || most.nr != unbounded || tile.nr < most_tile_vectors * kernels.lanes)
            try_packings(draft, shape, tiling, bounds.pack, pack_none, best);
        if (most.nr != unbounded || tile.nr == kernels.lanes) return best;
        most.nr = tile.nr - kernels.lanes;
    }
}

// Whether the last few columns are cheaper as dot products than as a vector that is mostly idle.
// They are summed in another order, so they must be columns of the caller's result: equal rows of
// its `a` are promised equal results.
bool suits_dot_edge(const Draft& draft, const Shape& shape, Bounds bounds) {
    const Kernels& kernels = shape.kernels();
    const Index edge = shape.n % kernels.lanes;
    const bool packs_a = is_given(bounds.pack) && (bounds.pack & pack_a);
    const bool runs_alone = shape.count == 1 || shape.bytes() > draft.machine.l1_room();
    if (edge == 0 || edge == shape.n || 2 * edge > kernels.lanes ||
        edge > kernels.dot_columns[dot_edge_rows - 1] || !shape.a_rows ||
        shape.converts_an_operand() || draft.order.is_fixed || draft.is_symmetric || packs_a ||
        !runs_alone || suits_streaming(draft, shape))
        return false;
    return is_clearly_less(best_by_rows(draft, shape, no_bounds, true).time,
                           best_by_rows(draft, shape, no_bounds, false).time);
}

TileChoice best_by_dots(const Draft& draft, const Shape& shape, Bounds bounds) {
    const Kernels& kernels = shape.kernels();
    const bool spreads = suits_spreading(draft.machine, shape);
    // A tile that spans the result reads A just once.
    for (Index rows = most_dot_rows;
         spreads && bounds.tile.mr == unbounded && rows >= least_spread_rows; --rows) {
        if (kernels.dot_columns[rows - 1] >= shape.n) bounds.tile.mr = rows;
    }
    // Four sums get two sets, which hide the latency that five alone would not.
    if (spreads && shape.n == 1) bounds.tile.mr = std::min<Index>(bounds.tile.mr, 4);
    const TileShape tile = tile_for_dots(kernels, shape.m, shape.n, bounds.tile, shape.tile_unit());
    const Tiling tiling = tiling_of(kernels, true, tile, draft.order);
    TileChoice best;
    if (spreads && !is_given(bounds.pack)) {
        for (const Pack pack : {pack_none, pack_b})
            try_packings(draft, shape, tiling, pack, pack_none, best);
    } else {
        try_packings(draft, shape, tiling, bounds.pack, pack_none, best);
    }
    // Later tiles must find the same rows in L1.
    const bool reads_once = tile.nr >= shape.n || (shape.n + tile.mr) * shape.k * kernels.size <=
                                                      draft.machine.host.l1_bytes;
    // Short rows take longer to sum than to read.
    const bool is_long = shape.k * kernels.size >= draft.machine.least_spread;
    best.gains_from_spreading = spreads && reads_once && is_long && !(best.pack & pack_a);
    if (best.gains_from_spreading && !draft.machine.is_near(shape.bytes() * shape.count))
        best.time -= best.computing.tiles * (1 - 1 / draft.machine.spread_gain);
    return best;
}

// Only the rows of A can be spread, so a few rows over a big B may be better as the transpose.
bool suits_transposed_dots(const Draft& draft) {
    const Shape transposed = draft.shape.transposed();
    if (draft.is_symmetric || !suits_spreading(draft.machine, transposed)) return false;
    if (transposed.n == 1) return true;
    const double spread = best_by_dots(draft, transposed, no_bounds).time,
                 plain = best_by_dots(draft, draft.shape, no_bounds).time;
    // The two often seem alike. Under few rows, spreading is then the faster if B turns out cold.
    return transposed.n <= draft.machine.streamed_rows ? !is_clearly_less(plain, spread)
                                                       : spread < plain;
}

TileChoice best_of_form(const Draft& draft, Form form, Bounds bounds) {
    const bool transposes = form == form_dots ? suits_transposed_dots(draft) : form == form_columns;
    const Shape shape = transposes ? draft.shape.transposed() : draft.shape;
    const bool is_upright = draft.schedule.transposes == transposes;
    TileChoice best = form == form_dots
                          ? best_by_dots(draft, shape, bounds)
                          : best_by_rows(draft, shape, bounds,
                                         is_upright && suits_dot_edge(draft, shape, bounds));
    best.transposes = transposes;
    return best;
}

// Lanes along k would change the order of summation, and a triangle has no transpose.
bool allows(const Draft& draft, int32_t form) {
    return form == form_rows || (form == form_dots ? !draft.order.is_fixed : !draft.is_symmetric);
}

TileChoice best_of_forms(const Draft& draft, Bounds bounds, Form& chosen) {
    TileChoice best;
    for (const Form form : {form_rows, form_columns, form_dots}) {
        if (!allows(draft, form)) continue;
        if (const TileChoice found = best_of_form(draft, form, bounds);
            is_clearly_less(found.time, best.time)) {
            best = found;
            chosen = form;
        }
    }
    return best;
}

}  // namespace

BestTiles best_tiles(const Draft& draft) {
    Form form;
    const TileChoice best = best_of_forms(draft, no_bounds, form);
    return {best.time, best.gains_from_spreading};
}

void choose_tiling(Draft& draft) {
    Schedule& schedule = draft.schedule;
    const tuned_plan& plan = draft.plan;
    Bounds bounds = {{given_or(plan.mr, unbounded), given_or(plan.nr, unbounded)}, plan.pack};
    TileChoice best;
    schedule.form = form_rows;
    if (schedule.algorithm == TUNED_ALGORITHM_PACKED) {
        best = best_by_rows(draft, draft.shape, {bounds.tile, pack_both}, false);
    } else if (schedule.algorithm != TUNED_ALGORITHM_DIRECT) {
        // A cube's tiles are chosen for the cube.
        const bool has_cubes = schedule.algorithm != TUNED_ALGORITHM_STANDARD;
        const Index side = has_cubes ? schedule.classic.leaf : unbounded;
        const Kernels& kernels = draft.shape.kernels();
        const TileShape tile = tile_for_rows(kernels, std::min(draft.shape.m, side),
                                             std::min(draft.shape.n, side), any_tile);
        try_packings(draft, draft.shape, tiling_of(kernels, false, tile, draft.order), pack_none,
                     pack_none, best);
    } else if (is_given(plan.form) && allows(draft, plan.form)) {
        best = best_of_form(draft, schedule.form = Form(plan.form), bounds);
    } else {
        best = best_of_forms(draft, bounds, schedule.form);
    }
    if (best.transposes) {
        schedule.transposes ^= true;
        draft.shape = draft.shape.transposed();
    }
    schedule.tiling = best.tiling;
    // A third each for A, B and C. Packed panels of A are taken one at a time.
    schedule.tiling.group_bytes =
        best.pack & pack_a
            ? 0
            : Index(draft.machine.l1_room() / 3 *
                    (draft.shape.k <= draft.machine.streams ? draft.machine.shallow_blocks : 1));
    schedule.blocking.pack_a = best.pack & pack_a;
    schedule.blocking.pack_b = best.pack & pack_b;
    draft.computing = best.computing;
}

}  // namespace tuned
