// The sweeps that take one element at a time. `One` is a sum that starts at zero, and can
// add(a, b) a product, absorb(other) and write(run, c) itself.
#pragma once
#include "kernels/simd.h"
#include "kernels/sweep_contract.h"

namespace tuned {
namespace {

template <int Vectors>
TUNED_INLINE void fetch(const char* from, Index ahead) {
    if (ahead == 0) return;
    TUNED_UNROLL(line, (Vectors * vector_bytes + cache_line - 1) / cache_line) {
        Cache::fetch_to_l1(from + ahead + line * cache_line);
    }
}

TUNED_INLINE bool has_next(SweepRun& run) {
    run.a += run.a_next;
    run.b += run.b_next;
    run.c += run.c_next;
    return --run.count > 0;
}

template <int Count>
TUNED_INLINE void fetch_each(const char* from, Index along, Index ahead) {
    if (ahead == 0) return;
    Cache::fetch_to_l1(from + ahead);
    if (uint64_t(along) <= cache_line / Count) return;
    TUNED_UNROLL(i, Count - 1) Cache::fetch_to_l1(from + ahead + (i + 1) * along);
}

// One step of several neighbours along the index, so that no multiply-add waits for the last.
template <class One, bool BStays, int Count>
TUNED_INLINE void add_strided(const SweepRun& run, const char* a, const char* b, One* sums) {
    const Index b_along = BStays ? 0 : run.b_along;
    fetch_each<Count>(a, run.a_along, run.a_ahead);
    if (!BStays) fetch_each<Count>(b, b_along, run.b_ahead);
    TUNED_UNROLL(i, Count) sums[i].add(a + i * run.a_along, b + i * b_along);
}

// Takes as many groups of `Count` as are `left` of the row, and moves past them.
template <class One, bool BStays, int Count>
TUNED_INLINE void sum_strided(const SweepRun& run, Index& left, const char*& a, const char*& b,
                              char*& c) {
    for (; left >= Count; left -= Count) {
        One sums[Count];
        Index p = 0;
        do add_strided<One, BStays, Count>(run, a + p * run.a_step, b + p * run.b_step, sums);
        while (++p < run.depth);
        fetch<1>(c, run.c_ahead);
        TUNED_UNROLL(i, Count) sums[i].write(run, c + i * run.c_along);
        a += Count * run.a_along;
        b += BStays ? 0 : Count * run.b_along;
        c += Count * run.c_along;
    }
}

template <class One, bool BStays>
TUNED_INLINE void sum_strided_rows(SweepRun run) {
    do {
        const char *a = run.a, *b = run.b;
        char* c = run.c;
        Index left = run.length;
        sum_strided<One, BStays, sweep_vectors>(run, left, a, b, c);
        sum_strided<One, BStays, 1>(run, left, a, b, c);
    } while (has_next(run));
}

template <class One, bool BStays>
void sweep_strided_apart(const SweepRun& run) {
    if (run.depth > 1 || run.keep) return sum_strided_rows<One, BStays>(run);
    SweepRun flat = run;
    flat.depth = 1;  // which the compiler now knows
    flat.keep = false;
    sum_strided_rows<One, BStays>(flat);
}

template <class One, bool BStays>
void sweep_strided_joined(const SweepRun& given) {
    SweepRun run = given;
    do {
        One sums[sweep_vectors];
        for (Index p = 0; p < run.depth; ++p) {
            const char *a = run.a + p * run.a_step, *b = run.b + p * run.b_step;
            const auto add = [&](auto count, auto* to) TUNED_INLINE_LAMBDA {
                add_strided<One, BStays, count()>(run, a, b, to);
                a += count() * run.a_along;
                b += BStays ? 0 : count() * run.b_along;
            };
            for (Index left = run.length / sweep_vectors; left > 0; --left)
                add(std::integral_constant<int, sweep_vectors>(), sums);
            TUNED_UNROLL(i, sweep_vectors - 1) {
                if (i < run.length % sweep_vectors) add(std::integral_constant<int, 1>(), sums + i);
            }
        }
        TUNED_UNROLL(i, sweep_vectors - 1) sums[0].absorb(sums[i + 1]);
        sums[0].write(run, run.c);
    } while (has_next(run));
}

template <class One>
constexpr SweepForms strided_forms = {
    {sweep_strided_apart<One, false>, sweep_strided_apart<One, true>},
    {sweep_strided_joined<One, false>, sweep_strided_joined<One, true>}};

}  // namespace
}  // namespace tuned
