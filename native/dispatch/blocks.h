// Chooses the cache blocks of `packed` and `direct`, what to pack, and how to prefetch the next
// block.
#pragma once
#include "dispatch/schedule.h"

namespace tuned {

// Up to these, B is reused too little to keep, and a tile spends more on its result than its sums.
constexpr Index few_rows = 64, short_depth = 16;

// For a method that has its tile.
void choose_blocks(const Job& job, const Shape& shape, tuned_plan& plan, const tuned_host& on,
                   Method& method);

}  // namespace tuned
