// Weights and activations from one form to another. A thread takes eight columns.

#include "runtime/cuda/products/fragments.cuh"
#include "runtime/cuda/products/products.h"

namespace attnrt::cuda::products {
namespace {

constexpr int kThreads = 256;

/// Eight columns of one of a panel's rows, as they are stored.
__device__ void loadWeights(const Weights &weights, const std::byte *panel, int row, int first,
                            float (&x)[8]) {
  const int rowLength = weights.steps * kStep;
  if (weights.type == WeightType::F32) {
    loadColumns(reinterpret_cast<const float *>(panel) + row * rowLength, first, rowLength, x);
  } else if (weights.type == WeightType::F16) {
    widen<F16>(loadAs<uint4>(panel + 2 * (row * rowLength + first)), x);
  } else if (weights.type == WeightType::BF16) {
    widen<Bf16>(loadAs<uint4>(panel + 2 * (row * rowLength + first)), x);
  } else {
    const std::byte *step = panel + first / kStep * format::stepBytes(weights.type);
    loadQuantised(weights,
                  {.fields = step + row * (encodingOf(weights.type).scaleBits / 8),
                   .words = step + format::planesOffset(weights.type) + 4 * row,
                   .spacing = kPanel},
                  first % kStep / 8, x);
  }
}

/// A block for each row. Whole warps go round its loops, as rotate() needs.
struct Prepare {
  static constexpr int kMaxThreads = kThreads;
  Product product;

  __device__ void run() const {
    const Operand &operand = product.operand;
    const int token = blockIdx.x, head = blockIdx.y;
    const float *input = product.input.at(token, head);
    const int rowLength = product.weights.steps * kStep;
    float x[8];
    float squares = 0;
    float factor = 1;
    if (product.norm.gain != nullptr || operand.factors != nullptr) {
      float largest = 0;
      for (int first = 8 * threadIdx.x; first < rowLength; first += 8 * blockDim.x) {
        loadInput(product, input, first, x, squares);
#pragma unroll
        for (const float value : x)
          largest = fmaxf(largest, fabsf(value));
      }
      factor = normFactor(product, blockSum(squares));
      if (operand.factors != nullptr) {
        // Brings the largest to [2^13, 2^14).
        const int exponent = max(__float_as_int(blockMax(largest)) >> 23, 14);
        if (threadIdx.x == 0)
          operand.factors[operand.rowOf(token, head)] =
              factor * __int_as_float((exponent - 13) << 23);
        factor = __int_as_float((267 - exponent) << 23);
      }
    }
    for (int first = 8 * threadIdx.x; first - 8 * laneIndex() < rowLength;
         first += 8 * blockDim.x) {
      loadInput(product, input, first, x, squares);
#pragma unroll
      for (float &value : x)
        value *= factor;
      if (format::isRotated(product.weights.type))
        rotate(x);
      if (first < rowLength)
        storeColumns(operand.data, operand.type, operand.rowOf(token, head) * rowLength + first, x);
    }
  }
};

/// 128 threads take a step of a panel.
struct Dequantise {
  static constexpr int kMaxThreads = kThreads;
  static constexpr int kStepsEach = kThreads / 128;
  Weights weights;
  Strip strip;
  std::byte *out;

  __device__ void run() const {
    const unsigned item = blockIdx.x * kStepsEach + threadIdx.x / 128;
    const int panel = item / weights.steps;
    if (panel * kPanel >= strip.rows)
      return;
    const int row = threadIdx.x / 8 % kPanel;
    const int first = item % weights.steps * kStep + threadIdx.x % 8 * 8;
    float x[8];
    loadWeights(weights, weights.panel(blockIdx.y, strip.first / kPanel + panel), row, first, x);
    const int64_t outRow = int64_t{blockIdx.y} * strip.rows + panel * kPanel + row;
    storeColumns(out, WeightType::BF16, outRow * weights.steps * kStep + first, x);
  }
};

struct Embed {
  static constexpr int kMaxThreads = kThreads;
  Weights table;
  const int32_t *tokens;
  int firstToken;
  int rows;
  float alpha;
  Rows out;

  __device__ void run() const {
    const int token = tokens[blockIdx.x] - firstToken;
    const int first = 8 * (blockIdx.y * blockDim.x + threadIdx.x);
    float x[8] = {};
    if (first < table.steps * kStep && token >= 0 && token < rows)
      loadWeights(table, table.panel(0, token / kPanel), token % kPanel, first, x);
    if (format::isRotated(table.type))
      rotate(x);
#pragma unroll
    for (int i = 0; i < 8; ++i)
      if (first + i < table.columns)
        out.at(blockIdx.x, 0)[first + i] = alpha * x[i];
  }
};

/// A block for each panel.
template <class Word>
struct Rearrange {
  static constexpr int kMaxThreads = kThreads;
  const Word *from; // [panels][words][16 rows]
  Word *to;         // [panels][16 rows][paddedWords]
  int words;
  int paddedWords;

