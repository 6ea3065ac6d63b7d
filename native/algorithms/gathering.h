// Runs stacks of small matrices through the kernels that gather them in registers.
#pragma once
#include "algorithms/schedule.h"
#include "algorithms/stack.h"
#include "kernels/stack_contract.h"

namespace tuned {

constexpr Index most_panels = 16;  // that the columns are cut into

// The narrowest kernels for this many columns, which the widest must be able to take.
inline const HeldKernels& held_for(const StackKernels& kernels, Index columns) {
    const HeldKernels* held = kernels.held;
    while (held->columns < columns) ++held;
    return *held;
}

// Takes these matrices of the stack.
void multiply_gathered(const Schedule& schedule, const Stack& stack, Span items,
                       const Product& first);

}  // namespace tuned
