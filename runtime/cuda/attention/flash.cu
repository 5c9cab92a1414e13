// Attention of a tile of queries over one split of its keys, with an online softmax in base 2.
// Dense, sliding, MoBA, DSA and sketch layers differ only in keysOf().

#include "runtime/cuda/attention/tile_products.cuh"

#include <cfloat>
#include <numbers>

namespace attnrt::cuda::attention {
namespace {

__device__ KeyList keysOf(const FlashTask &task, const QueryTile &tile) {
  const BlockLists &choice = task.choice;
  const int last = task.layer.entriesUpTo(tile.run.lastPosition()) - 1;
  if (last < choice.sparseFrom) {
    const int first = firstInWindow(tile.run.position, task.window, task.chunked);
    return {.count = last + 1 - first, .first = first};
  }
  KeyList list = {.shift = choice.shift, .lastBlock = last >> choice.shift};
  const int heads = task.plan.tiling.heads;
  int blocks = min(choice.lengthAt(last), list.lastBlock + 1);
  if (task.united.counts != nullptr) {
    const int64_t row = tile.firstRow(heads);
    blocks = task.united.counts[row];
    list.blocks = task.united.blocks + row * task.united.rowCapacity;
    list.wanted = task.united.wanted + row * task.united.rowCapacity * UnitedLists::kMaskWords;
  } else {
    list.blocks = choice.lists.at(tile.run.token, tile.firstHead / (heads / choice.selectors));
  }
  // Only the last token's own block is cut short, and it ends the list.
  list.count = ((blocks - 1) << list.shift) + last - (list.lastBlock << list.shift) + 1;
  return list;
}

/// Which keys a warp's rows see.
template <int Fragments>
class Visibility {
public:
  __device__ Visibility(const QueryTile &tile, int firstRow, int rows, const FlashTask &task)
      : firstRow_(firstRow), window_(task.window), chunked_(task.chunked),
        rowMask_(rows > 0 ? ~0U >> (32 - rows) : 0), earliest_(tile.positionOf(firstRow)),
        latest_(tile.positionOf(firstRow + rows - 1)) {
#pragma unroll
    for (int r = 0; r < 2 * Fragments; ++r)
      positions_[r] = tile.positionOf(firstRow + rowOf(r));
  }

  __device__ bool seesAny(const TileIndex &index) const {
    return (wanting(index, 0) | wanting(index, 1)) != 0 && index.positions[0] <= latest_ &&
           index.positions[kTileKeys - 1] >= firstKeyOf(earliest_);
  }

  __device__ void hideOthers(const TileIndex &index, Scores<Fragments> &scores) const {
    const uint32_t wanted[2] = {wanting(index, 0), wanting(index, 1)};
    if ((wanted[0] & wanted[1]) == rowMask_ && index.positions[kTileKeys - 1] <= earliest_ &&
        index.positions[0] >= firstKeyOf(latest_))
      return;
    unsigned reach[2 * Fragments];
#pragma unroll
    for (int r = 0; r < 2 * Fragments; ++r)
      reach[r] = positions_[r] - firstKeyOf(positions_[r]);
#pragma unroll
    for (int i = 0; i < kTileKeys / 4; ++i) {
      const int key = index.positions[columnOf(i)];
#pragma unroll
      for (int r = 0; r < 2 * Fragments; ++r)
        if (static_cast<unsigned>(positions_[r] - key) > reach[r] ||
            (wanted[i / 4] >> rowOf(r) & 1) == 0)
          scores.at(r, i) = -INFINITY;
    }
  }

private:
  __device__ int firstKeyOf(int position) const {
    return firstInWindow(position, window_, chunked_);
  }

  /// The warp's rows that want the first or the second 16 keys.
  __device__ uint32_t wanting(const TileIndex &index, int half) const {
    return index.wanted[half * 16 + firstRow_ / 32] >> firstRow_ % 32 & rowMask_;
  }

  int firstRow_;
  int window_;
  bool chunked_;
  uint32_t rowMask_;
  int earliest_;
  int latest_;
  int positions_[2 * Fragments];
};

template <int Fragments, int Columns>
struct OnlineSoftmax {
  static constexpr int kLaneRows = 2 * Fragments;

  WarpMatrix<Fragments, Columns> values;
  float maximum[kLaneRows];
  float sum[kLaneRows] = {}; // over this lane's keys

  __device__ OnlineSoftmax() {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r)
      maximum[r] = -FLT_MAX; // finite, so a row that has seen no key gives weights of 0, not NaN
  }

  /// Turns scores into weights, and scales what is summed so far to match.
  __device__ __forceinline__ void weigh(Scores<Fragments> &scores) {
    float factor[kLaneRows];
    bool grew = false;
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      float largest = maximum[r];
#pragma unroll
      for (int i = 0; i < kTileKeys / 4; ++i)
        largest = fmaxf(largest, scores.at(r, i));
      largest = warpMax<4>(largest);
      grew |= largest > maximum[r];
      factor[r] = fastExp2(maximum[r] - largest);
      maximum[r] = largest;
      sum[r] *= factor[r];
#pragma unroll
      for (int i = 0; i < kTileKeys / 4; ++i) {
        scores.at(r, i) = fastExp2(scores.at(r, i) - largest);
        sum[r] += scores.at(r, i);
      }
    }
    if (!__any_sync(kFullWarp, grew))
      return;
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r)
#pragma unroll
      for (int i = 0; i < Columns / 4; ++i)
        values.at(r, i) *= factor[r];
  }
};

