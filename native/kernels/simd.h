// Vectors of the instruction set that this file is being compiled for.
//
// The layer that TUNED_ISA_HEADER names gives vector_bytes, register_count, fused(a, b, sum) and
// FirstLanes<Vector>, whose load() zeroes the other lanes, whose store() leaves them alone, and
// whose quieten() makes them quiet NaNs. If masks_are_free, it also has a fused() that skips them.
// Everything here has internal linkage, so that instruction sets cannot mix at link time.
#pragma once
#include <type_traits>
#include <utility>

#include "kernels/kernels.h"
#include "kernels/lookahead.h"

// Tiles stay in registers only if every loop over them is unrolled.
#define TUNED_UNROLL(index, count) \
    _Pragma("GCC unroll 32") for (int index = 0; index < (count); ++index)

#define TUNED_INLINE_LAMBDA __attribute__((always_inline))

#include TUNED_ISA_HEADER

namespace tuned {
namespace {

template <class Lane>
struct VectorType {
    typedef Lane type __attribute__((vector_size(vector_bytes)));
};
template <class Lane>
using VectorOf = typename VectorType<Lane>::type;

template <class Vector>
constexpr int lanes_of = sizeof(Vector) / sizeof(Vector{}[0]);

template <class Value>
TUNED_INLINE Value load(const void* from) {
    Value value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

template <class Value>
TUNED_INLINE void store(void* to, Value value) {
    __builtin_memcpy(to, &value, sizeof value);
}

template <class Lane>
TUNED_INLINE VectorOf<Lane> broadcast(Lane value) {
    return value - VectorOf<Lane>{};  // unlike adding zero, this keeps -0 and compiles to nothing
}

template <class Value>
TUNED_INLINE constexpr Value least(Value x, Value y) {
    return x < y ? x : y;
}

// Lane l of the result is lane Pick::lane(l, lanes) of x and y laid end to end.
template <class Pick, class Vector, int... Lanes>
TUNED_INLINE Vector shuffle(Vector x, Vector y, std::integer_sequence<int, Lanes...>) {
#ifdef __clang__
    return __builtin_shufflevector(x, y, Pick::lane(Lanes, sizeof...(Lanes))...);
#else
    return __builtin_shuffle(x, y, decltype(x == y){Pick::lane(Lanes, sizeof...(Lanes))...});
#endif
}

template <class Pick, class Vector>
TUNED_INLINE Vector shuffle(Vector x, Vector y) {
    return shuffle<Pick>(x, y, std::make_integer_sequence<int, lanes_of<Vector>>{});
}

// Alternate blocks of x and y: their even-numbered blocks, or their odd-numbered ones.
// One stage of a transposition, and of summing many vectors at once.
template <int Block, bool Odd>
struct Interleave {
    static constexpr int lane(int l, int lanes) {
        return (l & Block ? lanes + l - Block : l) + (Odd ? Block : 0);
    }
};

struct SwapNeighbours {
    static constexpr int lane(int l, int) { return l ^ 1; }
};

// Keeps the compiler from loading a vector again for each multiply-add that uses it.
template <class Vector>
TUNED_INLINE Vector in_register(Vector x) {
#if defined __AVX512F__
    asm("" : "+v"(x));
#elif defined __SSE2__
    asm("" : "+x"(x));
#endif
    return x;
}

}  // namespace
}  // namespace tuned
