#pragma once

#include "runtime/cuda/attention/batch.h"
#include "runtime/cuda/attention/page_layout.h"
#include "runtime/cuda/device/types.h"
#include "runtime/cuda/queue.h"

// How a launch cuts queries and keys into tiles, and where a block keeps them.
namespace attnrt::cuda::attention {

/// Keys in a tile: one for each lane to find.
inline constexpr int kTileKeys = 32;
/// The rows of one tensor-core product.
inline constexpr int kFragmentRows = 16;

/// The warps of a block. Those of one `rowWarp` share their rows: each takes a part of the key's
/// dimensions and of the value's, and they add their scores up through shared memory.
struct WarpLayout {
  int rowWarps;
  int dimWarps;
  int fragments;  // in a warp
  int valueWidth; // the most that its registers hold
  int minBlocks;  // resident on a multiprocessor, as far as registers go

  constexpr int threads() const { return rowWarps * dimWarps * kWarpSize; }
  constexpr int warpRows() const { return fragments * kFragmentRows; }
  constexpr int rows() const { return rowWarps * warpRows(); }
};

enum class TileShape : uint8_t {
  Float,  // f32 arithmetic, for f32 caches and for heads too large for the others
  Narrow, // few rows, bound by memory: decode
  Wide128,
  Wide256,
  Wide512,
};

constexpr WarpLayout warpsOf(TileShape shape) {
  switch (shape) {
  case TileShape::Narrow:
    return {.rowWarps = 1, .dimWarps = 4, .fragments = 1, .valueWidth = 512, .minBlocks = 3};
  case TileShape::Wide128:
    return {.rowWarps = 4, .dimWarps = 1, .fragments = 2, .valueWidth = 128, .minBlocks = 2};
  case TileShape::Wide256:
    return {.rowWarps = 4, .dimWarps = 1, .fragments = 1, .valueWidth = 256, .minBlocks = 2};
  case TileShape::Wide512:
    return {.rowWarps = 4, .dimWarps = 2, .fragments = 1, .valueWidth = 512, .minBlocks = 1};
  default:
    return {.rowWarps = 1, .dimWarps = 4, .fragments = 1, .valueWidth = 1024, .minBlocks = 2};
  }
}

/// A tile of queries is a run of one sequence's tokens by heads of one KV head. Its row r is token
/// r / tileHeads and head r % tileHeads. A group that is cut into several tiles has runs of one.
struct Tiling {
  int heads = 0;
  int group = 0;
  int tileHeads = 0;
  int tileTokens = 0;

  constexpr int groupTiles() const { return (group + tileHeads - 1) / tileHeads; }
  constexpr int headTiles() const { return heads / group * groupTiles(); }
  constexpr int rows() const { return tileHeads * tileTokens; }
  constexpr int64_t tileCount(const Batch &batch) const {
    return int64_t{batch.runCount(tileTokens)} * headTiles();
  }
};

/// Tiles of at most `rows` rows and `tokens` tokens.
constexpr Tiling tile(int heads, int kvHeads, int rows, int tokens) {
  const int group = heads / kvHeads;
  const auto tileHeads = static_cast<int>(lesser(group, rows));
  return {heads, group, tileHeads, static_cast<int>(lesser(rows / tileHeads, tokens))};
}

/// Where the keys of one tile are. Slots past its last key repeat that key's row.
struct TileIndex {
  static constexpr int kNoKey = INT32_MAX;

  const std::byte *rows[kTileKeys];
  int positions[kTileKeys];
  /// Word i % 4 of the mask of the query rows that want key i. Each 16 keys have one mask.
  uint32_t wanted[kTileKeys];
};

/// The tiles being multiplied, copied and looked up, rounded up to a power of two.
inline constexpr int kTileIndices = 4;

/// A block's shared memory, which starts with its TileIndices. All but `keys` are in bytes.
///
/// Strides are odd multiples of 16, so the eight rows of an ldmatrix lie in different banks.
struct TileMemory {
  CacheType operand = CacheType::F32; // of queries, keys and values here: F32, F16 or BF16
  int keys = 0;                       // kTileKeys or half that; in f32, any power of two
  int rowBytes = 0;                   // in the cache
  int queryStride = 0;
  int tileStride = 0;
  int stageStride = 0;
  int queries = 0;
  int stages = 0;    // two tiles as the cache has them
  int converted = 0; // one as operands, or 0 if they are that already
  int exchange = 0;
  int bytes = 0;
};

/// What a warp needs to pass on its scores, and in f32 its weights too.
inline constexpr int kScoresBytes = kFragmentRows * kTileKeys * sizeof(float);
inline constexpr int kWeightsStride = kTileKeys + 1;
inline constexpr int kWeightsBytes = kFragmentRows * kWeightsStride * sizeof(float);

struct FlashPlan {
  TileShape shape = TileShape::Float;
  Tiling tiling;
  TileMemory memory;
  int splits = 1;     // blocks that share a query tile's keys
  int leastTiles = 1; // of keys, in a split
};

/// What all splits' results may take. A result that is not split is not counted.
constexpr int64_t splitsBudget(const Hardware &hardware) { return workingBytes(hardware) / 4; }
inline constexpr int kMaxSplits = 128;

/// Of one split of one row: its values, and its softmax's maximum and sum.
constexpr int64_t partialBytes(const RowLayout &row) { return (row.valueWidth() + 2) * 4; }

/// With `ownKeys`, tokens share no keys and so no tile. None has more than `keys`.
struct FlashProblem {
  LayerView layer;
  int heads = 0;
  int keys = 0;
  bool ownKeys = false;
};

/// In one multiprocessor's shared memory.
int blocksThatFit(const TileMemory &memory, const Hardware &hardware);

FlashPlan planFlash(const FlashProblem &problem, const Batch &batch, const Hardware &hardware);

/// Each warp of the indexer has one token, and passes over the keys once for each `tileHeads`.
inline constexpr int kIndexerWarps = 4;

struct IndexerPlan {
  Tiling tiling;
  TileMemory memory;
  int splits = 1;
};

IndexerPlan planIndexer(const RowLayout &row, int heads, const Batch &batch,
                        const Hardware &hardware);

} // namespace attnrt::cuda::attention