template <class Operand, TileShape Shape>
struct Flash {
  static constexpr int kMaxThreads = warpsOf(Shape).threads();
  static constexpr int kMinBlocks = warpsOf(Shape).minBlocks;
  static constexpr int kDimWarps = warpsOf(Shape).dimWarps;
  static constexpr int kFragments = warpsOf(Shape).fragments;
  static constexpr int kWarpRows = warpsOf(Shape).warpRows();
  static constexpr int kColumns = warpsOf(Shape).valueWidth / kDimWarps;
  using Softmax = OnlineSoftmax<kFragments, kColumns>;

  FlashTask task;

  __device__ void run() const {
    const TileMemory &memory = task.plan.memory;
    const RowLayout &layout = task.layer.row;
    const QueryTile tile = tileAt(task.batch, task.plan.tiling, blockIdx.x / task.plan.splits);
    if (tile.run.count <= 0)
      return;
    const KeyTiles<Operand, kMaxThreads> tiles = {
        task.layer, memory, task.unpaged, tile.run.sequence, tile.kvHead, keysOf(task, tile)};
    const TileRange range =
        splitTiles(tiles.count(), split(), task.plan.splits, task.plan.leastTiles);
    if (range.begin == range.end) {
      for (int row = threadIdx.x; row < tile.rows(); row += kMaxThreads)
        storeAs(task.partials.softmax + 2 * partialOf(tile, row), make_float2(-FLT_MAX, 0));
      return;
    }

    const int rows = min(tile.rows() - firstRow(), kWarpRows);
    const SharedRows queries = {sharedMemory() + memory.queries + firstRow() * memory.queryStride,
                                memory.queryStride, rows};
    const Visibility<kFragments> visibility(tile, firstRow(), rows, task);
    Softmax softmax;
    if (task.sinks != nullptr && split() == 0)
      addSinks(tile, softmax);
    const auto attend = [&](int, const TileIndex &index, const std::byte *operands) {
      const bool works = visibility.seesAny(index);
      Scores<kFragments> scores;
      if (works)
        multiplyKeys<Operand>(
            queries,
            {operands + layout.scoredOffset * sizeof(Operand), memory.tileStride, memory.keys},
            share(layout.scoredWidth()), scores);
      if constexpr (kDimWarps > 1)
        addShares(scores, works ? rows : 0);
      if (!works)
        return;
      if (task.softCap != 0)
        cap(scores);
      visibility.hideOthers(index, scores);
      softmax.weigh(scores);
      const SharedRows values = {operands, memory.tileStride, memory.keys};
      if constexpr (std::is_same_v<Operand, float>)
        multiplyValues(scores, rows, weightsStaging(), values, share(layout.valueWidth()),
                       softmax.values);
      else
        multiplyValues<Operand>(scores, values, share(layout.valueWidth()), softmax.values);
    };
    tiles.forEach(range, [&] { loadQueries(tile); }, attend);
    writeResults(tile, softmax);
  }

private:
  __device__ int split() const { return blockIdx.x % task.plan.splits; }
  __device__ int firstRow() const { return warpIndex() / kDimWarps * kWarpRows; }
  __device__ Share<kDimWarps> share(int width) const { return {warpIndex() % kDimWarps, width}; }
  __device__ std::byte *scoresOf(int warp) const {
    return sharedMemory() + task.plan.memory.exchange + warp * kScoresBytes;
  }
  __device__ float *weightsStaging() const {
    return reinterpret_cast<float *>(scoresOf(kMaxThreads / kWarpSize) +
                                     warpIndex() * kWeightsBytes);
  }
  __device__ int64_t queryOf(const QueryTile &tile, int row) const {
    return int64_t{tile.tokenOf(row)} * task.plan.tiling.heads + tile.headOf(row);
  }
  __device__ int64_t partialOf(const QueryTile &tile, int row) const {
    return queryOf(tile, row) * task.partials.splits + task.partials.first + split();
  }

  /// A sink is the first key of its softmax, and has no value. A row's four lanes each take a part.
  __device__ __forceinline__ void addSinks(const QueryTile &tile, Softmax &softmax) const {
#pragma unroll
    for (int r = 0; r < Softmax::kLaneRows; ++r) {
      const float sink = task.sinks[tile.headOf(firstRow() + rowOf(r))];
      softmax.maximum[r] = sink * std::numbers::log2e_v<float>;
      softmax.sum[r] = 0.25F;
    }
  }

  __device__ __forceinline__ void cap(Scores<kFragments> &scores) const {
    const float inverse = 1 / task.softCap;
#pragma unroll
    for (int r = 0; r < Softmax::kLaneRows; ++r)
#pragma unroll
      for (int i = 0; i < kTileKeys / 4; ++i)
        scores.at(r, i) = task.softCap * tanhf(scores.at(r, i) * inverse);
  }

