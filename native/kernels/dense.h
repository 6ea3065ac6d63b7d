// Kernels for gapless stacks of matrices with sides of a few entries, whose rows would fill little
// of a vector. Each lane is one entry of a result, fed by shuffles that are known when compiling.
#pragma once
#include "kernels/arithmetic.h"
#include "kernels/row.h"

namespace tuned {
namespace {

// Fills lane l of a vector from place Places::of(l), among the Places::length that may be read.
template <class Math, class Places>
class Gather {
    using Vector = typename Math::Vector;
    using Lane = typename Math::Lane;
    static constexpr int lanes = lanes_of<Vector>;

    static constexpr int extreme(int sign) {
        int found = Places::of(0);
        for (int l = 1; l < lanes; ++l) found = sign * least(sign * found, sign * Places::of(l));
        return found;
    }
    static constexpr int lowest = extreme(1), highest = extreme(-1);
    // Whole vectors serve other steps too, but AVX2 takes three instructions to shuffle two.
    static constexpr bool straddles = vector_bytes == 32 && highest - lowest < lanes;
    static constexpr int first = straddles && lowest / lanes != highest / lanes
                                     ? least(lowest, Places::length - lanes)
                                     : lowest / lanes * lanes;

    // Takes its lanes from vector Source, and keeps those taken from earlier ones.
    template <int Source>
    struct Merge {
        static constexpr int lane(int l, int) {
            const int place = Places::of(l) - first;
            if (place / lanes == Source) return (Source > 0) * lanes + place % lanes;
            return Source == 1 && place < lanes ? place : l;
        }
    };

    template <int Source>
    static TUNED_INLINE Vector merge(const char* from) {
        const Vector x = load<Vector>(from + (first + Source * lanes) * sizeof(Lane));
        if constexpr (Source == 0)
            return sources == 1 ? shuffle<Merge<0>>(x, x) : x;
        else
            return shuffle<Merge<Source>>(merge<Source - 1>(from), x);
    }

   public:
    static constexpr int sources = (highest - first) / lanes + 1;

    static TUNED_INLINE Vector read(const char* from) { return merge<sources - 1>(from); }
};

// The result lies by rows, or in planes if N is 0.
template <class Math, int M, int N, int K, Lie A, Lie B>
class Dense {
    using Vector = typename Math::Vector;
    using Lane = typename Math::Lane;
    static constexpr int components = Math::components, lanes = lanes_of<Vector>;
    static constexpr int columns = N > 0 ? N : 1, entries = M * columns;
    // The fewest matrices whose results fill whole vectors.
    static constexpr int group = Math::lanes / least(Math::lanes, entries & -entries);
    static constexpr int vectors = group * entries / Math::lanes;
    static constexpr int a_bytes = group * M * K * Math::size,
                         b_bytes = group * K * columns * Math::size;

    template <int V, int P, int Part>
    struct InA {
        static constexpr int length = a_bytes / sizeof(Lane);
        static constexpr int of(int l) {
            const int entry = (V * lanes + l) / components, i = entry / columns % M;
            const int within = A == Lie::rows ? i * K + P : P * M + i;
            return (entry / entries * M * K + within) * components + Part;
        }
    };

    template <int V, int P>
    struct InB {
        static constexpr int length = b_bytes / sizeof(Lane);
        static constexpr int of(int l) {
            const int entry = (V * lanes + l) / components, j = entry % columns;
            const int within = B == Lie::rows ? P * columns + j : j * K + P;
            return (entry / entries * K * columns + within) * components + l % components;
        }
    };

    // Term T is step T % K of vector T / K.
    using Terms = std::make_integer_sequence<int, vectors * K>;
    template <int T, int Part = 0>
    using FromA = Gather<Math, InA<T / K, T % K, Part>>;
    template <int T>
    using FromB = Gather<Math, InB<T / K, T % K>>;

