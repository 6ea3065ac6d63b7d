// The thin layer for any CPU: see simd.h.
#pragma once
#include "kernels/isa/lane_by_lane.h"

namespace tuned {
namespace {

constexpr int vector_bytes = 16;

#ifdef TUNED_ROUND_ONCE

// Reproducible mode needs a true fused multiply-add, even if the C library has to emulate it.
// A call keeps few registers, so the tiles are small.
constexpr int register_count = 8;

template <class Vector>
TUNED_INLINE Vector fused(Vector a, Vector b, Vector sum) {
    for (unsigned lane = 0; lane < sizeof sum / sizeof sum[0]; ++lane) {
        if constexpr (sizeof sum[0] == 4)
            sum[lane] = __builtin_fmaf(a[lane], b[lane], sum[lane]);
        else
            sum[lane] = __builtin_fma(a[lane], b[lane], sum[lane]);
    }
    return sum;
}

#else

constexpr int register_count = 12;  // of SSE2's 16, the others hold unfused products

template <class Vector>
TUNED_INLINE Vector fused(Vector a, Vector b, Vector sum) {
    return a * b + sum;
}

#endif

}  // namespace
}  // namespace tuned
