// Vectors that are narrower than the instruction set's, down to 16 bytes.
#pragma once
#include "kernels/simd.h"

namespace tuned {
namespace {

template <class Lane, int Bytes>
struct NarrowType {
    typedef Lane type __attribute__((vector_size(Bytes)));
};
template <class Lane, int Bytes>
using NarrowOf = typename NarrowType<Lane, Bytes>::type;

#ifdef __AVX2__
TUNED_INLINE __m128 fused(__m128 a, __m128 b, __m128 sum) { return _mm_fmadd_ps(a, b, sum); }
TUNED_INLINE __m128d fused(__m128d a, __m128d b, __m128d sum) { return _mm_fmadd_pd(a, b, sum); }
#endif
#ifdef __AVX512F__
TUNED_INLINE __m256 fused(__m256 a, __m256 b, __m256 sum) { return _mm256_fmadd_ps(a, b, sum); }
TUNED_INLINE __m256d fused(__m256d a, __m256d b, __m256d sum) { return _mm256_fmadd_pd(a, b, sum); }
#endif

// A vector whose halves lie in two places.
template <int Bytes>
struct Halves;

template <>
struct Halves<16> {
    using Whole = NarrowOf<double, 16>;
    static TUNED_INLINE Whole read(const char* low, const char* high) {
        return Whole{load<double>(low), load<double>(high)};
    }
    static TUNED_INLINE void write(char* low, char* high, Whole x) {
        store(low, x[0]);
        store(high, x[1]);
    }
};

#ifdef __AVX2__
template <>
struct Halves<32> {
    using Whole = NarrowOf<double, 32>;
    static TUNED_INLINE Whole read(const char* low, const char* high) {
        using Half = NarrowOf<double, 16>;
        return _mm256_insertf128_pd(_mm256_castpd128_pd256(load<Half>(low)), load<Half>(high), 1);
    }
    static TUNED_INLINE void write(char* low, char* high, Whole x) {
        store(low, _mm256_castpd256_pd128(x));
        store(high, _mm256_extractf128_pd(x, 1));
    }
};
#endif

#ifdef __AVX512F__
template <>
struct Halves<64> {
    using Whole = NarrowOf<double, 64>;
    using Half = NarrowOf<double, 32>;
    // GCC 12 warns of its own unmasked intrinsics, which compile to the same.
    static TUNED_INLINE Whole read(const char* low, const char* high) {
        return _mm512_maskz_insertf64x4(0xff, _mm512_castpd256_pd512(load<Half>(low)),
                                        load<Half>(high), 1);
    }
    static TUNED_INLINE void write(char* low, char* high, Whole x) {
        store(low, _mm512_maskz_extractf64x4_pd(0xff, x, 0));
        store(high, _mm512_maskz_extractf64x4_pd(0xff, x, 1));
    }
};
#endif

}  // namespace
}  // namespace tuned
