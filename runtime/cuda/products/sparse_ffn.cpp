// A few tokens read only the rows of the neurons that fire. Many share the dense products of
// cuBLAS.

#include "runtime/cuda/blas.h"
#include "runtime/cuda/products/products.h"
#include "runtime/cuda/products/sparse.h"

namespace attnrt::cuda::products {
namespace {

constexpr int64_t kMostSparseTokens = 16;
/// The dense products take so many neurons at a time.
constexpr int64_t kStripNeurons = 2048;

int64_t rowLength(const kernel::SparseFfn &ffn) { return paddedColumns(ffn.down); }

/// In which cuBLAS gets a matrix that is packed by rows. f16 would overflow, so it goes as TF32.
WeightType denseType(const Matrix &matrix) {
  return matrix.type == WeightType::F32 || matrix.type == WeightType::F16 ? WeightType::F32
                                                                          : WeightType::BF16;
}

Matrix rowsFrom(const Matrix &matrix, int64_t first, int64_t count) {
  Matrix part = matrix;
  part.rows = first;
  part.data += deviceBytes(part);
  part.rows = count;
  return part;
}

Tensor productsIn(float *data, const kernel::SparseFfn &ffn, int64_t neurons) {
  return {data, 2, {ffn.out->shape[0], neurons}, {neurons, 1}};
}

/// The input as the rows of `matrix` meet it.
std::byte *prepared(const kernel::SparseFfn &ffn, const Matrix &matrix, WeightType type,
                    Queue &queue) {
  const int64_t tokens = ffn.out->shape[0];
  const Product product = {
      .weights = weightsOf({matrix, 1}),
      .tokens = static_cast<int>(tokens),
      .input = rowsOf(ffn.input),
      .operand = {queue.scratch<std::byte>(tokens * rowLength(ffn) * format::bitsOf(type) / 8),
                  type}};
  prepareOperand(product, queue);
  return product.operand.data;
}

Rows multiplyPanels(const kernel::SparseFfn &ffn, const Matrix &matrix, Queue &queue) {
  const Tensor out =
      productsIn(queue.scratch<float>(ffn.out->shape[0] * matrix.rows), ffn, matrix.rows);
  run(kernel::Linear{.input = ffn.input, .matrix = matrix, .out = &out}, queue);
  return rowsOf(&out);
}

Firing firingOf(const kernel::SparseFfn &ffn, Strip strip, WeightType type, Queue &queue) {
  const auto from = [&](auto *values) {
    return values != nullptr ? values + strip.first : nullptr;
  };
  const Rows wanted = rowsOf(ffn.wanted);
  const int64_t tokens = ffn.out->shape[0];
  const int64_t stride = roundUp(strip.rows, 8);
  return {.tokens = static_cast<int>(tokens),
          .neurons = strip.rows,
          .gate = {.bias = from(ffn.gateBias)},
          .up = {.bias = from(ffn.upBias)},
          .wanted = {from(wanted.data), wanted.tokenStride},
          .floors = from(ffn.floors),
          .gating = ffn.gating,
          .values = queue.scratch<std::byte>(tokens * stride * format::bitsOf(type) / 8),
          .type = type,
          .stride = static_cast<int>(stride)};
}

void runSparse(const kernel::SparseFfn &ffn, Queue &queue) {
  Firing firing = firingOf(ffn, {0, static_cast<int>(ffn.gate.rows)}, WeightType::F32, queue);
  for (const auto &[matrix, products] : {std::pair(ffn.gate, &firing.gate), {ffn.up, &firing.up}}) {
    if (matrix.byRows) {
      const bool shares = firing.gate.input != nullptr && matrix.type == ffn.gate.type;
      products->matrix = weightsOf({matrix, 1});
      products->input =
          shares ? firing.gate.input
                 : reinterpret_cast<float *>(prepared(ffn, matrix, WeightType::F32, queue));
    } else if (matrix.rows > 0) {
      products->known = multiplyPanels(ffn, matrix, queue);
    }
  }
  fireNeurons(firing, queue);
  const int64_t runs = ceilDiv(firing.neurons, kRunNeurons);
  auto *sums = queue.scratch<float>(firing.tokens * runs * rowLength(ffn));
  addRows(firing, weightsOf({ffn.down, 1}), sums, queue);
  finishSums(ffn, sums, static_cast<int>(runs), queue);
}

void runDense(const kernel::SparseFfn &ffn, Queue &queue) {
  const int64_t tokens = ffn.out->shape[0];
  const int64_t length = rowLength(ffn);
  const auto inputOf = [&](const Matrix &matrix) {
    return matrix.byRows ? prepared(ffn, matrix, denseType(matrix), queue) : nullptr;
  };
  const std::byte *gateInput = inputOf(ffn.gate);
  const std::byte *upInput = inputOf(ffn.up);
  auto *sums = queue.scratch<float>(tokens * length);
  auto *widened = queue.scratch<std::byte>(lesser(ffn.gate.rows, kStripNeurons) * length * 4);
  for (int64_t first = 0; first < ffn.gate.rows; first += kStripNeurons) {
    const ScratchScope scope(queue);
    const int64_t count = lesser(kStripNeurons, ffn.gate.rows - first);
    const auto widen = [&](const Matrix &matrix) -> const std::byte * {
      const Matrix strip = rowsFrom(matrix, first, count);
      if (strip.type == denseType(strip) && strip.columns == length)
        return strip.data;
      widenRows(weightsOf({strip, 1}), static_cast<int>(count), denseType(strip), widened, queue);
      return widened;
    };
    const auto productsOf = [&](const Matrix &matrix, const std::byte *input) -> Rows {
      if (!matrix.byRows)
        return matrix.rows > 0 ? multiplyPanels(ffn, rowsFrom(matrix, first, count), queue)
                               : Rows();
      auto *out = queue.scratch<float>(tokens * count);
      multiply({.a = {input, denseType(matrix), length},
                .b = {widen(matrix), denseType(matrix), length, 0, true},
                .out = {out, WeightType::F32, count},
                .m = tokens,
                .n = count,
                .k = length,
                .roundsToTf32 = matrix.type == WeightType::F16},
               queue);
      return {out, count};
    };
    Firing firing = firingOf(ffn, {static_cast<int>(first), static_cast<int>(count)},
                             denseType(ffn.down), queue);
    firing.gate.known = productsOf(ffn.gate, gateInput);
    firing.up.known = productsOf(ffn.up, upInput);
    fireNeurons(firing, queue);
    multiply({.a = {firing.values, firing.type, firing.stride},
              .b = {widen(ffn.down), firing.type, length},
              .out = {sums, WeightType::F32, length},
              .m = tokens,
              .n = length,
              .k = count,
              .beta = first > 0 ? 1.0F : 0.0F,
              .roundsToTf32 = ffn.down.type == WeightType::F16},
             queue);
  }
  finishSums(ffn, sums, 1, queue);
}

} // namespace

int64_t scratchBytes(const kernel::SparseFfn &ffn, int64_t stripBytes) {
  const int64_t length = rowLength(ffn);
  // Both inputs; the values and both products; the sums; and what a product of panels takes.
  const auto bytesFor = [&](int64_t tokens, int64_t neurons, int64_t sumRows) {
    const Tensor out = {nullptr, 2, {tokens, neurons}};
    int64_t panels = 0;
    for (const Matrix &matrix : {ffn.gate, ffn.up})
      if (!matrix.byRows && matrix.rows > 0)
        panels = greater(panels, scratchBytes({.input = ffn.input,
                                               .matrix = {nullptr, matrix.type, neurons, length},
                                               .out = &out},
                                              stripBytes));
    return 2 * scratchBytesOf<float>(tokens * length) +
           3 * scratchBytesOf<float>(tokens * roundUp(neurons, 8)) +
           scratchBytesOf<float>(sumRows * length) + panels;
  };
  const int64_t tokens = ffn.out->shape[0];
  const int64_t few = lesser(tokens, kMostSparseTokens);
  const int64_t strip = lesser(ffn.gate.rows, kStripNeurons);
  return greater(
      bytesFor(few, ffn.gate.rows, few * ceilDiv(ffn.gate.rows, kRunNeurons)),
      tokens > few ? bytesFor(tokens, strip, tokens) + scratchBytesOf<float>(strip * length) : 0);
}

void run(const kernel::SparseFfn &ffn, Queue &queue) {
  (ffn.out->shape[0] <= kMostSparseTokens ? runSparse : runDense)(ffn, queue);
}

} // namespace attnrt::cuda::products
