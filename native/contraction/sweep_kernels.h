// Finds the sweep kernels for a dtype.
#pragma once
#include "contraction/task.h"
#include "dispatch/routes.h"
#include "kernels/sweep_contract.h"

namespace tuned {

// The most products that one lane sums before it updates the result.
constexpr Index sweep_chain = 32;

// In the instruction set of `route`. There are none for float16.
inline const SweepKernels& sweep_kernels(const Route& route, tuned_dtype dtype) {
    const Sweeps& all = *route.sweeps;
    if (dtype == TUNED_BOOL) return all.narrow->bools;
    if (size_of(dtype) < 4) return size_of(dtype) == 1 ? all.narrow->int8 : all.narrow->int16;
    if (is_integer(dtype)) return size_of(dtype) == 4 ? all.int32 : all.int64;
    if (is_complex(dtype)) return dtype == TUNED_COMPLEX64 ? all.complex64 : all.complex128;
    return dtype == TUNED_FLOAT32 ? all.float32 : all.float64;
}

}  // namespace tuned
