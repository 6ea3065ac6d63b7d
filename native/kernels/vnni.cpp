// Compiled apart, because a CPU may have the instruction set without its dot-product extension.
#include "kernels/family.h"

namespace tuned::TUNED_ISA {

constexpr Kernels vnni_pairs = Family<Pairs>::make();
constexpr Kernels vnni_quads = Family<Quads>::make();

}  // namespace tuned::TUNED_ISA
