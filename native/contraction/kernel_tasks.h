// The two ways to compute a step on tensors as they lie. Each is null if it cannot.
#pragma once
#include "contraction/task.h"
#include "dispatch/summation.h"

namespace tuned {

// A longer sum needs slabs, which only boxes give a sweep.
constexpr double most_sweep_updates = 4 * updates_in_slab;

class KernelTask : public Task {
   public:
    double updates = 1;  // of each entry of the result, one after another; 0 if they need no limit
    Axes sides;          // of its matrices, if it has any
};

// A stack of matrix products, repeated for the summed axes that k does not span.
// If `is_whole`, it is one call of the engine, which may cast and use threads.
std::unique_ptr<KernelTask> as_products(const Pair& pair, const Setting& setting, bool is_whole);

// The kind of axis that a sweep's vectors run along. It is contiguous in each tensor that has it.
enum class Vectors { none, kept, summed };

std::unique_ptr<KernelTask> as_sweeps(const Pair& pair, const Setting& setting, Vectors vectors);

// With whichever vectors seem the quickest.
std::unique_ptr<KernelTask> as_sweeps(const Pair& pair, const Setting& setting);

}  // namespace tuned
