// The stages of a decision, in their order. Each takes what the plan gives, and otherwise what the
// cost model finds cheapest. None asks whether an earlier stage's value was given or derived, so a
// plan that gives all the derived values leads to the same schedule.
#pragma once
#include "dispatch/cost.h"
#include "dispatch/problem.h"

namespace tuned {

// What the stages share.
struct Draft {
    const tuned_plan& plan;
    const Machine& machine;
    Order order;
    bool is_symmetric;
    int thread_limit;
    Shape shape;          // as it lies after the stages so far
    Computing computing;  // once the tile is chosen
    Schedule& schedule;
};

// The cheapest way to take the product through the tiles, whatever the plan says.
struct BestTiles {
    double time;
    bool gains_from_spreading;
};
BestTiles best_tiles(const Draft& draft);

// A stack of small matrices, or a long list of rows, may go to kernels of its own.
void choose_gathering(Draft& draft, const Work& work);

// The form, the tile and what to pack. The form may transpose the product.
void choose_tiling(Draft& draft);

// The sizes that follow from the caches alone.
Memory memory_for(const Draft& draft);

// The cache blocks and prefetching of `packed` and `direct`.
void choose_blocking(Draft& draft);

// The threads and their boxes. May shorten the slabs, if threads are to share them.
void choose_grid(Draft& draft);

// All the stages of a product that is worth fewer multiplications. False for any other.
bool choose_fast_path(Draft& draft, tuned_mode mode);

}  // namespace tuned
