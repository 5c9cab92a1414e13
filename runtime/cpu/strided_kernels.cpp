#include "runtime/cpu/strided_kernels.h"

#include "runtime/backend/attention_options.h"
#include "runtime/backend/weight_parts.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace attnrt::cpu {
namespace {

/// Calls body(row, its start) for each row of `out`.
template <class Body>
void fillRows(const Tensor &out, const Workers &workers, const Body &body) {
  workers.forRows(rowCount(out), rowLength(out), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row)
      body(row, rowAt(out, row));
  });
}

void gather(const float *source, int64_t stride, int64_t count, float *out) {
  if (stride == 1) {
    std::copy_n(source, count, out);
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    out[i] = source[i * stride];
}

/// With the vector code of the kernel Unary. `out` may be `row`.
void scaleRow(float *row, float factor, int64_t count, float *out, const Workers &workers) {
  const Tensor from = {.data = row, .rank = 1, .shape = {count}};
  const Tensor to = {.data = out, .rank = 1, .shape = {count}};
  const kernel::Unary scale = {
      .kind = UnaryKind::Scale, .input = &from, .factor = factor, .out = &to};
  workers.kernels.rowwise(kernel::Unary::kTraits.index, &scale, {0, 1});
}

constexpr int64_t kGemmTile = 64;
constexpr int64_t kGemmRows = 16 * kProductRows;

/// One tile of the output. Rows count through all the batches that share b's batch `batch`.
void multiplyBlock(const kernel::Gemm &gemm, const VectorKernels &kernels, int64_t batch,
                   Range rows, Range columns) {
  const Tensor &a = *gemm.a;
  const Tensor &b = *gemm.b;
  const int64_t firstRow = batch * (a.shape[0] / b.shape[0]) * a.shape[1] + rows.begin;
  const int64_t height = rows.end - rows.begin;
  const int64_t width = columns.end - columns.begin;
  const int64_t depthStride = b.strides[gemm.transposeB ? 2 : 1];
  const int64_t columnStride = b.strides[gemm.transposeB ? 1 : 2];
  const float *strip = b.data + batch * b.strides[0] + columns.begin * columnStride;

  alignas(64) float packedA[kProductRows][kGemmTile];
  alignas(64) float packedB[kGemmTile][kGemmTile] = {};
  alignas(64) float sums[kGemmRows][kGemmTile];
  std::fill_n(&sums[0][0], height * kGemmTile, 0);

  TileProduct product = {.type = CacheType::F32,
                         .b = reinterpret_cast<const std::byte *>(packedB),
                         .stride = kGemmTile,

                         .columns = {0, width},
                         .accumulate = true};
  for (int64_t k = 0; k < a.shape[2]; k += kGemmTile) {
    product.depth = {0, lesser(kGemmTile, a.shape[2] - k)};
    for (int64_t i = 0; i < product.depth.end; ++i)
      gather(strip + (k + i) * depthStride, columnStride, width, packedB[i]);
    for (int64_t m = 0; m < height; m += kProductRows) {
      product.rows = lesser(kProductRows, height - m);
      for (int64_t i = 0; i < product.rows; ++i) {
        gather(rowAt(a, firstRow + m + i) + k * a.strides[2], a.strides[2], product.depth.end,
               packedA[i]);
        product.a[i] = packedA[i];
        product.c[i] = sums[m + i];
      }
      kernels.multiplyTile(product);
    }
  }
  for (int64_t m = 0; m < height; ++m)
    std::transform(sums[m], sums[m] + width, rowAt(*gemm.out, firstRow + m) + columns.begin,
                   [&](float sum) { return gemm.alpha * sum; });
}

} // namespace

void run(const kernel::Embed &embed, const Step &step, const Workers &workers) {
  fillRows(*embed.out, workers, [&](int64_t token, float *out) {
    if (const int64_t row = ownRow(embed, step.tokens[token]); row >= 0)
      format::unpackRow(embed.table.type, embed.table.data, embed.table.columns, row, out);
    else
      std::fill_n(out, embed.table.columns, 0);
    if (embed.alpha != 1)
      scaleRow(out, embed.alpha, embed.table.columns, out, workers);
  });
}

