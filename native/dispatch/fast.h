// Decides when a product is worth the methods that do fewer multiplications.
#pragma once
#include <optional>

#include "algorithms/strassen.h"
#include "dispatch/schedule.h"

namespace tuned {

// Nothing, if the classical algorithms should run. Otherwise fills in the plan, and may transpose.
std::optional<FastMethod> choose_fast_method(Job& job, tuned_mode mode, tuned_plan& plan,
                                             const tuned_host& on);

// Returns false, with nothing written, if the entries turn out not to suit it.
bool multiply_fast(const FastMethod& method, const Product& product);

}  // namespace tuned
