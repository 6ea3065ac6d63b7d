// What the processor says of itself. Kernels are chosen by feature bits, never by model.
#pragma once
#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include "tuned.h"

namespace tuned {

// The instruction sets of the CPU family that this build is for, widest first.
#if defined(__x86_64__)
constexpr tuned_isa family_isas[] = {TUNED_ISA_AVX512, TUNED_ISA_AVX2, TUNED_ISA_BASELINE};
#elif defined(__aarch64__)
constexpr tuned_isa family_isas[] = {TUNED_ISA_NEON, TUNED_ISA_BASELINE};
#else
constexpr tuned_isa family_isas[] = {TUNED_ISA_BASELINE};
#endif

const char* isa_name(tuned_isa isa);

struct Cpu {
    struct Support {
        bool executes = false;
        bool dot_products = false;
    };
    Support isas[TUNED_ISA_AVX512 + 1] = {{true, false}};  // by tuned_isa

    std::string name;  // for people
    bool separate_adders = false;
    std::string model;  // the same on every core
};

Cpu this_cpu();

// Gives eax, ebx, ecx and edx for a leaf and subleaf, or zeros for a leaf that the CPU lacks.
using Cpuid = std::function<std::array<uint32_t, 4>(uint32_t leaf, uint32_t subleaf)>;

// `saved_registers` is XCR0: the register files that the operating system preserves.
Cpu decode_x86(const Cpuid& cpuid, uint64_t saved_registers);

// Tells the core that this thread is only waiting.
inline void relax_core() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
}

}  // namespace tuned
