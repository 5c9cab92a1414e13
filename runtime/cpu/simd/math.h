#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/cpu/simd/vector.h"

// Functions of a vector or of a row that several kernels share.
namespace attnrt::cpu::ATTN_TARGET {

inline constexpr float kLog2E = 1.44269504088896341F;

/// 2^(x - shift), for an integer shift and x - shift below 127. Changing the shift changes only the
/// result's exponent. Results under 2^-100 are 0, which keeps subnormals out of later products.
/// It is within 3e-7, or 1.1e-4 if that is enough ForBf16.
template <bool ForBf16 = false>
ATTN_INLINE F exp2(F x, F shift = F{}) {
  const F whole = roundNearest(x);
  const F fraction = x - whole;
  F y = splat(ForBf16 ? 5.5008931e-2F : 1.3276472e-3F);
  if constexpr (!ForBf16) {
    y = fma(y, fraction, splat(9.6755413e-3F));
    y = fma(y, fraction, splat(5.5507133e-2F));
  }
  y = fma(y, fraction, splat(ForBf16 ? 2.4221096e-1F : 2.4022120e-1F));
  y = fma(y, fraction, splat(ForBf16 ? 6.9328293e-1F : 6.9314697e-1F));
  y = fma(y, fraction, splat(1.0F));
  const F exponent = whole - shift;
  return exponent < -100.0F ? F{} : timesPowerOfTwo(y, exponent);
}

ATTN_INLINE F timesSigmoid(F x, F z) {
  return z < -80.0F ? x * 0.0F : x / (1.0F + exp2(z * -kLog2E));
}

ATTN_INLINE F silu(F x) { return timesSigmoid(x, x); }

ATTN_INLINE F relu(F x, float threshold = 0) { return x < threshold ? F{} : x; }

/// Within 2e-7 of x, by Abramowitz and Stegun's formula 7.1.26 for erfc.
ATTN_INLINE F gelu(F x) {
  const F t = 1.0F / fma(abs(x), splat(0.2316418883F), splat(1.0F));
  F series = fma(t, splat(1.061405429F), splat(-1.453152027F));
  series = fma(series, t, splat(1.421413741F));
  series = fma(series, t, splat(-0.284496736F));
  series = fma(series, t, splat(0.254829592F));
  const F tail = 0.5F * series * t * exp2(min(x * x, splat(400.0F)) * (-0.5F * kLog2E));
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

/// The two factors of attn.gate. The comparisons let a NaN through.
ATTN_INLINE F activated(F gate, const Gating &gating) {
  if (gating.limit > 0)
    gate = gate > gating.limit ? splat(gating.limit) : gate;
  if (gating.function == GateFunction::Relu || gating.function == GateFunction::Drelu)
    return relu(gate, gating.threshold);
  F z = gate * gating.slope;
  if (gating.function == GateFunction::Gelu) // (1 + tanh(u)) / 2 is sigmoid(2u)
    z *= fma(z * z, splat(0.0713548163F), splat(1.5957691216F));
  return timesSigmoid(gating.function == GateFunction::Sigmoid ? splat(1.0F) : gate, z);
}

ATTN_INLINE F upFactor(F up, const Gating &gating) {
  if (const F limit = splat(gating.limit); gating.limit > 0)
    up = up > limit ? limit : (up < -limit ? -limit : up);
  return (gating.function == GateFunction::Drelu ? relu(up) : up) + gating.offset;
}

ATTN_INLINE F gated(F gate, F up, const Gating &gating) {
  return activated(gate, gating) * upFactor(up, gating);
}

/// Within 2e-7, and near 0 within that of its own size.
ATTN_INLINE F tanh(F x) {
  const F square = x * x;
  F series = fma(square, splat(62.0F / 2835), splat(-17.0F / 315));
  series = fma(series, square, splat(2.0F / 15));
  series = fma(series, square, splat(-1.0F / 3));
  const F bounded = square > 400.0F ? splat(20.0F) : abs(x);
  const F far = 1.0F - 2.0F / (exp2(bounded * (2 * kLog2E)) + 1.0F);
  return square < 0.0625F ? fma(series * square, x, x) : x < 0.0F ? -far : far;
}

/// 1 / sqrt(mean(row^2) + epsilon), or NaN if the squares overflow.
ATTN_INLINE float inverseRms(const float *row, int64_t size, float epsilon) {
  F sums[4] = {};
  int64_t first = 0;
  for (; first + 4 * kLanes <= size; first += 4 * kLanes) {
    ATTN_UNROLL
    for (int i = 0; i < 4; ++i) {
      const F x = load(row + first + i * kLanes);
      sums[i] = fma(x, x, sums[i]);
    }
  }
  forEachVector(size - first, [&](int64_t i, int64_t count) {
    const F x = load(row + first + i, count);
    sums[0] = fma(x, x, sums[0]);
  });
  const float sum = sumOf((sums[0] + sums[1]) + (sums[2] + sums[3]));
  return sum < kInfinity ? 1 / __builtin_sqrtf(sum / static_cast<float>(size) + epsilon) : kNan;
}

ATTN_INLINE void normalise(const float *row, int64_t size, const Norm &norm, float *out) {
  const float factor = inverseRms(row, size, norm.epsilon);
  forEachVector(size, [&](int64_t i, int64_t count) {
    store(out + i, load(row + i, count) * factor * load(norm.gain + i, count), count);
  });
}

/// RoPE, with `angles` as [cos | sin], or with a `sign` of -1 its inverse. `out` may be `row`.
ATTN_INLINE void rotate(const float *row, int64_t size, const float *angles, float *out,
                        float sign = 1) {
  const int64_t half = size / 2;
  forEachVector(half, [&](int64_t i, int64_t count) {
    const F cos = load(angles + i, count);
    const F sin = load(angles + half + i, count) * sign;
    const F a = load(row + i, count);
    const F b = load(row + half + i, count);
    store(out + i, a * cos - b * sin, count);
    store(out + half + i, b * cos + a * sin, count);
  });
}

/// The same for pairs (2i, 2i + 1).
ATTN_INLINE void rotateAdjacent(const float *row, int64_t size, const float *angles, float *out,
                                float sign = 1) {
  const int64_t half = size / 2;
  for (int64_t i = 0; i < half; ++i) {
    const float a = row[2 * i];
    const float b = row[2 * i + 1];
    const float sin = angles[half + i] * sign;
    out[2 * i] = a * angles[i] - b * sin;
    out[2 * i + 1] = b * angles[i] + a * sin;
  }
}

/// The butterflies of a Hadamard transform between lanes so far apart.
template <int Distance>
ATTN_INLINE F butterflyLanes(F x) {
  return fma(x, (laneIndex() & Distance) != 0 ? splat(-1.0F) : splat(1.0F), swapLanes<Distance>(x));
}

} // namespace attnrt::cpu::ATTN_TARGET
