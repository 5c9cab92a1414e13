#pragma once

// Stands in for <immintrin.h>, so that a host with only AVX2 can test the wider kernels.

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <array>
#include <bit>

// SIMDe 0.7 lacks these conversions; each is its AVX2 form on both halves.
namespace attnrt::test {

template <class Out, class In, class Half, class Convert>
[[gnu::always_inline]] inline Out byHalves(In input, Convert convert) {
  const auto halves = std::bit_cast<std::array<Half, 2>>(input);
  const struct {
    decltype(convert(halves[0])) low, high;
  } out = {convert(halves[0]), convert(halves[1])};
  return std::bit_cast<Out>(out);
}

[[gnu::always_inline]] inline simde__m512i dotShorts(simde__m512i sum, simde__m512i a,
                                                     simde__m512i b) {
  return simde_mm512_add_epi32(sum, simde_mm512_madd_epi16(a, b));
}

inline simde__m512i joinAsBf16(simde__m512 second, simde__m512 first) {
  const auto lanes = std::bit_cast<std::array<uint32_t, 32>>(std::array{first, second});
  std::array<uint16_t, 32> out = {};
  for (size_t i = 0; i < out.size(); ++i) {
    const uint32_t bits = lanes[i];
    const bool isNan = (bits & 0x7FFFFFFF) > 0x7F800000;
    out[i] = (isNan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
  return std::bit_cast<simde__m512i>(out);
}

} // namespace attnrt::test

// NOLINTBEGIN(bugprone-reserved-identifier)
#define _mm512_cvtepi8_epi32(x)                                                                    \
  attnrt::test::byHalves<simde__m512i, __m128i, int64_t>(                                          \
      x, [](int64_t half) { return _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(half)); })
#define _mm512_cvtepu16_epi32(x)                                                                   \
  attnrt::test::byHalves<simde__m512i, __m256i, __m128i>(                                          \
      x, [](__m128i half) { return _mm256_cvtepu16_epi32(half); })
#define _mm512_cvtph_ps(x)                                                                         \
  attnrt::test::byHalves<simde__m512, __m256i, __m128i>(                                           \
      x, [](__m128i half) { return _mm256_cvtph_ps(half); })
#define _mm512_cvtps_epi32(x)                                                                      \
  attnrt::test::byHalves<simde__m512i, simde__m512, __m256>(                                       \
      x, [](__m256 half) { return _mm256_cvtps_epi32(half); })
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, rounding)                                                               \
  attnrt::test::byHalves<__m256i, simde__m512, __m256>(                                            \
      x, [](__m256 half) { return _mm256_cvtps_ph(half, rounding); })
#undef _mm512_dpwssd_epi32
#define _mm512_dpwssd_epi32(sum, a, b) attnrt::test::dotShorts(sum, a, b)
#define _mm512_cvtne2ps_pbh(second, first) attnrt::test::joinAsBf16(second, first)
// SIMDe's alias has the parameters of the masked form.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16(a, b) simde_mm512_madd_epi16(a, b)
// NOLINTEND(bugprone-reserved-identifier)
