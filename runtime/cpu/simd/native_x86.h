#pragma once

// The operations of vector.h that need x86 intrinsics. Included from there.

#if ATTN_VECTOR_BITS == 512
#define ATTN_X86(name) _mm512_##name
#else
#define ATTN_X86(name) _mm256_##name
#endif

namespace attnrt::cpu::ATTN_TARGET {

#if ATTN_VECTOR_BITS == 512
using Native = __m512i;
using HalfNative = __m256i;
inline constexpr int kRegisters = 32;

ATTN_INLINE F roundNearest(F x) { return _mm512_roundscale_ps(x, _MM_FROUND_NO_EXC); }
ATTN_INLINE bool anyGreater(F a, F b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ) != 0; }
/// A bit for each lane.
ATTN_INLINE unsigned lanesAtLeast(F a, F b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
ATTN_INLINE I loadI8(const void *source) { return I(_mm512_cvtepi8_epi32(load<__m128i>(source))); }
ATTN_INLINE F timesPowerOfTwo(F x, F exponent) { return _mm512_scalef_ps(x, exponent); }
#else
using Native = __m256i;
using HalfNative = __m128i;
inline constexpr int kRegisters = 16;

ATTN_INLINE F roundNearest(F x) { return _mm256_round_ps(x, _MM_FROUND_NO_EXC); }
ATTN_INLINE bool anyGreater(F a, F b) {
  return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)) != 0;
}
ATTN_INLINE unsigned lanesAtLeast(F a, F b) {
  return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GE_OQ));
}
ATTN_INLINE I loadI8(const void *source) {
  return I(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(source))));
}
ATTN_INLINE F timesPowerOfTwo(F x, F exponent) {
  return x * F((U(_mm256_cvtps_epi32(exponent)) + 127) << 23);
}
#endif

ATTN_INLINE F splat(float value) { return ATTN_X86(set1_ps)(value); }
ATTN_INLINE I splat(int32_t value) { return I(ATTN_X86(set1_epi32)(value)); }
ATTN_INLINE F fma(F a, F b, F c) { return ATTN_X86(fmadd_ps)(a, b, c); }
ATTN_INLINE F max(F a, F b) { return ATTN_X86(max_ps)(a, b); }
ATTN_INLINE F min(F a, F b) { return ATTN_X86(min_ps)(a, b); }
ATTN_INLINE I roundToInt(F x) { return I(ATTN_X86(cvtps_epi32)(x)); }
ATTN_INLINE U loadU16(const void *source) {
  return U(ATTN_X86(cvtepu16_epi32)(load<HalfNative>(source)));
}
ATTN_INLINE F loadF16(const void *source) { return ATTN_X86(cvtph_ps)(load<HalfNative>(source)); }
ATTN_INLINE void storeF16(void *target, F x) {
  store(target, ATTN_X86(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT));
}

/// Each byte of `indices` is below 16, and chooses one of the bytes that `table` repeats.
ATTN_INLINE U lookUpBytes(U table, U indices) {
  return U(ATTN_X86(shuffle_epi8)(Native(table), Native(indices)));
}

#if ATTN_VECTOR_BITS == 512
/// The low four bits of each of `indices` choose a lane of `table`.
ATTN_INLINE F lookUpLanes(F table, U indices) {
  return F(_mm512_permutexvar_ps(Native(indices), __m512(table)));
}
#endif

/// Whether the byte products below take their first operand as unsigned. The second is signed.
inline constexpr bool kUnsignedBytes = true;

#if ATTN_INT8_DOT
/// Adds to each lane the products of its four codes and four signed activations.
ATTN_INLINE I dotBytes(I sum, U codes, I activations) {
  return I(ATTN_X86(dpbusd_epi32)(Native(sum), Native(codes), Native(activations)));
}
#else
/// Sums of two neighbouring products.
ATTN_INLINE Shorts multiplyBytes(U a, I b) {
  return Shorts(ATTN_X86(maddubs_epi16)(Native(a), Native(b)));
}

ATTN_INLINE I addPairs(I sum, Shorts pairs) {
  return sum + I(ATTN_X86(madd_epi16)(Native(pairs), ATTN_X86(set1_epi16)(1)));
}
#endif

#if ATTN_BF16_DOT
/// Adds to each lane the products of its two bf16 pairs.
ATTN_INLINE F dotBf16(F sum, U a, I b) { return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b)); }
/// The same for int16.
ATTN_INLINE I dotShorts(I sum, I a, I b) {
  return I(_mm512_dpwssd_epi32(Native(sum), Native(a), Native(b)));
}
/// The lanes of `first` and then of `second`. Subnormals become 0.
ATTN_INLINE Shorts joinAsBf16(F first, F second) {
  return Shorts(_mm512_cvtne2ps_pbh(second, first));
}
ATTN_INLINE F sqrt(F x) { return _mm512_sqrt_ps(x); }
#endif

} // namespace attnrt::cpu::ATTN_TARGET
