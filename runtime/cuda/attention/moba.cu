// What MoBA needs around its top-k: the blocks' scores before it, and after it the list of a tile
// of queries, or a mask.

#include "runtime/cuda/attention/batch.cuh"

namespace attnrt::cuda::attention {
namespace {

/// A block multiplies one page of summaries by a tile of selectors, in f32. A thread has one
/// summary and a quarter of its dimensions.
struct ScoreBlocks {
  static constexpr int kRows = 16;
  static constexpr int kParts = 4;
  static constexpr int kMaxThreads = kParts * kPageRows;
  using Sums = float[kParts][kRows][kPageRows];

  BlockScoresTask task;
  Tiling tiling;
  int pages;

  __device__ void run() const {
    const QueryTile tile = tileAt(task.batch, tiling, blockIdx.x / pages);
    const int page = blockIdx.x % pages;
    const int endBlock = tile.run.lastPosition() >> task.choice.shift;
    if (tile.run.count <= 0 || tile.run.lastPosition() < task.choice.sparseFrom ||
        page * kPageRows >= endBlock)
      return;
    const int slot = threadIdx.x % kPageRows;
    const int part = threadIdx.x / kPageRows;
    const int block = page * kPageRows + slot;
    Sums &shared = *sharedMemory<Sums>();
    if (block < endBlock)
      multiply(tile, block, part, shared[part]);
    __syncthreads();
    for (int row = part; row < tile.rows() && block < endBlock; row += kParts) {
      float score = 0;
#pragma unroll
      for (const auto &partScores : shared)
        score += partScores[row][slot];
      task.scores[selectorOf(tile, row) * task.stride + block] = score;
    }
  }

  __device__ int64_t selectorOf(const QueryTile &tile, int row) const {
    return int64_t{tile.tokenOf(row)} * tiling.heads + tile.headOf(row);
  }

  /// The summary is held in registers, 32 elements at a time, so that all their loads overlap.
  __device__ void multiply(const QueryTile &tile, int block, int part,
                           float (&sums)[kRows][kPageRows]) const {
    constexpr int kHeld = 32;
    const int width = task.layer.row.scoredWidth();
    const int share = width / kParts; // a multiple of 4
    const float *summary = reinterpret_cast<const float *>(
                               tile.run.sequence.summaryPage(task.layer.index, block / kPageRows)) +
                           task.layer.summaryOffset(tile.kvHead, block) + part * share * kPageRows;
    for (int first = 0; first < share; first += kHeld) {
      float held[kHeld];
#pragma unroll
      for (int i = 0; i < kHeld; ++i)
        held[i] = first + i < share ? __ldg(summary + (first + i) * kPageRows) : 0;
      for (int row = 0; row < tile.rows(); ++row) {
        const float *selector =
            task.selectors + selectorOf(tile, row) * width + part * share + first;
        float sum = first == 0 ? 0 : sums[row][block % kPageRows];
#pragma unroll
        for (int i = 0; i < kHeld; i += 4) {
          const float4 q = first + i < share ? loadAs<float4>(selector + i) : float4{};
          sum += q.x * held[i] + q.y * held[i + 1] + q.z * held[i + 2] + q.w * held[i + 3];
        }
        sums[row][block % kPageRows] = sum;
      }
    }
  }
};

/// A block for each tile of queries. It goes through the key blocks with a thread for each.
struct Unite {
  static constexpr int kMaxThreads = 1024;
  static constexpr int kWords = UnitedLists::kMaskWords;
  UniteTask task;

