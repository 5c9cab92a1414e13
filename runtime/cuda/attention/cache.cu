// Writes tokens to the pages of page_layout.h, and reads them back.

#include "runtime/cuda/attention/heads.cuh"

namespace attnrt::cuda::attention {
namespace {

/// A value or a key: where it starts in a row, and its length.
struct Part {
  int offset;
  int dim;
  bool isKey;
};

__device__ Part partOf(const RowLayout &layout, bool isKey) {
  return isKey ? Part{layout.keyOffset(), layout.keyDim, true} : Part{0, layout.valueDim, false};
}

__device__ float roundedToF16(float x) { return toFloat(fromFloat<F16>(x)); }

/// Rounds `values` to codes between their extremes.
__device__ void quantise(const RowLayout &layout, const Part &part, float *values, std::byte *row) {
  spreadOutliers(values, part.dim);
  float least = INFINITY;
  float greatest = -INFINITY;
  bool hasNan = false;
  for (int i = laneIndex(); i < part.dim; i += kWarpSize) {
    least = fminf(least, values[i]);
    greatest = fmaxf(greatest, values[i]);
    hasNan |= isnan(values[i]);
  }
  least = -warpMax(-least);
  greatest = warpMax(hasNan ? INFINITY : greatest);
  const int bits = bitsOf(layout.type);
  const auto half = static_cast<float>(1 << (bits - 1));
  const float scale = roundedToF16((greatest - least) / (2 * half - 1));
  const float zero = roundedToF16(least + half * scale);
  // Tiles of codes become f16.
  const bool fits = fabsf(zero) + half * scale < overflowBound(CacheType::F16);
  if (laneIndex() == 0)
    storeAs(row + layout.bytes() - (part.isKey ? 4 : kScalesBytes),
            pack2<F16>(scale, fits ? zero : NAN));

  const int perWord = 32 / bits;
  for (int first = laneIndex() * perWord; first < padded(part.dim); first += kWarpSize * perWord) {
    uint32_t word = 0;
    for (int i = 0; i < perWord; ++i) {
      const float code = scale > 0 ? rintf((values[first + i] - zero) / scale) : 0;
      word |= static_cast<uint32_t>(fminf(fmaxf(code, -half), half - 1) + half) << (i * bits);
    }
    storeAs(row + (part.offset + first) * bits / 8, word);
  }
}

/// A block takes one head of a run of tokens, some at a time, with a warp for each key and each
/// value. With summaries its run is moved to the bounds of their blocks, so that one thread adds
/// up each element, in order.
struct Append {
  static constexpr int kMaxThreads = 512;
  AppendTask task;
  int runTokens;

  __device__ int roundTokens() const { return blockDim.x / (2 * kWarpSize); }

  __device__ void run() const {
    const RowLayout &layout = task.layer.row;
    const TokenRun tokens = runAt(task.batch, blockIdx.x, runTokens);
    if (tokens.count <= 0)
      return;
    const DeviceSequence &sequence = tokens.sequence;
    const auto aligned = [&](int position) {
      return task.summaryBlock > 0 ? (position + runTokens - 1) & -runTokens : position;
    };
    const int begin =
        tokens.position == sequence.firstPosition ? tokens.position : aligned(tokens.position);
    const int end =
        min(aligned(tokens.position + tokens.count), sequence.firstPosition + sequence.tokenCount);

    const Part part = partOf(layout, warpIndex() % 2 == 0);
    float *values = sharedMemory<float>() + warpIndex() / 2 * layout.width() + part.offset;
    for (int first = begin; first < end; first += roundTokens()) {
      const int position = first + warpIndex() / 2;
      const bool works = position < end && part.dim > 0 && task.layer.keeps(position);
      std::byte *page =
          works ? sequence.tokenPage(task.layer.index, position / kPageRows) : nullptr;
      if (works)
        loadHead(part.isKey ? task.keys : task.values, tokens.token + position - tokens.position,
                 blockIdx.y, part.dim, values);
      if (task.summaryBlock > 0) {
        __syncthreads();
        summarise(sequence, first, min(first + roundTokens(), end));
        __syncthreads();
      }
      if (works)
        write(part, values, page + task.layer.rowOffset(blockIdx.y, position));
      __syncwarp();
    }
  }

  __device__ void write(const Part &part, float *values, std::byte *row) const {
    const RowLayout &layout = task.layer.row;
    if (isQuantised(layout.type))
      return quantise(layout, part, values, row);
    for (int i = 2 * laneIndex(); i < padded(part.dim); i += 2 * kWarpSize)
      storePair(layout.type, row, part.offset + i, values[i], values[i + 1]);
  }

