// Searches for the quickest method and boxes for a step.
#pragma once
#include "contraction/headroom.h"

namespace tuned {

// Null unless it finds a way that takes less than `time_to_beat`. The summed axes come last.
TaskPointer search_boxes(const Pair& pair, const Setting& setting, Headroom& headroom,
                         double time_to_beat);

}  // namespace tuned
