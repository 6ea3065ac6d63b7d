// Runs stacks of very small matrices through the kernel that gathers their entries into lanes.
#pragma once
#include "algorithms/stack.h"

namespace tuned {

// Works out the permutations for this stack. False if it does not fit, or tiles would be as fast.
bool plan_gathering(const Kernels& kernels, const Stack& stack, const Product& product,
                    Gathering& how);

// Computes the run's whole groups of matrices, and returns the few that are left.
Product multiply_groups(const Kernels& kernels, const Gathering& how, Product run);

}  // namespace tuned
