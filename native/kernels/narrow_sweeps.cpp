// Sweeps that keep bools and small integers as narrow as they are. Their sums are exact in any
// order.
#include "kernels/isa/narrow.h"
#include "kernels/strided_sweeps.h"

namespace tuned {
namespace {

// Each takes vectors, or single numbers that are widened to unsigned.
template <class Unsigned>
struct Wrapping {
    using Lane = Unsigned;
    template <class Value>
    static TUNED_INLINE Value multiply(Value a, Value b) {
        return a * b;
    }
    template <class Value>
    static TUNED_INLINE Value add(Value x, Value y) {
        return x + y;
    }
};

struct Truths {
    using Lane = uint8_t;
    template <class Value>
    static TUNED_INLINE Value multiply(Value a, Value b) {
        return (Value)((a != 0) & (b != 0) & 1);
    }
    template <class Value>
    static TUNED_INLINE Value add(Value x, Value y) {
        return x | y;
    }
};

template <class Math>
struct LoneSum {
    using Lane = typename Math::Lane;
    unsigned sum = 0;

    TUNED_INLINE void add(const char* a, const char* b) {
        sum = Math::add(sum, Math::template multiply<unsigned>(load<Lane>(a), load<Lane>(b)));
    }
    TUNED_INLINE void absorb(const LoneSum& other) { sum = Math::add(sum, other.sum); }
    TUNED_INLINE void write(const SweepRun& run, char* c) const {
        store(c, Lane(run.keep ? Math::add(sum, unsigned{load<Lane>(c)}) : sum));
    }
};

// Sums the steps of the vector `at` so many bytes into the rows.
template <class Math, bool BStays, class Vector>
TUNED_INLINE Vector sum_steps(const SweepRun& run, Index at, Vector sums) {
    const char *a = run.a, *b = run.b;
    for (Index left = run.depth; left > 0; --left, a += run.a_step, b += run.b_step) {
        const Vector y = BStays ? load<typename Math::Lane>(b) - Vector{} : load<Vector>(b + at);
        sums = Math::add(sums, Math::multiply(load<Vector>(a + at), y));
    }
    return sums;
}

// There are no masks for such lanes, so ever narrower vectors cover a row, and then single lanes.
template <class Math, bool BStays, bool Joins, int Bytes = vector_bytes>
TUNED_INLINE void cover_row(const SweepRun& run, Index at, LoneSum<Math>& total) {
    using Lane = typename Math::Lane;
    const Index end = run.length * sizeof(Lane);
    if constexpr (Bytes >= 16) {
        using Vector = NarrowOf<Lane, Bytes>;
        Vector joined = {};
        const Index first = at;
        for (; at + Bytes <= end; at += Bytes) {
            if constexpr (Joins) {
                joined = sum_steps<Math, BStays>(run, at, joined);
            } else {
                const Vector old = run.keep ? load<Vector>(run.c + at) : Vector{};
                store(run.c + at, sum_steps<Math, BStays>(run, at, old));
            }
        }
        if (Joins && at > first) {
            Lane lanes[lanes_of<Vector>], sum = 0;
            store(lanes, joined);
            for (const Lane lane : lanes) sum = Lane(Math::add(unsigned{sum}, unsigned{lane}));
            total.absorb({sum});
        }
        cover_row<Math, BStays, Joins, Bytes / 2>(run, at, total);
    } else {
        for (; at < end; at += sizeof(Lane)) {
            LoneSum<Math> own;
            for (Index p = 0; p < run.depth; ++p)
                own.add(run.a + p * run.a_step + at, run.b + p * run.b_step + (BStays ? 0 : at));
            if (Joins)
                total.absorb(own);
            else
                own.write(run, run.c + at);
        }
    }
}

template <class Math, bool BStays, bool Joins>
TUNED_INLINE void sum_rows(SweepRun run) {
    do {
        LoneSum<Math> total;
        cover_row<Math, BStays, Joins>(run, 0, total);
        if (Joins) total.write(run, run.c);
    } while (has_next(run));
}

template <class Math, bool BStays, bool Joins>
void sweep(const SweepRun& run) {
    if (run.depth > 1) return sum_rows<Math, BStays, Joins>(run);
    SweepRun flat = run;
    flat.depth = 1;  // which the compiler now knows
    sum_rows<Math, BStays, Joins>(flat);
}

template <class Math>
constexpr SweepKernels sweeps_for = {{{sweep<Math, false, false>, sweep<Math, true, false>},
                                      {sweep<Math, false, true>, sweep<Math, true, true>}},
                                     strided_forms<LoneSum<Math>>,
                                     nullptr};

}  // namespace

namespace TUNED_ISA {
extern const NarrowSweeps narrow_sweeps;
constexpr NarrowSweeps narrow_sweeps = {sweeps_for<Truths>, sweeps_for<Wrapping<uint8_t>>,
                                        sweeps_for<Wrapping<uint16_t>>};
}  // namespace TUNED_ISA

}  // namespace tuned
