// The thin layer for NEON on 64-bit Arm: see simd.h.
#pragma once
#include <arm_neon.h>

#include "kernels/isa/lane_by_lane.h"

namespace tuned {
namespace {

constexpr int vector_bytes = 16, register_count = 32;

TUNED_INLINE float32x4_t fused(float32x4_t a, float32x4_t b, float32x4_t sum) {
    return vfmaq_f32(sum, a, b);
}
TUNED_INLINE float64x2_t fused(float64x2_t a, float64x2_t b, float64x2_t sum) {
    return vfmaq_f64(sum, a, b);
}

}  // namespace
}  // namespace tuned
