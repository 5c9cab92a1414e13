// An exact top-k. A sample gives a score that a few more than the wanted ones reach, one pass lists
// those, and bisection finishes among them.

#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

constexpr int64_t kSamples = 512;
/// Halving the range of values is quicker, but only halving that of their bits is sure to end soon.
constexpr int kHalvingsOfValues = 16;

/// Between a float's bits and an integer of the same order, either way.
ATTN_INLINE int32_t flipNegative(int32_t bits) { return bits < 0 ? bits ^ INT32_MAX : bits; }
ATTN_INLINE int64_t rankOf(float value) { return flipNegative(__builtin_bit_cast(int32_t, value)); }
ATTN_INLINE float valueOf(int64_t rank) {
  return __builtin_bit_cast(float, flipNegative(static_cast<int32_t>(rank)));
}

struct Threshold {
  float value;
  int64_t reaching;
};

/// A number that `wanted` values reach, or up to `slack` more. If ties allow none, the least of the
/// `wanted` best. Pads the values to whole vectors.
Threshold thresholdOf(float *values, int64_t count, int64_t wanted, int64_t slack) {
  F least = splat(values[0]);
  F greatest = least;
  for (int64_t i = count; i % kLanes != 0; ++i)
    values[i] = values[0];
  for (int64_t i = 0; i < count; i += kLanes) {
    least = min(least, load(values + i));
    greatest = max(greatest, load(values + i));
  }
  for (int64_t i = count; i % kLanes != 0; ++i)
    values[i] = kNan;

  Threshold low = {-maxOf(-least), count};
  int64_t high = rankOf(maxOf(greatest));
  for (int step = 0; rankOf(low.value) < high && low.reaching > wanted + slack; ++step) {
    const int64_t above = rankOf(low.value) + 1;
    const int64_t half = step < kHalvingsOfValues ? rankOf(low.value / 2 + valueOf(high) / 2)
                                                  : above + (high - above) / 2;
    const float middle = valueOf(lesser(greater(half, above), high));
    int64_t reaching = 0;
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i += kLanes) reaching +=
        __builtin_popcount(lanesAtLeast(load(values + i), splat(middle)));
    if (reaching >= wanted)
      low = {middle, reaching};
    else
      high = rankOf(middle) - 1;
  }
  return low;
}

/// A score that at least `wanted` candidates reach, unless the sample is two and a half deviations
/// off.
float guessPivot(const float *scores, Range candidates, int64_t wanted) {
  alignas(64) float sample[kSamples];
  const int64_t stride = ceilDiv(candidates.end - candidates.begin, kSamples) | 1;
  int64_t count = 0;
  for (int64_t i = candidates.begin; i < candidates.end; i += stride)
    sample[count++] = scores[i];
  const float expected = static_cast<float>(wanted) / static_cast<float>(stride);
  const auto rank = static_cast<int64_t>(expected + 2.5F * __builtin_sqrtf(expected)) + 1;
  return rank < count ? thresholdOf(sample, count, rank, rank / 8).value : -kInfinity;
}

/// Returns how many it listed.
int64_t listReaching(const float *scores, Range candidates, float pivot, int32_t *out) {
  int64_t count = 0;
  for (int64_t first = roundDown(candidates.begin, kPageEntries); first < candidates.end;
       first += kPageEntries) {
    uint64_t mask = 0;
    ATTN_UNROLL
    for (int i = 0; i < kPageEntries; i += kLanes)
      mask |= uint64_t{lanesAtLeast(load(scores + first + i), splat(pivot))} << i;
    mask &= ~uint64_t{0} << greater(candidates.begin - first, 0);
    mask &= ~uint64_t{0} >> greater(first + kPageEntries - candidates.end, 0);
    int32_t *next = out + count;
    count += __builtin_popcountll(mask);
    // In runs that may overshoot, since the end of a shorter loop could not be predicted.
    do {
      ATTN_UNROLL
      for (int i = 0; i < kListOvershoot; ++i, mask &= mask - 1)
        *next++ = static_cast<int32_t>(first + __builtin_ctzll(mask | uint64_t{1} << 63));
    } while (mask != 0);
  }
  return count;
}

} // namespace

void listBest(float *scores, Range candidates, int64_t wanted, int32_t *out) {
  int64_t count = listReaching(scores, candidates, guessPivot(scores, candidates, wanted), out);
  if (count < wanted)
    count = listReaching(scores, candidates, -kInfinity, out);
  for (int64_t i = 0; i < count; ++i)
    scores[i] = scores[out[i]];
  const Threshold threshold = thresholdOf(scores, count, wanted, 0);
  for (int64_t i = count - 1, extra = threshold.reaching - wanted; extra > 0; --i)
    if (scores[i] == threshold.value) {
      scores[i] = kNan;
      --extra;
    }
  for (int64_t i = 0, kept = 0; i < count; ++i) {
    out[kept] = out[i];
    kept += scores[i] >= threshold.value ? 1 : 0;
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
