// What sketch attention needs before its top-k: the sketches of backend/sketch.h, and every key's
// rank by them.

#include "runtime/cuda/attention/heads.cuh"

namespace attnrt::cuda::attention {
namespace {

constexpr int kWarps = 4;

/// Rotates the parts of a query or of what it scores, and clears row[width] between and after them.
__device__ void toSketchBasis(const RowLayout &layout, bool isRotated, int width, float *row) {
  const int keyStart = padded(layout.leadDim);
  if (!isRotated) {
    spreadOutliers(row, layout.leadDim);
    spreadOutliers(row + keyStart, layout.keyDim);
  }
  for (int i = laneIndex(); i < width; i += kWarpSize)
    if (i >= keyStart + layout.keyDim || (i >= layout.leadDim && i < keyStart))
      row[i] = 0;
  __syncwarp();
}

/// A block for each head of each run of 64 tokens, of which one at most completes a page. Its warps
/// take turns at the page's keys.
struct WriteSketch {
  static constexpr int kMaxThreads = kWarps * kWarpSize;
  SketchTask task;

  __device__ void run() const {
    const TokenRun tokens = runAt(task.batch, blockIdx.x, kPageRows);
    if (tokens.count <= 0 || tokens.position % kPageRows + tokens.count < kPageRows)
      return;
    std::byte *page = tokens.sequence.tokenPage(task.layer.index, tokens.position / kPageRows);
    std::byte *sketch = page + task.layer.sketchOffset(blockIdx.y);
    const int width = task.layer.sketch.width;
    float *mean = sharedMemory<float>();
    float *sums = mean + (1 + 2 * warpIndex()) * width;
    float *row = sums + width;

    for (int slot = warpIndex(); slot < kPageRows; slot += kWarps) {
      read(page, slot, row);
      for (int i = laneIndex(); i < width; i += kWarpSize)
        sums[i] = (slot < kWarps ? 0 : sums[i]) + row[i] / kPageRows;
      __syncwarp();
    }
    __syncthreads();
    for (int i = threadIdx.x; i < width; i += kMaxThreads) {
      float sum = 0;
      for (int warp = 0; warp < kWarps; ++warp)
        sum += mean[(1 + 2 * warp) * width + i];
      storeAs(sketch + 2 * i, fromFloat<Bf16>(sum));
      mean[i] = toFloat(fromFloat<Bf16>(sum));
    }
    __syncthreads();
    for (int slot = warpIndex(); slot < kPageRows; slot += kWarps) {
      read(page, slot, row);
      writeCodes(row, mean, slot, sketch);
    }
  }

  __device__ void read(const std::byte *page, int slot, float *row) const {
    const RowLayout &layout = task.layer.row;
    for (int column = 8 * laneIndex(); column < layout.scoredWidth(); column += 8 * kWarpSize) {
      const Eight eight = readEight(layout, page + task.layer.rowOffset(blockIdx.y, slot),
                                    layout.scoredOffset + column);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        row[column + i] = eight.x[i];
    }
    __syncwarp();
    toSketchBasis(layout, isQuantised(layout.type), task.layer.sketch.width, row);
  }

  __device__ void writeCodes(float *row, const float *mean, int slot, std::byte *sketch) const {
    const SketchLayout &layout = task.layer.sketch;
    float length = 0;
    for (int i = laneIndex(); i < layout.width; i += kWarpSize) {
      row[i] -= mean[i];
      length += row[i] * row[i];
    }
    length = warpSum(length);
    __syncwarp();
    const int dim = task.layer.row.leadDim + task.layer.row.keyDim;
    const float step = sketchStep(layout.bits) * sqrtf(length / dim);
    const float perStep = step > 0 ? 1 / step : 0;
    const float middle = sketchMiddle(layout.bits);
    const int perWord = 32 / layout.bits;
    float products = 0;
    for (int w = laneIndex(); w < layout.words(); w += kWarpSize) {
      uint32_t word = 0;
      for (int i = 0; i < perWord; ++i) {
        const float x = row[w * perWord + i];
        const float code = fminf(fmaxf(rintf(fmaf(x, perStep, middle)), 0), 2 * middle);
        products += x * (code - middle);
        word |= static_cast<uint32_t>(code) << (i % 4 * 8 + i / 4 * layout.bits);
      }
      storeAs(sketch + layout.codes() + (w * kPageRows + slot) * 4, word);
    }
    products = warpSum(products);
    if (laneIndex() == 0)
      storeAs(sketch + layout.scales() + 2 * slot,
              fromFloat<Bf16>(length == 0 ? 0 : length / products));
    __syncwarp();
  }
};

/// The keys that a token scans; 0 if it is dense.
__device__ int sketchedKeys(const SketchRanksTask &task, const TokenRun &token) {
  return token.position < task.budget.firstSparse
             ? 0
             : static_cast<int>(task.budget.recentFrom(token.position));
}

/// One key's score for the query of that row. A warp calls it for keys of one page.
__device__ float scoreKey(const SketchRanksTask &task, const TokenRun &token, int kvHead,
                          int64_t row, int key) {
  const SketchLayout &layout = task.layer.sketch;
  const std::byte *sketch =
      token.sequence.tokenPage(task.layer.index, key / kPageRows) + task.layer.sketchOffset(kvHead);
  float centre = 0;
  for (int i = laneIndex(); i < layout.width; i += kWarpSize)
    centre += toFloat(loadAs<Bf16>(sketch + 2 * i)) * task.queries[row * layout.width + i];

  const uint32_t mask = ((1U << layout.bits) - 1) * 0x01010101U;
  const int8_t *query = task.integers + row * layout.width;
  int dot = 0;
#pragma unroll 4
  for (int w = 0; w < layout.words(); ++w) {
    const auto word =
        loadAs<uint32_t>(sketch + layout.codes() + (w * kPageRows + key % kPageRows) * 4);
    for (int shift = 0; shift < 8; shift += layout.bits, query += 4)
      dot = __dp4a(static_cast<int>(word >> shift & mask), loadAs<int>(query), dot);
  }
  const auto unit = loadAs<float2>(task.units + 2 * row);
  const float scale = toFloat(loadAs<Bf16>(sketch + layout.scales() + key % kPageRows * 2));
  return fmaf(fmaf(static_cast<float>(dot), unit.x, unit.y), scale, warpSum(centre));
}

/// A warp rounds the query of one head of one token, and finds its top.
struct PrepareScan {
  static constexpr int kMaxThreads = kWarps * kWarpSize;
  SketchRanksTask task;

