// A thread's rounding mode, handling of denormals and floating-point flags.
#pragma once
#include <cfenv>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tuned {

// Which of these FE_* flags are raised.
inline int raised_flags(int flags) {
#if defined(__x86_64__)
    return static_cast<int>(_mm_getcsr()) & flags;  // fetestexcept would also wait for the x87 unit
#else
    return std::fetestexcept(flags);
#endif
}

inline void raise_flags(int flags) {
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | static_cast<unsigned>(flags));  // feraiseexcept may use the x87 unit
#else
    std::feraiseexcept(flags);
#endif
}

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
