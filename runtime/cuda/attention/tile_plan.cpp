#include "runtime/cuda/attention/tile_plan.h"

#include <algorithm>
#include <optional>

namespace attnrt::cuda::attention {
namespace {

/// With this many rows or fewer, a wide tile would leave most of its warps idle.
constexpr int kNarrowRows = 32;
/// Sequences that decode together may differ much in length, so the long ones split even when
/// there are enough tiles to fill the GPU.
constexpr int kBalancingSplits = 8;

CacheType tensorOperand(CacheType type) { return isQuantised(type) ? CacheType::F16 : type; }

struct TileSize {
  CacheType operand;
  int rows;
  int keys = kTileKeys;
  int exchangeBytes = 0;
};

TileMemory layOut(const RowLayout &row, const TileSize &size) {
  const int elementBytes = bitsOf(size.operand) / 8;
  const bool converts = size.operand != row.type;
  TileMemory memory = {.operand = size.operand,
                       .keys = size.keys,
                       .rowBytes = row.bytes(),
                       .queryStride = row.scoredWidth() * elementBytes + 16,
                       .tileStride = row.width() * elementBytes + 16,
                       .bytes = kTileIndices * sizeof(TileIndex)};
  memory.stageStride = converts ? row.bytes() : memory.tileStride;
  const auto take = [&](int bytes) { return (memory.bytes += bytes) - bytes; };
  memory.queries = take(size.rows * memory.queryStride);
  memory.stages = take(2 * size.keys * memory.stageStride);
  memory.converted = converts ? take(size.keys * memory.tileStride) : 0;
  memory.exchange = take(size.exchangeBytes);
  return memory;
}

int exchangeBytes(TileShape shape) {
  const WarpLayout warps = warpsOf(shape);
  const int bytes = kScoresBytes + (shape == TileShape::Float ? kWeightsBytes : 0);
  return warps.dimWarps > 1 ? warps.rowWarps * warps.dimWarps * bytes : 0;
}

int residentBlocks(const TileMemory &memory, int byRegisters, const Hardware &hardware) {
  return hardware.multiprocessors * std::min(byRegisters, blocksThatFit(memory, hardware));
}

FlashPlan chooseTiles(const FlashProblem &problem, const Batch &batch, const Hardware &hardware) {
  const RowLayout &row = problem.layer.row;
  const int tokens = problem.ownKeys ? 1 : batch.tokenCount - batch.sequenceCount + 1;
  const auto plan = [&](TileShape shape, int rows, int keys) {
    const Tiling tiling = tile(problem.heads, problem.layer.heads, rows, tokens);
    const CacheType operand = shape == TileShape::Float ? CacheType::F32 : tensorOperand(row.type);
    return FlashPlan{shape, tiling,
                     layOut(row, {operand, tiling.rows(), keys, exchangeBytes(shape)})};
  };
  const int64_t usualRows = problem.heads / problem.layer.heads *
                            lesser(tokens, ceilDiv(batch.tokenCount, batch.sequenceCount));
  using enum TileShape;
  const auto suits = [&](TileShape shape) {
    return row.type != CacheType::F32 && row.valueWidth() <= warpsOf(shape).valueWidth &&
           (shape == Narrow || usualRows > kNarrowRows);
  };
  // Fewer keys cost barriers, fewer blocks hide less latency, and fewer rows leave warps idle.
  const auto fitting = [&](TileShape shape, int rows, int blocks) -> std::optional<FlashPlan> {
    for (const int keys : {kTileKeys, kTileKeys / 2})
      if (const FlashPlan candidate = plan(shape, rows, keys);
          suits(shape) && blocksThatFit(candidate.memory, hardware) >= blocks)
        return candidate;
    return std::nullopt;
  };
  for (const TileShape shape : {Wide128, Wide256})
    if (const auto found = fitting(shape, warpsOf(shape).rows(), warpsOf(shape).minBlocks))
      return *found;
  for (const TileShape shape : {Wide128, Wide256, Wide512, Narrow})
    for (const int rows :
         {warpsOf(shape).rows(), std::max(warpsOf(shape).rows() / 2, kFragmentRows)})
      if (const auto found = fitting(shape, rows, 1))
        return *found;
  int rows = kFragmentRows;
  int keys = kTileKeys;
  while (keys > 1 && plan(Float, rows, keys).memory.bytes > hardware.sharedBytesPerBlock)
    (keys >= rows ? keys : rows) /= 2;
  return plan(Float, rows, keys);
}

} // namespace

int blocksThatFit(const TileMemory &memory, const Hardware &hardware) {
  constexpr int kReservedBytes = 1024; // for each block; the largest has the rest
  return static_cast<int>((hardware.sharedBytesPerBlock + kReservedBytes) /
                          (memory.bytes + kReservedBytes));
}

FlashPlan planFlash(const FlashProblem &problem, const Batch &batch, const Hardware &hardware) {
  FlashPlan plan = chooseTiles(problem, batch, hardware);
  const RowLayout &row = problem.layer.row;
  // A split reads at least half as much as it writes.
  plan.leastTiles = static_cast<int>(
      ceilDiv(plan.tiling.rows() * partialBytes(row), 2 * plan.memory.keys * row.bytes()));
  int64_t splits = residentBlocks(plan.memory, warpsOf(plan.shape).minBlocks, hardware) /
                   plan.tiling.tileCount(batch);
  if (batch.hasSingleTokens() && batch.sequenceCount > 1 && splits < kBalancingSplits) {
    splits = kBalancingSplits;
    plan.leastTiles = std::max(plan.leastTiles, 8);
  }
  const int64_t resultBytes = int64_t{batch.tokenCount} * problem.heads * partialBytes(row);
  splits = std::min<int64_t>({splits, kMaxSplits, splitsBudget(hardware) / resultBytes,
                              ceilDiv(problem.keys, kTileKeys * plan.leastTiles)});
  plan.splits = static_cast<int>(greater(splits, 1));
  return plan;
}

IndexerPlan planIndexer(const RowLayout &row, int heads, const Batch &batch,
                        const Hardware &hardware) {
  const int tokens = batch.hasSingleTokens() ? 1 : kIndexerWarps;
  TileSize size = {tensorOperand(row.type), 0};
  IndexerPlan plan = {.tiling = {heads, heads, std::min(heads, 64), tokens}};
  const auto fits = [&] {
    size.rows = plan.tiling.rows();
    plan.memory = layOut(row, size);
    return plan.memory.bytes <= hardware.sharedBytesPerBlock;
  };
  while (!fits() && size.keys > kIndexerWarps) {
    if (plan.tiling.rows() > size.keys) {
      plan.tiling.tileHeads = (plan.tiling.tileHeads + 1) / 2;
    } else {
      size.operand = CacheType::F32;
      size.keys /= 2;
    }
  }
  // Twice what is resident evens out sequences of different lengths.
  const int64_t blocks = 2 * residentBlocks(plan.memory, 4, hardware);
  plan.splits = static_cast<int>(lesser(ceilDiv(blocks, batch.runCount(plan.tiling.tileTokens)),
                                        ceilDiv(batch.longest, 2 * kTileKeys)));
  return plan;
}

} // namespace attnrt::cuda::attention
