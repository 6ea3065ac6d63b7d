#include "dispatch/casting.h"

#include <utility>

#include "dispatch/decide.h"
#include "dispatch/fetching.h"

namespace tuned {
namespace {

// No thread waits for a shared copy, as there is none.
void break_up_teams(Grid& grid) {
    grid.teams *= std::exchange(grid.team_size, 1);
    grid.boxes.rows *= std::exchange(grid.part_rows, 1);
    grid.boxes.columns *= std::exchange(grid.part_columns, 1);
}

}  // namespace

void choose_casting(const tuned_call& call, const Machine& machine, Schedule& schedule) {
    const bool is_real = call.dtype == TUNED_FLOAT32 || call.dtype == TUNED_FLOAT64;
    if (!is_real || is_reproducible(call) || schedule.path != TUNED_PATH_BLOCKED ||
        schedule.algorithm != TUNED_ALGORITHM_DIRECT)
        return;
    const Conversion& matrix = schedule.b();
    if (!matrix.is_cast || matrix.stored.is_swapped || matrix.has_pairs) return;
    Work work(call);
    turn(work, schedule);
    const Product& product = work.product;
    const Matrix& b = product.b;
    if (product.m > 1) return;

    const CastingKernels& kernels =
        matrix.casts().casting[matrix.stored.dtype][call.dtype == TUNED_FLOAT64];
    const Index lanes = schedule.route->kernels->lanes, size = matrix.size;
    const Index n = product.n, k = product.k, lead = schedule.memory.stream_ahead;
    const Index streams = schedule.memory.streams;
    const Index strip =
        round_up(Index(machine.l1_room()) / 2 / schedule.route->size + 1, cache_line);
    // Short lines are fetched a tile's worth ahead, and long ones further along themselves.
    const auto ahead = [&](Index length, Index lines, Index stride) {
        return length * size <= lead * streams ? lines * stride : lead / streams;
    };
    Index chain = chain_of(call);
    CastingWay way = {};
    if (schedule.tiling.dots) {
        if (b.row != size || k < lanes || n < lanes / 2) return;
        const Index lines = std::max<Index>(most_dot_columns, lead / (k * size));
        const bool spreads = suits_spreading_by_vector(machine, double(k) * size, b.column);
        way = {kernels.by_dots, b.column,
               spreads ? Index(machine.row_ahead) : ahead(k, lines, b.column), strip, spreads};
        chain *= lanes;
    } else if (b.column == size && n >= lanes && !schedule.blocking.pack_b) {
        chain = std::min(chain, std::max(streams, lead * streams / (n * size)));
        way = {kernels.by_rows, b.row, ahead(std::min(n, strip), chain, b.row), strip, false};
    } else if (b.row == size && b.column == k * size && k <= most_channels && n >= lanes) {
        way = {kernels.by_pixels[k], b.column, lead, streams * strip, false};
    }
    if (!way.kernel) return;
    schedule.conversions.casting = way;
    schedule.tiling.chain = chain;
    schedule.slab = std::min(schedule.slab, updates_in_slab * chain);
    schedule.if_cached.slowest_load = 0;
    break_up_teams(schedule.grid);
}

}  // namespace tuned
