#include "kernels/family.h"

namespace tuned::TUNED_ISA {

constexpr Kernels int32 = Family<Arithmetic<uint32_t>>::make();
constexpr Kernels int64 = Family<Arithmetic<uint64_t>>::make();
constexpr Kernels bits = Family<Bits>::make();
#ifdef TUNED_MULTIPLIES_PAIRS
constexpr Kernels pairs = Family<Pairs>::make();
#endif

}  // namespace tuned::TUNED_ISA
