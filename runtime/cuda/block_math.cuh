// Reductions over a one-dimensional block of whole warps, and scalar functions that kernels share.

#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/cuda/device/device.cuh"
#include "runtime/support/arithmetic.h"

namespace attnrt::cuda {

/// What the reductions use, at the start of shared memory.
inline constexpr size_t kReductionBytes = kWarpSize * sizeof(float);

/// Whole warps for that many items, up to `most` threads.
inline unsigned threadsFor(int64_t items, int most) {
  return static_cast<unsigned>(lesser(roundUp(greater(items, 1), kWarpSize), most));
}

/// Gives lane w of every warp the value of warp w, or `neutral` if there is none.
__device__ __forceinline__ float shareAmongWarps(float value, float neutral) {
  float *values = sharedMemory<float>();
  if (laneIndex() == 0)
    values[warpIndex()] = value;
  __syncthreads();
  value = laneIndex() * kWarpSize < static_cast<int>(blockDim.x) ? values[laneIndex()] : neutral;
  __syncthreads();
  return value;
}

__device__ __forceinline__ float blockSum(float value) {
  return warpSum(shareAmongWarps(warpSum(value), 0));
}

__device__ __forceinline__ float blockMax(float value) {
  return warpMax(shareAmongWarps(warpMax(value), -INFINITY));
}

__device__ __forceinline__ float silu(float x) { return x / (1 + expf(-x)); }

__device__ __forceinline__ float relu(float x, float threshold = 0) {
  return x < threshold ? 0 : x;
}

/// The two factors of attn.gate. The comparisons let a NaN through.
__device__ __forceinline__ float activated(float gate, const Gating &gating) {
  if (gating.limit > 0 && gate > gating.limit)
    gate = gating.limit;
  if (gating.function == GateFunction::Relu || gating.function == GateFunction::Drelu)
    return relu(gate, gating.threshold);
  float z = gate * gating.slope;
  if (gating.function == GateFunction::Gelu) // (1 + tanh(u)) / 2 is sigmoid(2u)
    z *= fmaf(z * z, 0.0713548163F, 1.5957691216F);
  return (gating.function == GateFunction::Sigmoid ? 1 : gate) / (1 + expf(-z));
}

__device__ __forceinline__ float upFactor(float up, const Gating &gating) {
  if (const float limit = gating.limit; limit > 0)
    up = up > limit ? limit : (up < -limit ? -limit : up);
  return (gating.function == GateFunction::Drelu ? relu(up) : up) + gating.offset;
}

__device__ __forceinline__ float gated(float gate, float up, const Gating &gating) {
  return activated(gate, gating) * upFactor(up, gating);
}

/// NaN if the squares have overflowed.
__device__ __forceinline__ float inverseRms(float squares, int count, float epsilon) {
  return squares < INFINITY ? rsqrtf(squares / static_cast<float>(count) + epsilon) : NAN;
}

/// An index that a tensor holds as f32, clamped to 0..last. A NaN is 0.
__device__ __forceinline__ int clampedIndex(float value, int last) {
  return value >= static_cast<float>(last) ? last : value > 0 ? static_cast<int>(value) : 0;
}

} // namespace attnrt::cuda
