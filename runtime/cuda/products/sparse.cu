// A thread takes eight columns of a row.

#include "runtime/cuda/products/fragments.cuh"
#include "runtime/cuda/products/sparse.h"
#include "runtime/format/packed_rows.h"

namespace attnrt::cuda::products {
namespace {

constexpr int kThreads = 256;

/// As they are stored, and 0 past the row's end.
__device__ void loadRow(const Weights &weights, int row, int first, float (&x)[8]) {
  const WeightType type = weights.type;
  const format::StepParts parts = format::stepPartsOf(type);
  const format::RowOffsets offsets =
      format::rowOffsets(parts, ceilDiv(weights.columns, format::stepColumns(type)), row);
  const std::byte *words = weights.data + offsets.words, *fields = weights.data + offsets.fields;
  if (format::isQuantised(type)) {
    const int step = first / kStep;
    return loadQuantised(weights,
                         {.fields = fields + step * parts.narrowBytes(),
                          .words = words + step * parts.words * 4,
                          .spacing = 1},
                         first % kStep / 8, x);
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int column = first + i;
    x[i] = column >= weights.columns ? 0
           : type == WeightType::F32 ? loadAs<float>(words + 4 * column)
           : type == WeightType::F16 ? toFloat(loadAs<F16>(fields + 2 * column))
                                     : toFloat(loadAs<Bf16>(words + 2 * column));
  }
}

/// A neuron of a token has `Lanes` threads: a warp if there are products to take, or else one.
template <int Lanes>
struct Fire {
  static constexpr int kMaxThreads = kThreads;
  Firing firing;

  __device__ float valueOf(const NeuronProducts &products, int token, int neuron) const {
    const float bias = products.bias != nullptr ? products.bias[neuron] : 0;
    if (Lanes == 1 || products.known.data != nullptr)
      return products.known.at(token, 0)[neuron] + bias;
    const int length = products.matrix.steps * kStep;
    float sum = 0;
#pragma unroll 2
    for (int first = 8 * laneIndex(); first < length; first += 8 * kWarpSize) {
      float weights[8], x[8];
      loadRow(products.matrix, neuron, first, weights);
      loadColumns(products.input + int64_t{token} * length, first, length, x);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        sum = fmaf(weights[i], x[i], sum);
    }
    return warpSum(sum) + bias;
  }

  __device__ float valueOf(int token, int neuron) const {
    if (firing.wanted.data != nullptr && firing.wanted.at(token, 0)[neuron] < 0)
      return 0;
    const float value = activated(valueOf(firing.gate, token, neuron), firing.gating);
    if (value == 0 || (firing.floors != nullptr && fabsf(value) < firing.floors[neuron]))
      return 0;
    if (firing.up.known.data == nullptr && firing.up.input == nullptr)
      return value;
    return value * upFactor(valueOf(firing.up, token, neuron), firing.gating);
  }

  __device__ void run() const {
    const int token = blockIdx.x % firing.tokens;
    const int neuron = (blockIdx.x / firing.tokens * blockDim.x + threadIdx.x) / Lanes;
    if (neuron >= firing.neurons)
      return;
    const float value = valueOf(token, neuron);
    const int64_t index = int64_t{token} * firing.stride + neuron;
    if (threadIdx.x % Lanes != 0)
      return;
    if (firing.type == WeightType::F32)
      storeAs(firing.values + 4 * index, value);
    else
      storeAs(firing.values + 2 * index, static_cast<uint16_t>(pack2<Bf16>(value, 0)));
  }
};

/// Blocks are [tokens][runs][pieces of columns].
struct AddRows {
  static constexpr int kMaxThreads = 128;
  const float *values;
  int stride;
  int neurons;
  Weights down;
  float *sums;

