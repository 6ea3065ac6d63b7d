#include "kernels/family.h"

namespace tuned::TUNED_ISA {

constexpr Kernels int32 = Family<Arithmetic<uint32_t>>::make("int32", &int32_stacks, &int32_fast);
constexpr Kernels int64 = Family<Arithmetic<uint64_t>>::make("int64", &int64_stacks, &int64_fast);
constexpr Kernels bits = Family<Bits>::make("bits");
#ifdef TUNED_MULTIPLIES_PAIRS
constexpr Kernels pairs = Family<Pairs>::make("int16");
#endif

}  // namespace tuned::TUNED_ISA
