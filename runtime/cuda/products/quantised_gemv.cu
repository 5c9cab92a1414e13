// Quantised weights times a few tokens, on tensor cores: f32 arithmetic could not keep up with
// memory at four bits a weight.

#include "runtime/cuda/products/fragments.cuh"

namespace attnrt::cuda::products {
namespace {

/// A block takes two panels, and its warps divide the columns, a round of steps at a time.
template <WeightType Type, int Tokens>
struct QuantisedGemv {
  static constexpr int kMaxThreads = 512;
  /// Four steps of small blocks, or of three planes, do not fit the registers.
  static constexpr int kRound =
      Tokens == 1 && format::isRotated(Type) && format::bitsOf(Type) > 3 ? 4 : 2;
  static constexpr int kTiles = (Tokens + 7) / 8;

  /// One for each warp, in shared memory.
  struct Partial {
    float2 sums[Tokens][kPanel];
    float squares;
  };

  Product product;

  __device__ void run() const {
    const Job job(product, Tokens);
    if (job.count == 0)
      return;
    const int g = laneIndex() / 4, t = laneIndex() % 4;
    const int steps = product.weights.steps;
    const int warps = blockDim.x / kWarpSize;
    const std::byte *panels[] = {job.panel(product, 2 * job.rowBlock),
                                 job.panel(product, 2 * job.rowBlock + 1)};
    float sums[kTiles][2][4] = {};
    float squares = 0;
    for (int first = warpIndex() * kRound; first < steps; first += warps * kRound) {
      // Steps past the end meet zeros, so that no branch comes between the loads.
      QuantisedStep<Type> weights[kRound][2];
#pragma unroll
      for (int i = 0; i < 2 * kRound; ++i)
        weights[i / 2][i % 2].load(panels[i % 2], min(first + i / 2, steps - 1), steps);
      uint4 prepared = {};
      if constexpr (Tokens == 1)
        prepared = prepareRound(job.item(product, 0), first, squares);
#pragma unroll
      for (int s = 0; s < kRound; ++s) {
        uint4 b[kTiles][2];
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i)
          b[i / 2][i % 2] = Tokens == 1 ? fromLane(prepared, 8 * s + 4 * i + t)
                                        : loadOperand(job.item(product, i / 2 * 8 + g), first + s,
                                                      i % 2 * 32 + 8 * t);
#pragma unroll
        for (int panel = 0; panel < 2; ++panel) {
          const auto fragments = weights[s][panel].fragments();
#pragma unroll
          for (int tile = 0; tile < kTiles; ++tile)
            fragments.multiply(b[tile], sums[tile][panel]);
        }
      }
    }

    Partial *partials = sharedMemory<Partial>();
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i)
      if (const int token = i / 4 * 8 + 2 * t + i % 2; token < Tokens)
        partials[warpIndex()].sums[token][2 * g + i / 2 % 2] = {sums[i / 4][0][i % 4],
                                                                sums[i / 4][1][i % 4]};
    squares = warpSum(squares);
    if (laneIndex() == 0)
      partials[warpIndex()].squares = squares;
    __syncthreads();
    for (int i = threadIdx.x; i < job.count * kPanel; i += blockDim.x) {
      float2 total = {0, 0};
      squares = 0;
      for (int warp = 0; warp < warps; ++warp) {
        total.x += partials[warp].sums[i / kPanel][i % kPanel].x;
        total.y += partials[warp].sums[i / kPanel][i % kPanel].y;
        squares += partials[warp].squares;
      }
      finishPair(product, job.item(product, i / kPanel), job.rowBlock * kPanel + i % kPanel, total,
                 Tokens == 1 ? normFactor(product, squares) : 1);
    }
  }

  /// One token needs no launch to prepare it: the warp takes a round, eight columns a lane.
  __device__ uint4 prepareRound(Item item, int firstStep, float &squares) const {
    float x[8];
    // Spare lanes read past the row, which gives zeros.
    const int first = laneIndex() < 8 * kRound ? firstStep * kStep + 8 * laneIndex()
                                               : product.weights.steps * kStep;
    loadInput(product, product.input.at(item.token, item.head), first, x, squares);
    if constexpr (format::isRotated(Type))
      rotate(x);
    return pack8<Bf16>(x);
  }

  __device__ static uint4 fromLane(uint4 value, int lane) {
    return {__shfl_sync(kFullWarp, value.x, lane), __shfl_sync(kFullWarp, value.y, lane),
            __shfl_sync(kFullWarp, value.z, lane), __shfl_sync(kFullWarp, value.w, lane)};
  }

  __device__ uint4 loadOperand(Item item, int step, int column) const {
    const int steps = product.weights.steps;
    const Bf16 *row = reinterpret_cast<const Bf16 *>(product.operand.data) +
                      product.operand.rowOf(item.token, item.head) * steps * kStep;
    return step < steps ? __ldg(reinterpret_cast<const uint4 *>(row + step * kStep + column))
                        : uint4{};
  }
};

template <WeightType Type, int Tokens>
void launchGemv(const Product &product, Queue &queue) {
  using Gemv = QuantisedGemv<Type, Tokens>;
  const dim3 grid = gridOf(product, Tokens, ceilDiv(product.weights.rows, 2 * kPanel));
  // A multiprocessor has registers for 16 warps, of one block or of several.
  const int64_t blocksEach = ceilDiv(int64_t{grid.x} * grid.y, queue.hardware.multiprocessors);
  const int64_t most = blocksEach <= 1 ? 16 : blocksEach == 2 ? 8 : 4;
  const auto warps =
      static_cast<unsigned>(lesser(ceilDiv(product.weights.steps, Gemv::kRound), most));
  queue.run({.grid = grid,
             .block = warps * kWarpSize,
             .sharedBytes = warps * sizeof(typename Gemv::Partial)},
            Gemv{product});
}

template <WeightType Type>
void launchFor(const Product &product, Queue &queue) {
  if (product.operand.data == nullptr)
    launchGemv<Type, 1>(product, queue);
  else
    launchGemv<Type, kQuantisedGemvTokens>(product, queue);
}

} // namespace

void quantisedGemv(const Product &product, Queue &queue) {
  if (!withQuantisedType(product.weights.type,
                         [&](auto type) { launchFor<decltype(type)::value>(product, queue); }))
    queue.fail("a quantised product got weights that are not");
}

} // namespace attnrt::cuda::products
