// The grouped GEMM. cuBLAS would need each expert's number of tokens on the host.

#include "runtime/cuda/products/fragments.cuh"

namespace attnrt::cuda::products {
namespace {

constexpr int kWarps = 4;
constexpr int kPairs = kWarps * kPanel;

/// A block takes 128 rows and 64 tokens. Each warp has two panels to itself, so weights go straight
/// to registers, and only tokens through shared memory. Both are fetched a step ahead.
template <class Step>
struct TiledGemm {
  static constexpr int kMaxThreads = kWarps * kWarpSize;
  static constexpr int kMinBlocks = 2;
  static constexpr int kChunks = kStep / 8; // of 16 bytes, in a token's step
  static constexpr int kCopies = kGemmTokens * kChunks / kMaxThreads;

  union Shared {
    uint4 tokens[2][kGemmTokens][kChunks];
    float2 sums[kGemmTokens][kPairs + 1];
  };

  Product product;

  /// Odd tokens have their halves swapped, so that two adjacent ones use all banks.
  __device__ static int place(int token, int chunk) { return chunk ^ (token % 2 * 4); }

  __device__ void run() const {
    const Job job(product, kGemmTokens);
    if (job.count == 0)
      return;
    Shared &shared = *sharedMemory<Shared>();
    const int g = laneIndex() / 4, t = laneIndex() % 4;
    const int steps = product.weights.steps;
    const int firstPanel = (job.rowBlock * kWarps + warpIndex()) * 2;
    const std::byte *panels[] = {job.panel(product, firstPanel),
                                 job.panel(product, firstPanel + 1)};

    const int chunk = threadIdx.x % kChunks;
    const auto tokenOf = [](int copy) -> int {
      return (copy * kMaxThreads + threadIdx.x) / kChunks;
    };
    const uint4 *sources[kCopies];
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const Item item = job.item(product, tokenOf(i));
      sources[i] = reinterpret_cast<const uint4 *>(product.operand.data) +
                   product.operand.rowOf(item.token, item.head) * steps * kChunks + chunk;
    }
    Step next[2];
    const auto fetch = [&](int step) {
#pragma unroll
      for (int i = 0; i < kCopies; ++i)
        copyAsync16(&shared.tokens[step % 2][tokenOf(i)][place(tokenOf(i), chunk)],
                    sources[i] + step * kChunks, tokenOf(i) < job.count);
      commitCopies();
      next[0].load(panels[0], step, steps);
      next[1].load(panels[1], step, steps);
    };

    float sums[kGemmTokens / 8][2][4] = {};
    fetch(0);
    for (int step = 0; step < steps; ++step) {
      const auto first = next[0].fragments(), second = next[1].fragments();
      waitForCopies<0>();
      __syncthreads();
      if (step + 1 < steps)
        fetch(step + 1);
#pragma unroll
      for (int tile = 0; tile < kGemmTokens / 8; ++tile) {
        if (tile % 2 == 0 && 8 * tile >= job.count)
          break;
        const uint4 *token = shared.tokens[step % 2][8 * tile + g];
        const uint4 b[] = {token[place(g, t)], token[place(g, 4 + t)]};
        first.multiply(b, sums[tile][0]);
        second.multiply(b, sums[tile][1]);
      }
    }

    __syncthreads();
#pragma unroll
    for (int i = 0; i < kGemmTokens / 2; ++i)
      shared.sums[i / 4 * 8 + 2 * t + i % 2][warpIndex() * kPanel + 2 * g + i / 2 % 2] = {
          sums[i / 4][0][i % 4], sums[i / 4][1][i % 4]};
    __syncthreads();
    for (int i = threadIdx.x; i < job.count * kPairs; i += kMaxThreads) {
      const Item item = job.item(product, i / kPairs);
      finishPair(product, item, job.rowBlock * kPairs + i % kPairs,
                 shared.sums[i / kPairs][i % kPairs], operandFactor(product.operand, item));
    }
  }
};

template <class Step>
void launchGemm(const Product &product, Queue &queue) {
  using Gemm = TiledGemm<Step>;
  queue.run({.grid = gridOf(product, kGemmTokens, ceilDiv(product.weights.rows, 2 * kPairs)),
             .block = Gemm::kMaxThreads,
             .sharedBytes = sizeof(typename Gemm::Shared)},
            Gemm{product});
}

} // namespace

void tiledGemm(const Product &product, Queue &queue) {
  if (product.weights.type == WeightType::F16)
    return launchGemm<HalfStep<F16>>(product, queue);
  if (product.weights.type == WeightType::BF16)
    return launchGemm<HalfStep<Bf16>>(product, queue);
  if (!withQuantisedType(product.weights.type, [&](auto type) {
        launchGemm<QuantisedStep<decltype(type)::value>>(product, queue);
      }))
    queue.fail("the tiled product has no form for f32 weights");
}

} // namespace attnrt::cuda::products
