// The scores of DeepSeek's indexer, over the same tiles of keys as attention.

#include "runtime/cuda/attention/tile_products.cuh"

namespace attnrt::cuda::attention {
namespace {

/// Adds up the 8 rows that a warp's lanes hold of 32 columns. Lane 4g + t is left with the sum of
/// column columnOf(g): each exchange halves what it keeps, so seven shuffles do.
__device__ __forceinline__ float sumRows(float (&sums)[8]) {
#pragma unroll
  for (int kept = 4; kept > 0; kept /= 2) {
    const bool upper = (laneIndex() & (4 * kept)) != 0;
#pragma unroll
    for (int i = 0; i < kept; ++i)
      sums[i] = (upper ? sums[i + kept] : sums[i]) +
                __shfl_xor_sync(kFullWarp, upper ? sums[i] : sums[i + kept], 4 * kept);
  }
  return sums[0];
}

/// A block takes a few tokens and one split of their keys. A warp scores all heads of one token.
template <class Operand>
struct Indexer {
  static constexpr int kMaxThreads = kIndexerWarps * kWarpSize;
  static constexpr int kMinBlocks = 4;
  static constexpr int kFragments = std::is_same_v<Operand, float> ? 1 : 2;
  IndexerTask task;

  __device__ void run() const {
    const Tiling &tiling = task.plan.tiling;
    const TokenRun tokens = runAt(task.batch, blockIdx.x, tiling.tileTokens);
    const int entries = task.layer.entriesUpTo(tokens.lastPosition());
    if (tokens.count <= 0 || entries <= task.topK)
      return;
    const KeyTiles<Operand, kMaxThreads> tiles = {
        task.layer, task.plan.memory, {}, tokens.sequence, 0, {.count = entries}};
    const TileRange range = splitTiles(tiles.count(), blockIdx.y, gridDim.y, 1);
    if (range.begin == range.end)
      return;
    for (int firstHead = 0; firstHead < tiling.heads; firstHead += tiling.tileHeads) {
      const QueryTile queries = {tokens, 0, firstHead,
                                 min(tiling.tileHeads, tiling.heads - firstHead)};
      const auto score = [&](int tile, const TileIndex &index, const std::byte *operands) {
        // Warps take turns at a lone token, so that all the multiprocessor's tensor cores work.
        const int token = (warpIndex() + tile) % kIndexerWarps;
        if (token < tokens.count)
          scoreTile(queries, token, index, operands);
      };
      tiles.forEach(range, [&] { loadQueries(queries); }, score);
      __syncthreads();
    }
  }

private:
  __device__ std::byte *queryRow(int row) const {
    return sharedMemory() + task.plan.memory.queries + row * task.plan.memory.queryStride;
  }

  __device__ void loadQueries(const QueryTile &tile) const {
    const int bytes = task.layer.row.scoredWidth() * sizeof(Operand);
    for (int row = threadIdx.x / kRowLanes; row < tile.rows(); row += kMaxThreads / kRowLanes) {
      const int64_t query = int64_t{tile.tokenOf(row)} * task.plan.tiling.heads + tile.headOf(row);
      copyRowAsync(queryRow(row), task.queries + query * bytes, bytes);
    }
  }

  __device__ __forceinline__ void scoreTile(const QueryTile &tile, int token,
                                            const TileIndex &index,
                                            const std::byte *operands) const {
    const TileMemory &memory = task.plan.memory;
    const RowLayout &layout = task.layer.row;
    const SharedRows keys = {operands + layout.scoredOffset * sizeof(Operand), memory.tileStride,
                             memory.keys};
    const float *weights = task.weights.at(tile.run.token + token) + tile.firstHead;
    float sums[kTileKeys / 4] = {};
#pragma unroll 1
    for (int head = 0; head < tile.heads; head += kFragments * kFragmentRows) {
      const SharedRows queries = {queryRow(token * tile.heads + head), memory.queryStride,
                                  tile.heads - head};
      float weight[2 * kFragments];
#pragma unroll
      for (int r = 0; r < 2 * kFragments; ++r)
        weight[r] = rowOf(r) < queries.count ? __ldg(weights + head + rowOf(r)) : 0;
      Scores<kFragments> scores;
      multiplyKeys<Operand>(queries, keys, Share<1>{0, layout.scoredWidth()}, scores);
#pragma unroll
      for (int r = 0; r < 2 * kFragments; ++r)
#pragma unroll
        for (int i = 0; i < kTileKeys / 4; ++i)
          sums[i] += weight[r] * (scores.at(r, i) <= 0 ? 0 : scores.at(r, i)); // keeps a NaN
    }
    const float sum = sumRows(sums);
    const int position = index.positions[columnOf(laneIndex() / 4)];
    if (position == TileIndex::kNoKey)
      return;
    float &score = task.scores[int64_t{tile.run.token + token} * task.stride +
                               (position >> task.layer.strideShift)];
    score = tile.firstHead == 0 ? sum : score + sum;
  }
};

template <class Operand>
void enqueueAs(const IndexerTask &task, Queue &queue) {
  queue.run({.grid = dim3(task.batch.runCount(task.plan.tiling.tileTokens), task.plan.splits),
             .block = Indexer<Operand>::kMaxThreads,
             .sharedBytes = static_cast<size_t>(task.plan.memory.bytes)},
            Indexer<Operand>{task});
}

} // namespace

void enqueue(const IndexerTask &task, Queue &queue) {
  if (task.plan.memory.operand == CacheType::F32)
    enqueueAs<float>(task, queue);
  else if (task.plan.memory.operand == CacheType::F16)
    enqueueAs<F16>(task, queue);
  else
    enqueueAs<Bf16>(task, queue);
}

} // namespace attnrt::cuda::attention
