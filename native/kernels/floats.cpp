#include "kernels/family.h"

namespace tuned::TUNED_ISA {

#ifdef TUNED_ROUND_ONCE  // its emulated multiply-adds take all the time, so the tiles serve stacks
#define TUNED_STACKS(type) nullptr
#define TUNED_FAST(type) nullptr
#else
#define TUNED_STACKS(type) &type##_stacks
#define TUNED_FAST(type) &type##_fast
#endif

constexpr Kernels float32 =
    Family<Arithmetic<float>>::make("float32", TUNED_STACKS(float32), TUNED_FAST(float32));
constexpr Kernels float64 =
    Family<Arithmetic<double>>::make("float64", TUNED_STACKS(float64), TUNED_FAST(float64));
constexpr Kernels complex64 =
    Family<Arithmetic<float, 2>>::make("complex64", TUNED_STACKS(complex64));
constexpr Kernels complex128 =
    Family<Arithmetic<double, 2>>::make("complex128", TUNED_STACKS(complex128));

}  // namespace tuned::TUNED_ISA
