// Float weights times a few tokens, in f32, at the speed of memory.

#include "runtime/cuda/products/product.cuh"

namespace attnrt::cuda::products {
namespace {

/// A block takes four pairs of rows, and its threads divide the columns. So each input value serves
/// eight weights, and a thread has 128 bytes in flight: 4,096 rows put 8 MB on the way, where an
/// H100 needs about 2.5.
constexpr int kPairs = 4;
constexpr int kRows = 2 * kPairs;

template <class Weight, int Tokens>
struct FloatGemv {
  static constexpr int kMaxThreads = 256;
  static constexpr int kWidth = sizeof(uint4) / sizeof(Weight);

  struct Shared {
    float sums[kMaxThreads / kWarpSize][Tokens][kRows];
    float squares[kMaxThreads / kWarpSize][Tokens];
  };

  Product product;

  __device__ void run() const {
    const Job job(product, Tokens);
    if (job.count == 0)
      return;
    const int firstPair = job.rowBlock * kPairs;
    const int rowLength = product.weights.steps * kStep;
    const Weight *rows[2];
#pragma unroll
    for (int i = 0; i < 2; ++i)
      rows[i] = reinterpret_cast<const Weight *>(job.panel(product, firstPair / kPanel * 2 + i)) +
                firstPair % kPanel * rowLength;
    const float *inputs[Tokens];
#pragma unroll
    for (int t = 0; t < Tokens; ++t) {
      const Item item = job.item(product, t);
      inputs[t] = product.input.at(item.token, item.head);
    }

    float sums[Tokens][kRows] = {};
    float squares[Tokens] = {};
    for (int first = threadIdx.x * kWidth; first < rowLength; first += blockDim.x * kWidth) {
      uint4 packed[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        packed[r] = loadStreaming(rows[r / kPairs] + (r % kPairs * rowLength + first));
      float x[Tokens][kWidth];
#pragma unroll
      for (int t = 0; t < Tokens; ++t)
        loadInput(product, inputs[t], first, x[t], squares[t]);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        float weights[kWidth];
        widen<Weight>(packed[r], weights);
#pragma unroll
        for (int t = 0; t < Tokens; ++t)
#pragma unroll
          for (int i = 0; i < kWidth; ++i)
            sums[t][r] = fmaf(weights[i], x[t][i], sums[t][r]);
      }
    }

    Shared &shared = *sharedMemory<Shared>();
#pragma unroll
    for (int t = 0; t < Tokens; ++t) {
      if (t >= job.count)
        break;
      const float sum = sumRows(sums[t]);
      const float square = product.norm.gain != nullptr ? warpSum(squares[t]) : 0;
      if (laneIndex() < kRows)
        shared.sums[warpIndex()][t][laneIndex()] = sum;
      if (laneIndex() == 0)
        shared.squares[warpIndex()][t] = square;
    }
    __syncthreads();
    if (const int t = threadIdx.x / kPairs, pair = threadIdx.x % kPairs; t < job.count) {
      float2 total = {0, 0};
      float square = 0;
      for (unsigned warp = 0; warp < blockDim.x / kWarpSize; ++warp) {
        total.x += shared.sums[warp][t][pair];
        total.y += shared.sums[warp][t][kPairs + pair];
        square += shared.squares[warp][t];
      }
      finishPair(product, job.item(product, t), firstPair + pair, total,
                 normFactor(product, square));
    }
  }

  /// Gives each lane the warp's sum of row lane % kRows. Lanes hand over half of their rows at each
  /// stage, which takes 9 shuffles instead of 40.
  __device__ static float sumRows(float (&sums)[kRows]) {
#pragma unroll
    for (int half = kRows / 2; half > 0; half /= 2) {
      const bool upper = (laneIndex() & half) != 0;
#pragma unroll
      for (int r = 0; r < half; ++r) {
        const float low = sums[r], high = sums[r + half];
        sums[r] = (upper ? high : low) + __shfl_xor_sync(kFullWarp, upper ? low : high, half);
      }
    }
    sums[0] += __shfl_xor_sync(kFullWarp, sums[0], kRows);
    return sums[0] + __shfl_xor_sync(kFullWarp, sums[0], 2 * kRows);
  }
};

template <class Weight, int Tokens>
void launchGemv(const Product &product, Queue &queue) {
  using Gemv = FloatGemv<Weight, Tokens>;
  const int64_t rowBlocks = roundUp(product.weights.rows, 2 * kPanel) / kRows;
  const int most = rowBlocks < 2 * queue.hardware.multiprocessors ? Gemv::kMaxThreads : 128;
  queue.run({.grid = gridOf(product, Tokens, rowBlocks),
             .block = threadsFor(product.weights.steps * kStep / Gemv::kWidth, most),
             .sharedBytes = sizeof(typename Gemv::Shared)},
            Gemv{product});
}

template <class Weight>
void launchFor(const Product &product, Queue &queue) {
  if (product.tiles == nullptr && (product.tokens == 1 || product.routes.data != nullptr))
    launchGemv<Weight, 1>(product, queue);
  else
    launchGemv<Weight, kFloatGemvTokens>(product, queue);
}

} // namespace

void floatGemv(const Product &product, Queue &queue) {
  if (product.weights.type == WeightType::F32)
    launchFor<float>(product, queue);
  else if (product.weights.type == WeightType::F16)
    launchFor<F16>(product, queue);
  else
    launchFor<Bf16>(product, queue);
}

} // namespace attnrt::cuda::products
