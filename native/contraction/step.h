// Plans one step: whole, as sweeps or as one strided product, or else in boxes.
#pragma once
#include "contraction/task.h"

namespace tuned {

// The summed axes are in the order that reproducible mode sums them.
TaskPointer plan_step(const Pair& pair, const Setting& setting);

}  // namespace tuned
