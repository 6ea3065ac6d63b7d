// The ways to compute a step's boxes: with which kernels, and which tensors to stage for them.
#pragma once
#include "contraction/task.h"

namespace tuned {

enum class Stage {
    none,     // the kernels take the tensor where it lies
    natural,  // the side whose elements are the nearest in the tensor is contiguous
    turned    // the other is
};

struct Method {
    std::array<Stage, 3> stages;  // by role
    bool sweeps = false;
    int vector_axis = -1;  // sweeps with none take one element at a time
};

// Whether sweeps can take all three tensors in their own dtypes.
bool sweeps_need_no_cast(const Pair& pair, const Setting& setting);

// Whether the step has a matrix product's two sides, so that tiles would reuse both operands.
bool has_two_sides(const Pair& pair);

// The likeliest come first. The one that stages everything can compute any box.
std::vector<Method> methods_for(const Pair& pair, const Setting& setting);

}  // namespace tuned
