// Chooses the kernels that compute a dtype.
#pragma once
#include "algorithms/stack.h"
#include "tuned.h"

namespace tuned {

const Routes& routes_of(tuned_isa isa);

// The route that takes any entries, and converts none if the dtype has kernels of its own.
const Route& plain_route(tuned_dtype dtype, tuned_mode mode, tuned_isa isa);

// The fastest route that is exact whatever the entries.
const Route& route_for_shape(tuned_dtype dtype, tuned_mode mode, const tuned_host& on,
                             const Product& product);

// A faster route that these entries' widths prove exact, or null. It scans both operands.
const Route* narrower_route(tuned_dtype dtype, const Stack& stack, const Product& product);

}  // namespace tuned
