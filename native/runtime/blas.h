// Living in one process with NumPy's BLAS.
#pragma once
#include <cstdint>

namespace tuned {

// The live limit of the BLAS that tuned_follow_blas found, or INT32_MAX.
int32_t blas_thread_limit();

}  // namespace tuned
