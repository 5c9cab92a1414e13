// Reads and writes several residual streams. A block takes some columns of one token's, and its
// first warp works out that token's weights.

#include "runtime/cuda/tensors/strided.cuh"
#include "runtime/plan/limits.h"

namespace attnrt::cuda::tensors {
namespace {

constexpr int kMostStreams = limits::kStreams;
/// So that even one token's row occupies several multiprocessors.
constexpr int kBlockColumns = 2 * kRowThreads;

struct StreamRows {
  Strided streams;
  Strided logits;
  const float *scales;
  const float *bias;
  float epsilon;
  int width;

  __device__ int count() const { return streams.length / width; }
  __device__ int firstColumn() const { return blockIdx.y * kBlockColumns + threadIdx.x; }
  __device__ int endColumn() const {
    return min(static_cast<int>(blockIdx.y + 1) * kBlockColumns, width);
  }
  __device__ float logit(int part, int index) const {
    return fmaf(logits.row()[index], scales[part], bias[index]);
  }
  __device__ float gate(int part, int index) const { return 1 / (1 + expf(-logit(part, index))); }
};

struct Merge {
  static constexpr int kMaxThreads = kRowThreads;
  StreamRows rows;
  Strided out;

  __device__ void run() const {
    float *weights = sharedMemory<float>();
    if (const int j = threadIdx.x; j < rows.count())
      weights[j] = rows.gate(0, j) + rows.epsilon;
    __syncthreads();
    const float *input = rows.streams.row();
    for (int e = rows.firstColumn(); e < rows.endColumn(); e += blockDim.x) {
      float sum = 0;
      for (int j = 0; j < rows.count(); ++j)
        sum = fmaf(weights[j], input[j * rows.width + e], sum);
      out.row()[e] = sum;
    }
  }
};

struct Update {
  static constexpr int kMaxThreads = kRowThreads;
  StreamRows rows;
  Strided update;
  int iterations;
  Strided out;

  __device__ void run() const {
    const int count = rows.count();
    float *post = sharedMemory<float>();
    float *mix = post + kMostStreams;
    if (warpIndex() == 0)
      weigh(post, mix);
    __syncthreads();
    const float *input = rows.streams.row();
    for (int e = rows.firstColumn(); e < rows.endColumn(); e += blockDim.x)
      for (int k = 0; k < count; ++k) {
        float sum = post[k] * update.row()[e];
        for (int j = 0; j < count; ++j)
          sum = fmaf(mix[j * count + k], input[j * rows.width + e], sum);
        out.row()[k * rows.width + e] = sum;
      }
  }

  /// Each of the first lanes has a row of the matrix, and in turn a column.
  __device__ void weigh(float *post, float *mix) const {
    const int count = rows.count();
    const int line = laneIndex();
    if (line < count) {
      post[line] = 2 * rows.gate(1, count + line);
      float *row = mix + line * count;
      float largest = -INFINITY, sum = 0;
      for (int k = 0; k < count; ++k) {
        row[k] = rows.logit(2, (2 + line) * count + k);
        largest = fmaxf(largest, row[k]);
      }
      for (int k = 0; k < count; ++k)
        sum += row[k] = expf(row[k] - largest);
      for (int k = 0; k < count; ++k)
        row[k] = row[k] / sum + rows.epsilon;
    }
    for (int turn = 0; turn < 2 * iterations - 1; ++turn) {
      __syncwarp();
      if (line >= count)
        continue;
      float *first = turn % 2 == 0 ? mix + line : mix + line * count;
      const int stride = turn % 2 == 0 ? count : 1;
      float sum = rows.epsilon;
      for (int i = 0; i < count; ++i)
        sum += first[i * stride];
      const float inverse = 1 / sum;
      for (int i = 0; i < count; ++i)
        first[i * stride] *= inverse;
    }
  }
};

template <class Kernel>
StreamRows rowsOf(const Kernel &kernel, const Tensor &single) {
  return {kernel.streams, kernel.logits,  kernel.scales,
          kernel.bias,    kernel.epsilon, static_cast<int>(rowLength(single))};
}

template <class Work>
void runOnStreams(const Tensor &out, const Work &work, Queue &queue) {
  queue.run({.grid = dim3(static_cast<unsigned>(rowCount(out)),
                          static_cast<unsigned>(ceilDiv(work.rows.width, kBlockColumns))),
             .block = threadsFor(work.rows.width, kRowThreads),
             .sharedBytes = (kMostStreams + 1) * sizeof(float) * kMostStreams},
            work);
}

} // namespace

void run(const kernel::MergeStreams &merge, Queue &queue) {
  runOnStreams(*merge.out, Merge{rowsOf(merge, *merge.out), merge.out}, queue);
}

void run(const kernel::UpdateStreams &update, Queue &queue) {
  runOnStreams(*update.out,
               Update{rowsOf(update, *update.update), update.update,
                      static_cast<int>(update.iterations), update.out},
               queue);
}

} // namespace attnrt::cuda::tensors
