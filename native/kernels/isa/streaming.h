// Stores that bypass the caches, and so need not first read the lines that they fill.
#pragma once
#include "kernels/simd.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace tuned {
namespace {

#ifdef __SSE2__

TUNED_INLINE void stream_word(char* to, int word) {
    _mm_stream_si32(reinterpret_cast<int*>(to), word);
}

// `to` is aligned.
TUNED_INLINE void stream_vector(char* to, VectorOf<float> x) {
#if defined __AVX512F__
    _mm512_stream_ps(reinterpret_cast<float*>(to), x);
#elif defined __AVX2__
    _mm256_stream_ps(reinterpret_cast<float*>(to), x);
#else
    _mm_stream_ps(reinterpret_cast<float*>(to), x);
#endif
}

void end_streams() { _mm_sfence(); }

[[maybe_unused]] void stream(Index bytes, const char* from, char* to) {
    Index at = 0;
    for (; at < bytes && reinterpret_cast<uintptr_t>(to + at) % vector_bytes; at += sizeof(int))
        stream_word(to + at, load<int>(from + at));
    for (; at + vector_bytes <= bytes; at += vector_bytes)
        stream_vector(to + at, load<VectorOf<float>>(from + at));
    for (; at < bytes; at += sizeof(int)) stream_word(to + at, load<int>(from + at));
}

#else

// Arm's cores notice a run of whole lines by themselves.
constexpr std::nullptr_t stream = nullptr, end_streams = nullptr;

#endif

}  // namespace
}  // namespace tuned