  __device__ void run() const {
    const Word *panel = from + int64_t{blockIdx.x} * words * kPanel;
    for (int word = threadIdx.x; word < paddedWords; word += blockDim.x)
      for (int row = 0; row < kPanel; ++row)
        to[(int64_t{blockIdx.x} * kPanel + row) * paddedWords + word] =
            word < words ? panel[word * kPanel + row] : 0;
  }
};

struct FinishStrip {
  static constexpr int kMaxThreads = kThreads;
  static constexpr int kPairsEach = 4;
  Product product;
  Strip strip;
  const float *sums;

  __device__ void run() const {
    const Item item = {static_cast<int>(blockIdx.x / product.heads),
                       static_cast<int>(blockIdx.x % product.heads)};
    const float *row = sums + int64_t{blockIdx.x} * strip.rows;
    const auto pairOf = [](int i) -> int {
      return (blockIdx.y * kPairsEach + i) * blockDim.x + threadIdx.x;
    };
    float2 pairs[kPairsEach]; // all loaded before the first store, which might alias them
#pragma unroll
    for (int i = 0; i < kPairsEach; ++i) {
      const int first = pairedRow(pairOf(i));
      pairs[i] = {first < strip.rows ? row[first] : 0,
                  first + kPanel < strip.rows ? row[first + kPanel] : 0};
    }
    const float factor = operandFactor(product.operand, item);
#pragma unroll
    for (int i = 0; i < kPairsEach; ++i)
      if (pairedRow(pairOf(i)) < strip.rows)
        finishPair(product, item, strip.first / 2 + pairOf(i), pairs[i], factor);
  }
};

template <class Word>
void rearrangeAs(const Matrix &panels, std::byte *to, Queue &queue) {
  const int64_t perWord = format::stepColumns(panels.type);
  const Rearrange<Word> kernel = {reinterpret_cast<const Word *>(panels.data),
                                  reinterpret_cast<Word *>(to),
                                  static_cast<int>(ceilDiv(panels.columns, perWord)),
                                  static_cast<int>(paddedColumns(panels) / perWord)};
  queue.run({.grid = static_cast<unsigned>(paddedRows(panels) / kPanel),
             .block = threadsFor(kernel.paddedWords, kThreads)},
            kernel);
}

} // namespace

void prepareOperand(const Product &product, Queue &queue) {
  queue.run({.grid = {static_cast<unsigned>(product.tokens),
                      static_cast<unsigned>(product.operand.heads)},
             .block = threadsFor(product.weights.steps * kStep / 8, kThreads),
             .sharedBytes = kReductionBytes},
            Prepare{product});
}

void dequantise(const Weights &weights, Strip strip, std::byte *out, Queue &queue) {
  const int64_t steps = int64_t{strip.rows} / kPanel * weights.steps;
  queue.run({.grid = {static_cast<unsigned>(ceilDiv(steps, Dequantise::kStepsEach)),
                      static_cast<unsigned>(weights.count)},
             .block = kThreads},
            Dequantise{weights, strip, out});
}

void finishStrip(const Product &product, Strip strip, const float *sums, Queue &queue) {
  const int64_t items = ceilDiv(roundUp(strip.rows, 2 * kPanel) / 2, FinishStrip::kPairsEach);
  const unsigned threads = threadsFor(items, kThreads);
  queue.run({.grid = {static_cast<unsigned>(product.tokens * product.heads),
                      static_cast<unsigned>(ceilDiv(items, threads))},
             .block = threads},
            FinishStrip{product, strip, sums});
}

void run(const kernel::Embed &embed, const int32_t *tokens, Queue &queue) {
  const Weights table = weightsOf({embed.table, 1});
  const int items = table.steps * kStep / 8;
  const unsigned threads = threadsFor(items, kThreads);
  queue.run({.grid = {static_cast<unsigned>(embed.out->shape[0]),
                      static_cast<unsigned>(ceilDiv(items, threads))},
             .block = threads},
            Embed{table, tokens, static_cast<int>(embed.firstToken),
                  static_cast<int>(embed.table.rows), embed.alpha, rowsOf(embed.out)});
}

void rearrange(const Matrix &panels, std::byte *to, Queue &queue) {
  if (panels.type == WeightType::F16)
    rearrangeAs<uint16_t>(panels, to, queue);
  else
    rearrangeAs<uint32_t>(panels, to, queue);
}

} // namespace attnrt::cuda::products
