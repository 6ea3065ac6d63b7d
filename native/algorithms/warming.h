// Brings in what no lookahead has fetched of operands that were found cold.
#pragma once
#include "algorithms/schedule.h"

namespace tuned {

// Reads the box's first block, or with no lookahead all of it, in the order of its addresses. A
// tile's own order is several times slower from memory.
void warm_up(const Schedule& schedule, const Product& box);

}  // namespace tuned
