// Sweeps that keep bools and small integers as narrow as they are, in loops that the compiler
// vectorises. Their sums are exact in any order.
#include "kernels/simd.h"
#include "kernels/sweep_contract.h"

namespace tuned {
namespace {

template <class Unsigned>
struct Wrapping {
    using Lane = Unsigned;
    static TUNED_INLINE Lane multiply_add(Lane a, Lane b, Lane sum) {
        return Lane(sum + unsigned{a} * b);
    }
};

struct Truths {
    using Lane = uint8_t;
    static TUNED_INLINE Lane multiply_add(Lane a, Lane b, Lane sum) {
        return sum | ((a != 0) & (b != 0));
    }
};

template <class Math, bool BStays, bool IsStrided>
class Rows {
    using Lane = typename Math::Lane;

   public:
    template <bool Joins>
    static void sweep(const SweepRun& given) {
        for (SweepRun run = given; run.count > 0; --run.count) {
            Lane sum = Joins && run.keep ? load<Lane>(run.c) : 0;
            for (Index p = 0; p < run.depth; ++p) {
                const char *a = run.a + p * run.a_step, *b = run.b + p * run.b_step;
                if constexpr (Joins) {
                    for (Index j = 0; j < run.length; ++j) sum = add_term(run, a, b, j, sum);
                } else if (run.keep || p > 0) {
                    add_row<true>(run, a, b, run.c);
                } else {
                    add_row<false>(run, a, b, run.c);
                }
            }
            if (Joins) store(run.c, sum);
            run.a += run.a_next;
            run.b += run.b_next;
            run.c += run.c_next;
        }
    }

   private:
    static TUNED_INLINE Index at(Index j, Index stride) {
        return j * (IsStrided ? stride : Index{sizeof(Lane)});
    }

    static TUNED_INLINE Lane add_term(const SweepRun& run, const char* a, const char* b, Index j,
                                      Lane sum) {
        return Math::multiply_add(load<Lane>(a + at(j, run.a_along)),
                                  load<Lane>(b + (BStays ? 0 : at(j, run.b_along))), sum);
    }

    template <bool Keeps>
    static TUNED_INLINE void add_row(const SweepRun& run, const char* __restrict a,
                                     const char* __restrict b, char* __restrict c) {
        for (Index j = 0; j < run.length; ++j) {
            char* const to = c + at(j, run.c_along);
            store(to, add_term(run, a, b, j, Keeps ? load<Lane>(to) : Lane{}));
        }
    }
};

template <class Moving, class Staying>
constexpr SweepForms forms_of = {{Moving::template sweep<false>, Staying::template sweep<false>},
                                 {Moving::template sweep<true>, Staying::template sweep<true>}};

template <class Math>
constexpr SweepKernels sweeps_for = {forms_of<Rows<Math, false, false>, Rows<Math, true, false>>,
                                     forms_of<Rows<Math, false, true>, Rows<Math, false, true>>,
                                     nullptr};

}  // namespace

namespace TUNED_ISA {
extern const NarrowSweeps narrow_sweeps;
constexpr NarrowSweeps narrow_sweeps = {sweeps_for<Truths>, sweeps_for<Wrapping<uint8_t>>,
                                        sweeps_for<Wrapping<uint16_t>>};
}  // namespace TUNED_ISA

}  // namespace tuned
