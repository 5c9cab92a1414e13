#pragma once

// The operations of vector.h that need NEON intrinsics, as described in native_x86.h. Included from
// vector.h.
namespace attnrt::cpu::ATTN_TARGET {

inline constexpr int kRegisters = 32;

ATTN_INLINE F splat(float value) { return vdupq_n_f32(value); }
ATTN_INLINE I splat(int32_t value) { return vdupq_n_s32(value); }
ATTN_INLINE F fma(F a, F b, F c) { return vfmaq_f32(c, a, b); }
ATTN_INLINE F max(F a, F b) { return vmaxq_f32(a, b); }
ATTN_INLINE F min(F a, F b) { return vminq_f32(a, b); }
ATTN_INLINE F roundNearest(F x) { return vrndnq_f32(x); }
ATTN_INLINE I roundToInt(F x) { return vcvtnq_s32_f32(x); }
ATTN_INLINE bool anyGreater(F a, F b) { return vmaxvq_u32(vcgtq_f32(a, b)) != 0; }
ATTN_INLINE unsigned lanesAtLeast(F a, F b) { return vaddvq_u32(vcgeq_f32(a, b) & U{1, 2, 4, 8}); }
ATTN_INLINE F timesPowerOfTwo(F x, F exponent) {
  return x * F((U(roundToInt(exponent)) + 127) << 23);
}

ATTN_INLINE I loadI8(const void *source) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(load<uint32_t>(source)))));
}
ATTN_INLINE U loadU16(const void *source) { return vmovl_u16(load<uint16x4_t>(source)); }
ATTN_INLINE F loadF16(const void *source) { return vcvt_f32_f16(load<float16x4_t>(source)); }
ATTN_INLINE void storeF16(void *target, F x) { store(target, vcvt_f16_f32(x)); }

ATTN_INLINE U lookUpBytes(U table, U indices) {
  return U(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
}

inline constexpr bool kUnsignedBytes = false;

#if ATTN_INT8_DOT
ATTN_INLINE I dotBytes(I sum, U codes, I activations) {
  return vdotq_s32(sum, int8x16_t(codes), int8x16_t(activations));
}
#else
ATTN_INLINE Shorts multiplyBytes(U codes, I activations) {
  const auto a = int8x16_t(codes);
  const auto b = int8x16_t(activations);
  return vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
}

ATTN_INLINE I addPairs(I sum, Shorts pairs) { return vpadalq_s16(sum, pairs); }
#endif

#if ATTN_BF16_DOT
ATTN_INLINE F dotBf16(F sum, U a, I b) {
  return vbfdotq_f32(sum, vreinterpretq_bf16_u32(a), vreinterpretq_bf16_s32(b));
}
#endif

} // namespace attnrt::cpu::ATTN_TARGET