    template <int T>
    static TUNED_INLINE void add_term(const char* a, const char* b, const Vector* shared,
                                      Vector* results, Vector (&sums)[components]) {
        Vector factor;
        if constexpr (B == Lie::shared)
            factor = shared[T];
        else
            factor = FromB<T>::read(b);
        if constexpr (T % K == 0) {
            TUNED_UNROLL(part, components) sums[part] = Vector{};
        }
        sums[0] = Math::multiply_add(FromA<T>::read(a), factor, sums[0]);
        if constexpr (components == 2) {
            sums[1] = Math::multiply_add(FromA<T, 1>::read(a), factor, sums[1]);
            if constexpr (T % K == K - 1) sums[0] += Math::turn(sums[1]);
        }
        if constexpr (T % K == K - 1) results[T / K] = sums[0];
    }

    template <int... T>
    static TUNED_INLINE void into_rows(const StackRun run, std::integer_sequence<int, T...>) {
        Lane shared_lanes[vectors * K][lanes];
        Vector shared[vectors * K];
        if constexpr (B == Lie::shared) {
            for (int term = 0; term < vectors * K; ++term) {
                for (int l = 0; l < lanes; ++l)
                    shared_lanes[term][l] =
                        load<Lane>(run.b.at(term % K, (term / K * lanes + l) % N).data);
            }
            TUNED_UNROLL(term, vectors * K) shared[term] = load<Vector>(shared_lanes[term]);
        }
        const char *a = run.a.data, *b = run.b.data;
        char* c = run.c.data;
        for (Index left = run.count; left > 0; left -= group) {
            fetch_bytes<a_bytes>(a + run.a_ahead);
            if constexpr (B != Lie::shared) fetch_bytes<b_bytes>(b + run.b_ahead);
            fetch_bytes<vectors * vector_bytes>(c + run.c_ahead);
            // Storing last lets the compiler load each vector once.
            Vector sums[components], results[vectors];
            (add_term<T>(a, b, shared, results, sums), ...);
            TUNED_UNROLL(v, vectors) store(c + v * vector_bytes, results[v]);
            a += a_bytes;
            b += b_bytes;
            c += vectors * vector_bytes;
        }
    }

    template <int... T>
    static TUNED_INLINE void into_planes(const StackRun run, std::integer_sequence<int, T...>) {
        for (Index item = 0; item < run.count; item += group) {
            const char* a = run.a.data + item * K * Math::size;
            fetch_bytes<a_bytes>(a + run.a_ahead);
            const Vector steps[] = {FromA<T>::read(a)...};
            for (Index j = 0; j < run.n; ++j) {
                char* c = run.c.data + j * run.c.column + item * Math::size;
                Cache::fetch_to_l1(c + run.c_ahead);
                Vector sum = {};
                TUNED_UNROLL(p, K) {
                    sum = Math::multiply_add(steps[p], broadcast(load<Lane>(run.b.at(p, j).data)),
                                             sum);
                }
                store(c, sum);
            }
        }
    }

    template <int... T>
    static constexpr int shuffles(std::integer_sequence<int, T...>) {
        const int of_a = components * (FromA<T>::sources + ...);
        if constexpr (B == Lie::shared)
            return of_a;
        else
            return of_a + (FromB<T>::sources + ...);
    }

    static void multiply(const StackRun& run) {
        if constexpr (N > 0)
            into_rows(run, Terms{});
        else
            into_planes(run, Terms{});
    }

   public:
    static constexpr DenseKernel kernel() {
        return {M, N, K, A, B, N > 0 ? Lie::rows : Lie::planes, group, shuffles(Terms{}), multiply};
    }
};

// Dot products of operands that lie in planes need no shuffles.
template <class Math>
void multiply_planes(const StackRun& run) {
    using Vector = typename Math::Vector;
    for (Index at = 0; at < run.count * Math::size; at += vector_bytes) {
        const char *a = run.a.data + at, *b = run.b.data + at;
        Vector sum = {};
        for (Index p = 0; p < run.k; ++p, a += run.a.column, b += run.b.row) {
            Cache::fetch_to_l1(a + run.a_ahead);
            Cache::fetch_to_l1(b + run.b_ahead);
            sum = Math::multiply_add(load<Vector>(a), load<Vector>(b), sum);
        }
        store(run.c.data + at, sum);
    }
}

}  // namespace
}  // namespace tuned
