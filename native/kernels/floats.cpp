#include "kernels/family.h"

namespace tuned::TUNED_ISA {

constexpr Kernels float32 = Family<Arithmetic<float>>::make();
constexpr Kernels float64 = Family<Arithmetic<double>>::make();
constexpr Kernels complex64 = Family<Arithmetic<float, 2>>::make();
constexpr Kernels complex128 = Family<Arithmetic<double, 2>>::make();

}  // namespace tuned::TUNED_ISA