  __device__ void run() const {
    const int length = down.steps * kStep;
    const int first = 8 * (blockIdx.z * blockDim.x + threadIdx.x);
    float sum[8] = {};
    const int start = blockIdx.y * kRunNeurons;
    for (int base = start; base < start + kRunNeurons; base += kWarpSize) {
      const float own = base + laneIndex() < neurons
                            ? values[int64_t{blockIdx.x} * stride + base + laneIndex()]
                            : 0;
      for (unsigned left = __ballot_sync(kFullWarp, own != 0); left != 0; left &= left - 1) {
        const int lane = __ffs(static_cast<int>(left)) - 1;
        const float value = __shfl_sync(kFullWarp, own, lane);
        float weights[8] = {};
        if (first < length)
          loadRow(down, base + lane, first, weights);
#pragma unroll
        for (int i = 0; i < 8; ++i)
          sum[i] = fmaf(value, weights[i], sum[i]);
      }
    }
    if (first < length)
      storeColumns(reinterpret_cast<std::byte *>(sums), WeightType::F32,
                   (int64_t{blockIdx.x} * gridDim.y + blockIdx.y) * length + first, sum);
  }
};

struct FinishSums {
  static constexpr int kMaxThreads = 64;
  const float *sums;
  int runs;
  Weights down;
  Rows residual;
  Rows out;

  __device__ void run() const {
    const int length = down.steps * kStep, token = blockIdx.x;
    const int first = 8 * (blockIdx.y * blockDim.x + threadIdx.x);
    float sum[8] = {};
#pragma unroll 4
    for (int run = 0; run < runs; ++run) {
      float x[8];
      loadColumns(sums + (int64_t{token} * runs + run) * length, first, length, x);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        sum[i] += x[i];
    }
    if (format::isRotated(down.type))
      rotate(sum);
#pragma unroll
    for (int i = 0; i < 8; ++i)
      if (first + i < down.columns)
        out.at(token, 0)[first + i] =
            sum[i] + (residual.data != nullptr ? residual.at(token, 0)[first + i] : 0);
  }
};

/// A block for each row.
struct WidenRows {
  static constexpr int kMaxThreads = kThreads;
  Weights weights;
  WeightType type;
  std::byte *out;

  __device__ void run() const {
    const int length = weights.steps * kStep;
    for (int first = 8 * threadIdx.x; first < length; first += 8 * blockDim.x) {
      float x[8];
      loadRow(weights, blockIdx.x, first, x);
      storeColumns(out, type, int64_t{blockIdx.x} * length + first, x);
    }
  }
};

unsigned blocksFor(int64_t items, unsigned threads) {
  return static_cast<unsigned>(ceilDiv(items, threads));
}

template <int Lanes>
void launchFire(const Firing &firing, Queue &queue) {
  queue.run({.grid = firing.tokens * blocksFor(int64_t{firing.neurons} * Lanes, kThreads),
             .block = kThreads},
            Fire<Lanes>{firing});
}

} // namespace

void fireNeurons(const Firing &firing, Queue &queue) {
  if (firing.gate.input != nullptr || firing.up.input != nullptr)
    launchFire<kWarpSize>(firing, queue);
  else
    launchFire<1>(firing, queue);
}

void addRows(const Firing &firing, const Weights &down, float *sums, Queue &queue) {
  const int items = down.steps * kStep / 8;
  const unsigned threads = threadsFor(items, AddRows::kMaxThreads);
  queue.run({.grid = {static_cast<unsigned>(firing.tokens), blocksFor(firing.neurons, kRunNeurons),
                      blocksFor(items, threads)},
             .block = threads},
            AddRows{reinterpret_cast<const float *>(firing.values), firing.stride, firing.neurons,
                    down, sums});
}

void finishSums(const kernel::SparseFfn &ffn, const float *sums, int runs, Queue &queue) {
  const Weights down = weightsOf({ffn.down, 1});
  const int items = down.steps * kStep / 8;
  const unsigned threads = threadsFor(items, FinishSums::kMaxThreads);
  queue.run({.grid = {static_cast<unsigned>(ffn.out->shape[0]), blocksFor(items, threads)},
             .block = threads},
            FinishSums{sums, runs, down, rowsOf(ffn.residual), rowsOf(ffn.out)});
}

void widenRows(const Weights &weights, int rows, WeightType type, std::byte *out, Queue &queue) {
  queue.run({.grid = static_cast<unsigned>(rows),
             .block = threadsFor(weights.steps * kStep / 8, kThreads)},
            WidenRows{weights, type, out});
}

} // namespace attnrt::cuda::products
