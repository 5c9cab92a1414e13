// Pools runs of tokens: a thread for each channel of each token, whose softmax follows its maximum.

#include "runtime/cuda/attention/attention.h"
#include "runtime/cuda/attention/batch.cuh"

namespace attnrt::cuda::attention {
namespace {

struct Pool {
  static constexpr int kMaxThreads = 128;
  DeviceStep step;
  LayerView layer;
  const float *bias;
  int stride;
  HeadRows out;

  __device__ void run() const {
    const int channel = blockIdx.y * kMaxThreads + threadIdx.x;
    if (channel >= layer.row.valueDim)
      return;
    const int end = step.positions[blockIdx.x] + 1;
    out.at(blockIdx.x)[channel] = end % stride == 0 ? pooled(channel, end) : 0;
  }

  __device__ float pooled(int channel, int end) const {
    const DeviceSequence sequence = step.sequences[step.sequenceOfToken[blockIdx.x]];
    const int start = end - layer.heads * stride;
    float largest = -INFINITY, weights = 0, sum = 0;
#pragma unroll 4
    for (int j = max(start, 0); j < end; ++j) {
      const int head = (j - start) / stride;
      const auto *row = reinterpret_cast<const float *>(
          sequence.tokenPage(layer.index, j / kPageRows) + layer.rowOffset(head, j));
      const int64_t biasRow = int64_t{j % stride} * layer.heads + head;
      const float score =
          row[layer.row.keyOffset() + channel] + __ldg(bias + biasRow * layer.row.keyDim + channel);
      const float next = fmaxf(largest, score);
      const float kept = expf(largest - next), weight = expf(score - next);
      weights = fmaf(weights, kept, weight);
      sum = fmaf(sum, kept, weight * row[channel]);
      largest = next;
    }
    return sum / weights;
  }
};

} // namespace

void run(const kernel::Pool &pool, const StepView &step, Queue &queue) {
  queue.run({.grid = dim3(blocksFor(pool.out->shape[0]),
                          blocksFor(pool.layer.valueDim, Pool::kMaxThreads)),
             .block = Pool::kMaxThreads},
            Pool{step.device, viewOf(pool.layer), pool.bias, static_cast<int>(pool.stride),
                 rowsOf(pool.out)});
}

} // namespace attnrt::cuda::attention
