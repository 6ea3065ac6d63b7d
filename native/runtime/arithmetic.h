// A thread's rounding mode, handling of denormals and floating-point flags.
#pragma once
#include <cfenv>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tuned {

// Takes the state of the thread that constructs it.
class ArithmeticState {
   public:
#if defined(__x86_64__)
    // fegetenv and fesetenv would also copy the x87 unit, which is slow and which we do not use.
    ArithmeticState() : state_(_mm_getcsr()) {}
    void apply() const { _mm_setcsr(state_); }

   private:
    unsigned state_;
#else
    ArithmeticState() { std::fegetenv(&state_); }
    void apply() const { std::fesetenv(&state_); }

   private:
    std::fenv_t state_;
#endif
};

}  // namespace tuned