  __device__ void run() const {
    const int heads = task.source.heads;
    const int row = blockIdx.x * kWarps + warpIndex();
    if (row >= task.batch.tokenCount * heads)
      return;
    const TokenRun token = runAt(task.batch, row / heads, 1);
    const int sketched = sketchedKeys(task, token);
    if (sketched == 0)
      return;
    roundQuery(row);
    const int kvHead = row % heads / (heads / task.layer.heads);
    float top = -INFINITY;
    for (int slot = laneIndex(); slot < 2 * kPageRows; slot += kWarpSize) {
      const int key = slot < kPageRows ? slot : sketched - 2 * kPageRows + slot;
      top = fmaxf(top, scoreKey(task, token, kvHead, row, key));
    }
    top = warpMax(top);
    if (laneIndex() == 0)
      task.tops[row] = top;
  }

  __device__ void roundQuery(int64_t row) const {
    const int width = task.layer.sketch.width;
    float *query = sharedMemory<float>() + warpIndex() * width;
    loadQuery(task.source, task.layer.row, row / task.source.heads, row % task.source.heads, query);
    toSketchBasis(task.layer.row, false, width, query);
    float largest = 0;
    for (int i = laneIndex(); i < width; i += kWarpSize)
      largest = fmaxf(largest, fabsf(query[i]));
    const float unit = warpMax(largest) / kSketchQueryRange;
    float sum = 0;
    for (int i = laneIndex(); i < width; i += kWarpSize) {
      const float whole = unit > 0 && fabsf(query[i]) < INFINITY ? rintf(query[i] / unit) : 0;
      task.queries[row * width + i] = query[i];
      task.integers[row * width + i] = static_cast<int8_t>(whole);
      sum += whole;
    }
    sum = warpSum(sum);
    if (laneIndex() == 0)
      storeAs(task.units + 2 * row,
              make_float2(unit, -unit * sketchMiddle(task.layer.sketch.bits) * sum));
    __syncwarp();
  }
};

/// A thread ranks a key for one KV head of one token, and blocks stride over the keys. Forced keys
/// rank as infinity.
struct RankKeys {
  static constexpr int kMaxThreads = 256;
  SketchRanksTask task;

  __device__ void run() const {
    const TokenRun token = runAt(task.batch, blockIdx.x / task.layer.heads, 1);
    const int sketched = sketchedKeys(task, token);
    const int heads = task.source.heads / task.layer.heads;
    for (int key = blockIdx.y * kMaxThreads + threadIdx.x; sketched > 0 && key <= token.position;
         key += gridDim.y * kMaxThreads) {
      float best = INFINITY;
      for (int h = 0; key < sketched && h < heads; ++h) {
        const int64_t row = int64_t{blockIdx.x} * heads + h;
        const float rank =
            scoreKey(task, token, blockIdx.x % task.layer.heads, row, key) - task.tops[row];
        best = h == 0 || rank > best ? rank : best; // keeps a NaN
      }
      task.ranks[int64_t{blockIdx.x} * task.stride + key] =
          key < task.budget.keepFirst ? INFINITY : best;
    }
  }
};

} // namespace

void enqueue(const SketchTask &task, Queue &queue) {
  queue.run({.grid = dim3(task.batch.runCount(kPageRows), task.layer.heads),
             .block = WriteSketch::kMaxThreads,
             .sharedBytes = (1 + 2 * kWarps) * task.layer.sketch.width * sizeof(float)},
            WriteSketch{task});
}

void enqueue(const SketchRanksTask &task, Queue &queue) {
  const int64_t tokens = task.batch.tokenCount;
  const unsigned selections = blocksFor(tokens * task.layer.heads);
  const int64_t enough = ceilDiv(int64_t{16} * queue.hardware.multiprocessors, selections);
  queue.run({.grid = blocksFor(tokens * task.source.heads, kWarps),
             .block = PrepareScan::kMaxThreads,
             .sharedBytes = kWarps * task.layer.sketch.width * sizeof(float)},
            PrepareScan{task});
  queue.run({.grid = dim3(selections, lesser(ceilDiv(task.stride, RankKeys::kMaxThreads), enough)),
             .block = RankKeys::kMaxThreads},
            RankKeys{task});
}

} // namespace attnrt::cuda::attention
