// Makes the fast methods safe for floating point. They add entries that the classical product never
// brings together, so a small one would drown beside a large one.
#pragma once
#include "algorithms/strassen.h"

namespace tuned {

// Scales rows of a and columns of b to one magnitude, and multiplies, in chains short enough to
// keep the error bound. Returns false, with nothing written, if the entries would still lose
// accuracy, are not finite, come near the ends of the range, or need a scaling of lines that
// the schedule does not allow.
bool multiply_balanced(const Schedule& schedule, const Product& product);

// Whether multiply_balanced() would return true. Writes nothing.
bool suits_balancing(const Schedule& schedule, const Product& product);

}  // namespace tuned