  __device__ void run() const {
    const BlockLists &choice = task.choice;
    const QueryTile tile = tileAt(task.batch, task.tiling, blockIdx.x);
    if (tile.run.count <= 0 || tile.run.lastPosition() < choice.sparseFrom)
      return;
    int *warpCounts = sharedMemory<int>();
    uint32_t *masks = sharedMemory<uint32_t>() + kWarpSize; // [threads][kWords]
    uint32_t *own = masks + threadIdx.x * kWords;
    const int denseRows = max(choice.sparseFrom - tile.run.position, 0) * tile.heads;
    const int64_t firstRow = tile.firstRow(task.tiling.heads);
    int count = 0;
    for (int first = 0; first <= tile.run.lastPosition() >> choice.shift; first += blockDim.x) {
      const int block = first + threadIdx.x;
      // Rows that are still dense want every block up to the last such position.
      const int rows = block <= (choice.sparseFrom - 1) >> choice.shift ? denseRows : 0;
      for (int word = 0; word < kWords; ++word)
        own[word] = static_cast<uint32_t>((uint64_t{1} << min(max(rows - 32 * word, 0), 32)) - 1);
      __syncthreads();
      mark(tile, denseRows, first, masks);
      __syncthreads();

      const auto mask = loadAs<uint4>(own);
      const bool isWanted = (mask.x | mask.y | mask.z | mask.w) != 0;
      const unsigned ballot = __ballot_sync(kFullWarp, isWanted);
      if (laneIndex() == 0)
        warpCounts[warpIndex()] = __popc(ballot);
      __syncthreads();
      int before = count + __popc(ballot & ((1U << laneIndex()) - 1));
      for (int warp = 0; warp < static_cast<int>(blockDim.x) / kWarpSize; ++warp) {
        before += warp < warpIndex() ? warpCounts[warp] : 0;
        count += warpCounts[warp];
      }
      if (isWanted) {
        const int64_t entry = firstRow * task.out.rowCapacity + before;
        task.out.blocks[entry] = static_cast<float>(block);
        storeAs(task.out.wanted + entry * kWords, mask);
      }
    }
    if (threadIdx.x == 0)
      task.out.counts[firstRow] = count;
  }

  __device__ void mark(const QueryTile &tile, int firstRow, int firstBlock, uint32_t *masks) const {
    const BlockLists &choice = task.choice;
    const int selectorHeads = task.tiling.heads / choice.selectors;
    for (int i = threadIdx.x; i < (tile.rows() - firstRow) * choice.length; i += blockDim.x) {
      const int row = firstRow + i / choice.length;
      const float *list = choice.lists.at(tile.tokenOf(row), tile.headOf(row) / selectorHeads);
      const unsigned offset = static_cast<int>(list[i % choice.length]) - firstBlock;
      if (offset < blockDim.x)
        atomicOr(masks + offset * kWords + row / 32, 1U << row % 32);
    }
  }
};

/// A block for each head of each token.
struct WriteBlockMask {
  static constexpr int kMaxThreads = 64;
  BlockMaskTask task;

  __device__ void run() const {
    const BlockLists &choice = task.choice;
    const int position = task.positions[blockIdx.x];
    const bool isDense = position < choice.sparseFrom;
    float *out = task.out.at(blockIdx.x, blockIdx.y);
    for (int key = threadIdx.x; key < task.keys; key += kMaxThreads)
      out[key] = isDense && key <= position ? 1 : 0;
    if (isDense)
      return;
    __syncthreads();
    const float *list = choice.lists.at(blockIdx.x, blockIdx.y / (task.heads / choice.selectors));
    for (int slot = threadIdx.x; slot < choice.lengthAt(position) << choice.shift;
         slot += kMaxThreads) {
      const int key = static_cast<int>(list[slot >> choice.shift]) << choice.shift |
                      (slot & ((1 << choice.shift) - 1));
      if (key <= position)
        out[key] = 1;
    }
  }
};

} // namespace

void enqueue(const BlockScoresTask &task, Queue &queue) {
  const Tiling tiling =
      tile(task.choice.selectors, task.layer.heads, ScoreBlocks::kRows, ScoreBlocks::kRows);
  const auto pages = static_cast<int>(ceilDiv(task.stride, kPageRows));
  queue.run({.grid = blocksFor(tiling.tileCount(task.batch) * pages),
             .block = ScoreBlocks::kMaxThreads,
             .sharedBytes = sizeof(ScoreBlocks::Sums)},
            ScoreBlocks{task, tiling, pages});
}

void enqueue(const UniteTask &task, Queue &queue) {
  const int64_t blocks = ((task.batch.longest - 1) >> task.choice.shift) + 1;
  const auto threads =
      static_cast<unsigned>(lesser(roundUp(blocks, kWarpSize), Unite::kMaxThreads));
  queue.run({.grid = blocksFor(task.tiling.tileCount(task.batch)),
             .block = threads,
             .sharedBytes = (kWarpSize + threads * Unite::kWords) * sizeof(uint32_t)},
            Unite{task});
}

void enqueue(const BlockMaskTask &task, Queue &queue) {
  queue.run({.grid = dim3(task.tokens, task.heads), .block = WriteBlockMask::kMaxThreads},
            WriteBlockMask{task});
}

} // namespace attnrt::cuda::attention