  __device__ void summarise(const DeviceSequence &sequence, int begin, int end) const {
    const RowLayout &layout = task.layer.row;
    const int size = task.summaryBlock;
    const int leadWidth = padded(layout.leadDim);
    const int scoredDim = layout.leadDim + layout.keyDim;
    for (int column = threadIdx.x; column < layout.scoredWidth(); column += blockDim.x) {
      const float *staged = sharedMemory<float>() + layout.scoredOffset + column;
      // Padding is 0 under any weight.
      const int element =
          min(column < leadWidth ? column : column - leadWidth + layout.leadDim, scoredDim - 1);
      for (int position = begin; position < end;) {
        const int block = position / size;
        auto *page =
            reinterpret_cast<float *>(sequence.summaryPage(task.layer.index, block / kPageRows));
        float *summary = page + task.layer.summaryOffset(blockIdx.y, block) + column * kPageRows;
        const auto trail = [&] {
          return page + task.layer.trailOffset(blockIdx.y, position) + column;
        };
        const bool rewinds = sequence.wasCutBack && position == sequence.firstPosition;
        float sum = position == block * size ? 0 : *(rewinds ? trail() : summary);
        for (const int stop = min(end, (block + 1) * size); position < stop; ++position) {
          if (sequence.tokenCount <= kTrailEntries)
            *trail() = sum;
          const int64_t gateRow = int64_t{blockIdx.y} * size + position - block * size;
          const float weight =
              task.summaryGate != nullptr ? task.summaryGate[gateRow * scoredDim + element] : 1;
          sum = fmaf(weight, staged[(position - begin) * layout.width()], sum);
        }
        *summary = sum;
      }
    }
  }
};

constexpr int kRowWarps = 4;

/// A warp for each head of each position.
struct Read {
  static constexpr int kMaxThreads = kRowWarps * kWarpSize;
  ReadTask task;

  __device__ void run() const {
    const RowLayout &layout = task.layer.row;
    const int index = blockIdx.x * kRowWarps + warpIndex();
    if (index >= task.count)
      return;
    const int position = task.first + index;
    const bool kept = position >= task.firstKept && task.layer.keeps(position);
    const Part part = partOf(layout, task.readsKeys);
    float *values = sharedMemory<float>() + warpIndex() * layout.width();
    if (kept) {
      const std::byte *row = task.sequence->tokenPage(task.layer.index, position / kPageRows) +
                             task.layer.rowOffset(blockIdx.y, position);
      for (int column = 8 * laneIndex(); column < part.dim; column += 8 * kWarpSize) {
        const Eight eight = readEight(layout, row, part.offset + column);
#pragma unroll
        for (int i = 0; i < 8; ++i)
          values[column + i] = eight.x[i];
      }
      __syncwarp();
      if (isQuantised(layout.type))
        spreadOutliers(values, part.dim);
    }
    float *out = task.out.at(index, blockIdx.y);
    for (int i = laneIndex(); i < part.dim; i += kWarpSize)
      out[i] = kept ? values[i] : 0;
  }
};

struct Join {
  static constexpr int kMaxThreads = kRowWarps * kWarpSize;
  JoinTask task;

  __device__ void run() const {
    const RowLayout &layout = task.row;
    const int index = blockIdx.x * kRowWarps + warpIndex();
    if (index >= task.count)
      return;
    std::byte *row = task.out + (int64_t{blockIdx.y} * task.count + index) * layout.bytes();
    const auto copy = [&](const HeadRows &rows, int dim, int offset) {
      const float *input = rows.at(index, blockIdx.y);
#pragma unroll 2
      for (int i = 2 * laneIndex(); i < padded(dim); i += 2 * kWarpSize)
        storePair(layout.type, row, offset + i, i < dim ? __ldg(input + i) : 0,
                  i + 1 < dim ? __ldg(input + i + 1) : 0);
    };
    copy(task.values, layout.valueDim, 0);
    copy(task.leads, layout.leadDim, layout.scoredOffset);
    copy(task.keys, layout.keyDim, layout.keyOffset());
  }
};

} // namespace

void enqueue(const AppendTask &task, Queue &queue) {
  const int roundTokens = task.batch.hasSingleTokens() ? 1 : Append::kMaxThreads / (2 * kWarpSize);
  const int runTokens = task.summaryBlock > 0 ? task.summaryBlock : roundTokens;
  queue.run({.grid = dim3(task.batch.runCount(runTokens), task.layer.heads),
             .block = dim3(roundTokens * 2 * kWarpSize),
             .sharedBytes = roundTokens * task.layer.row.width() * sizeof(float)},
            Append{task, runTokens});
}

void enqueue(const ReadTask &task, Queue &queue) {
  queue.run({.grid = dim3(blocksFor(task.count, kRowWarps), task.layer.heads),
             .block = Read::kMaxThreads,
             .sharedBytes = kRowWarps * task.layer.row.width() * sizeof(float)},
            Read{task});
}

void enqueue(const JoinTask &task, Queue &queue) {
  queue.run(
      {.grid = dim3(blocksFor(task.count, kRowWarps), task.heads), .block = Join::kMaxThreads},
      Join{task});
}

} // namespace attnrt::cuda::attention