void run(const kernel::Copy &copy, const Step &, const Workers &workers) {
  const Tensor &input = *copy.input;
  fillRows(*copy.out, workers, [&](int64_t row, float *out) {
    gather(rowAt(input, row), input.strides[input.rank - 1], rowLength(input), out);
  });
}

void run(const kernel::SelectRows &select, const Step &step, const Workers &workers) {
  fillRows(*select.out, workers, [&](int64_t row, float *out) {
    std::copy_n(rowAt(*select.input, step.outputRows[row]), rowLength(*select.out), out);
  });
}

void run(const kernel::RopeTable &table, const Step &step, const Workers &workers) {
  const int64_t half = rowLength(*table.out) / 2;
  fillRows(*table.out, workers, [&](int64_t token, float *out) {
    for (int64_t i = 0; i < half; ++i) {
      const float angle =
          static_cast<float>(step.positions[token] - table.delay) * table.frequencies[i];
      out[i] = table.amplitude * std::cos(angle);
      out[half + i] = table.amplitude * std::sin(angle);
    }
  });
}

void run(const kernel::ScaleByPosition &scale, const Step &step, const Workers &workers) {
  fillRows(*scale.out, workers, [&](int64_t token, float *out) {
    const int64_t periods = (step.positions[token] + scale.offset) / scale.period;
    scaleRow(rowAt(*scale.input, token), 1 + scale.beta * std::log1p(static_cast<float>(periods)),
             rowLength(*scale.out), out, workers);
  });
}

void run(const kernel::Mask &mask, const Step &step, const Workers &workers) {
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  const int64_t keys = rowLength(*mask.out);
  fillRows(*mask.out, workers, [&](int64_t row, float *out) {
    const int64_t token = row % mask.out->shape[1];
    const int64_t end = lesser(step.positions[token] + 1, keys);
    const int64_t begin = mask.window > 0 ? firstInWindow(end - 1, mask.window, mask.chunked) : 0;
    const int64_t entries = end / mask.stride;
    const float *scores = rowAt(*mask.input, row);
    const float *selected = mask.selection != nullptr ? rowAt(*mask.selection, row) : nullptr;
    std::fill_n(out, keys, kHidden);
    const int64_t listed =
        mask.positions != nullptr ? lesser(rowLength(*mask.positions), entries) : entries;
    const float *list = mask.positions != nullptr ? rowAt(*mask.positions, token) : nullptr;
    for (int64_t i = 0; i < listed; ++i) {
      const int64_t entry = list != nullptr ? indexFrom(list[i], entries - 1) : i;
      const int64_t j = (entry + 1) * mask.stride - 1;
      if (j >= begin && (selected == nullptr || selected[j] != 0))
        out[j] = scores[j];
    }
    if (list != nullptr && std::isnan(list[0]))
      out[0] = NAN;
  });
}

void run(const kernel::HeadLinear &linear, const Step &, const Workers &workers) {
  constexpr int64_t kTaskTokens = 96;
  const Tensor &input = *linear.input;
  const Tensor &out = *linear.out;
  const int64_t parts = ceilDiv(out.shape[0], kTaskTokens);
  workers.pool.run(linear.matrices.count * parts, [&](int64_t task, int) {
    const int64_t head = task / parts;
    const Range tokens = Workers::part(task % parts, kTaskTokens, out.shape[0]);
    workers.kernels.projectRows({rowAt(input, tokens.begin, head), input.strides[0]},
                                tokens.end - tokens.begin, linear.matrices[head],
                                {rowAt(out, tokens.begin, head), out.strides[0]});
  });
}

void run(const kernel::Gemm &gemm, const Step &, const Workers &workers) {
  const int64_t batches = gemm.b->shape[0];
  const int64_t rows = rowCount(*gemm.out) / batches;
  const int64_t columns = rowLength(*gemm.out);
  const int64_t strips = ceilDiv(columns, kGemmTile);
  const int64_t blocks = ceilDiv(rows, kGemmRows) * strips;
  workers.pool.run(batches * blocks, [&](int64_t task, int) {
    multiplyBlock(gemm, workers.kernels, task / blocks,
                  Workers::part(task % blocks / strips, kGemmRows, rows),
                  Workers::part(task % strips, kGemmTile, columns));
  });
}

} // namespace attnrt::cpu
