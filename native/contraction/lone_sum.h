// The sum of two short vectors' products, which takes less time than looking up an analysis.
#pragma once
#include "tuned.h"

namespace tuned {

// False, with nothing done, for any other contraction.
bool compute_lone_sum(const tuned_contraction& whole);

}  // namespace tuned
