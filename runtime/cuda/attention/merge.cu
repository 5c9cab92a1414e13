#include "runtime/cuda/attention/heads.cuh"

#include <cfloat>

namespace attnrt::cuda::attention {
namespace {

/// A block for each head of each token. Its warps share out the splits.
struct Merge {
  static constexpr int kMaxThreads = 512;
  static constexpr int kWarpSplits = 8; // loads that a lane has in flight
  MergeTask task;

  __device__ void run() const {
    const int width = task.row.valueWidth();
    const int warps = blockDim.x / kWarpSize;
    const int64_t first = int64_t{blockIdx.x} * task.partials.splits;
    auto *weights = sharedMemory<float>();
    float *sums = weights + kMaxSplits; // [warps][width]
    if (warpIndex() == 0)
      weigh(task.partials.softmax + 2 * first, weights);
    __syncthreads();

    for (int column = 4 * laneIndex(); column < width; column += 4 * kWarpSize)
      storeAs(sums + warpIndex() * width + column,
              weightedSum(task.partials.values + first * width + column, weights));
    __syncthreads();
    for (int i = threadIdx.x; i < task.row.valueDim; i += blockDim.x)
      for (int warp = 1; warp < warps; ++warp)
        sums[i] += sums[warp * width + i];
    __syncthreads();

    if (warpIndex() > 0)
      return;
    if (isQuantised(task.row.type))
      spreadOutliers(sums, task.row.valueDim);
    float *out = task.out.at(blockIdx.x / task.heads, blockIdx.x % task.heads);
    for (int i = laneIndex(); i < task.row.valueDim; i += kWarpSize)
      out[i] = sums[i];
  }

  /// Each split's part of the whole softmax.
  __device__ void weigh(const float *softmax, float *weights) const {
    constexpr int kLaneSplits = kMaxSplits / kWarpSize;
    float2 parts[kLaneSplits];
    float largest = -FLT_MAX;
#pragma unroll
    for (int i = 0; i < kLaneSplits; ++i) {
      const int split = i * kWarpSize + laneIndex();
      parts[i] = split < task.partials.splits ? loadAs<float2>(softmax + 2 * split)
                                              : make_float2(-FLT_MAX, 0);
      largest = fmaxf(largest, parts[i].x);
    }
    largest = warpMax(largest);
    float total = 0;
#pragma unroll
    for (float2 &part : parts)
      total += part.y *= fastExp2(part.x - largest);
    total = warpSum(total);
#pragma unroll
    for (int i = 0; i < kLaneSplits; ++i)
      weights[i * kWarpSize + laneIndex()] = parts[i].y / total;
  }

  __device__ float4 weightedSum(const float *values, const float *weights) const {
    const int first = warpIndex() * kWarpSplits;
    float4 terms[kWarpSplits];
#pragma unroll
    for (int i = 0; i < kWarpSplits; ++i)
      terms[i] = first + i < task.partials.splits && weights[first + i] != 0
                     ? loadAs<float4>(values + (first + i) * task.row.valueWidth())
                     : float4{};
    float4 sum = {};
#pragma unroll
    for (int i = 0; i < kWarpSplits; ++i) {
      const float weight = weights[first + i];
      sum = make_float4(sum.x + weight * terms[i].x, sum.y + weight * terms[i].y,
                        sum.z + weight * terms[i].z, sum.w + weight * terms[i].w);
    }
    return sum;
  }
};

static_assert(Merge::kMaxThreads / kWarpSize * Merge::kWarpSplits == kMaxSplits);

} // namespace

void enqueue(const MergeTask &task, Queue &queue) {
  const unsigned warps = blocksFor(task.partials.splits, Merge::kWarpSplits);
  queue.run({.grid = blocksFor(int64_t{task.tokens} * task.heads),
             .block = warps * kWarpSize,
             .sharedBytes = (kMaxSplits + warps * task.row.valueWidth()) * sizeof(float)},
            Merge{task});
}

} // namespace attnrt::cuda::attention