  __device__ void loadQueries(const QueryTile &tile) const {
    const TileMemory &memory = task.plan.memory;
    std::byte *queries = sharedMemory() + memory.queries;
    if constexpr (kDimWarps > 1)
      if (task.queries.out == nullptr) {
        for (int row = warpIndex(); row < tile.rows(); row += kMaxThreads / kWarpSize)
          prepareQuery(task.queries, tile.tokenOf(row), tile.headOf(row),
                       reinterpret_cast<float *>(scoresOf(warpIndex())),
                       queries + row * memory.queryStride);
        return;
      }
    const int bytes = task.layer.row.scoredWidth() * sizeof(Operand);
    for (int row = threadIdx.x / kRowLanes; row < tile.rows(); row += kMaxThreads / kRowLanes)
      copyRowAsync(queries + row * memory.queryStride,
                   task.queries.out + queryOf(tile, row) * bytes, bytes);
  }

  /// Adds up the scores of the warps that share these rows. All add in one order, since their
  /// softmaxes must agree.
  __device__ __forceinline__ void addShares(Scores<1> &scores, int rows) const {
    const auto cell = [&](int warp, int r, int i) {
      return scoresOf(warp) + ((r * 2 + i / 4) * kWarpSize + laneIndex()) * sizeof(float4);
    };
#pragma unroll
    for (int r = 0; r < 2; ++r)
#pragma unroll
      for (int i = 0; i < 8; i += 4)
        if (rowOf(r) < rows)
          storeAs(cell(warpIndex(), r, i), make_float4(scores.at(r, i), scores.at(r, i + 1),
                                                       scores.at(r, i + 2), scores.at(r, i + 3)));
    __syncthreads();
    scores = {};
#pragma unroll
    for (int r = 0; r < 2; ++r)
#pragma unroll
      for (int i = 0; i < 8; i += 4)
#pragma unroll
        for (int part = 0; part < kDimWarps; ++part)
          if (rowOf(r) < rows) {
            const auto terms =
                loadAs<float4>(cell(warpIndex() / kDimWarps * kDimWarps + part, r, i));
            scores.at(r, i) += terms.x;
            scores.at(r, i + 1) += terms.y;
            scores.at(r, i + 2) += terms.z;
            scores.at(r, i + 3) += terms.w;
          }
  }

  __device__ __forceinline__ void writeResults(const QueryTile &tile, Softmax &softmax) const {
    const RowLayout &layout = task.layer.row;
    const Share<kDimWarps> columns = share(layout.valueDim);
#pragma unroll
    for (int r = 0; r < Softmax::kLaneRows; ++r) {
      const float sum = warpSum<4>(softmax.sum[r]);
      const int row = firstRow() + rowOf(r);
      if (row >= tile.rows())
        continue;
      float *out = task.out.at(tile.tokenOf(row), tile.headOf(row));
      if (task.partials.values != nullptr) {
        const int64_t partial = partialOf(tile, row);
        out = task.partials.values + partial * layout.valueWidth();
        if (columns.part == 0 && laneIndex() % 4 == 0)
          storeAs(task.partials.softmax + 2 * partial, make_float2(softmax.maximum[r], sum));
      }
      // A sum of 0, where every score is -infinity, gives NaN as the formula does.
      const float factor = 1 / sum;
#pragma unroll
      for (int i = 0; i < kColumns / 4; ++i)
        if (const int column = valueColumn(columns, i / 2 * 8) + columnOf(i % 2);
            column < columns.width)
          out[column] = softmax.values.at(r, i) * factor;
    }
  }
};

template <class Operand, TileShape Shape>
void enqueueAs(const FlashTask &task, Queue &queue) {
  queue.run({.grid = blocksFor(task.plan.tiling.tileCount(task.batch) * task.plan.splits),
             .block = Flash<Operand, Shape>::kMaxThreads,
             .sharedBytes = static_cast<size_t>(task.plan.memory.bytes)},
            Flash<Operand, Shape>{task});
}

template <TileShape Shape>
void enqueueOnTensorCores(const FlashTask &task, Queue &queue) {
  if (task.plan.memory.operand == CacheType::BF16)
    enqueueAs<Bf16, Shape>(task, queue);
  else
    enqueueAs<F16, Shape>(task, queue);
}

} // namespace

void enqueue(const FlashTask &task, Queue &queue) {
  switch (task.plan.shape) {
  case TileShape::Float:
    return enqueueAs<float, TileShape::Float>(task, queue);
  case TileShape::Narrow:
    return enqueueOnTensorCores<TileShape::Narrow>(task, queue);
  case TileShape::Wide128:
    return enqueueOnTensorCores<TileShape::Wide128>(task, queue);
  case TileShape::Wide256:
    return enqueueOnTensorCores<TileShape::Wide256>(task, queue);
  case TileShape::Wide512:
    return enqueueOnTensorCores<TileShape::Wide512>(task, queue);
  }
}

} // namespace attnrt::cuda::attention
