// Reads and writes several residual streams, each in one pass over a token's row.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/cpu/simd/math.h"
#include "runtime/plan/limits.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

constexpr int kMostStreams = limits::kStreams;

ATTN_INLINE float exponential(float x) { return x > 80 ? kInfinity : exp2(splat(x * kLog2E))[0]; }
ATTN_INLINE float logistic(float x) { return 1 / (1 + exponential(-x)); }

/// Logit `index` of a row, which is in that part of it, after its scale and bias.
ATTN_INLINE float logitOf(const auto &kernel, int64_t row, int part, int index) {
  return rowAt(*kernel.logits, row)[index] * kernel.scales[part] + kernel.bias[index];
}

template <int Count>
void sinkhorn(const kernel::UpdateStreams &update, int64_t row, float (&mix)[Count][Count]) {
  for (int j = 0; j < Count; ++j) {
    float largest = -kInfinity;
    for (int k = 0; k < Count; ++k) {
      mix[j][k] = logitOf(update, row, 2, (2 + j) * Count + k);
      largest = mix[j][k] > largest ? mix[j][k] : largest;
    }
    float sum = 0;
    for (float &share : mix[j])
      sum += share = exponential(share - largest);
    for (float &share : mix[j])
      share = share / sum + update.epsilon;
  }
  // Each turn divides the columns and transposes, so the next divides the rows.
  for (int64_t turn = 0; turn < 2 * update.iterations - 1; ++turn) {
    float next[Count][Count];
    for (int k = 0; k < Count; ++k) {
      float sum = update.epsilon;
      for (int j = 0; j < Count; ++j)
        sum += mix[j][k];
      const float inverse = 1 / sum;
      for (int j = 0; j < Count; ++j)
        next[k][j] = mix[j][k] * inverse;
    }
    __builtin_memcpy(mix, next, sizeof next);
  }
}

template <int Count>
void updateRow(const kernel::UpdateStreams &update, int64_t row) {
  float transposed[Count][Count]; // after an odd number of turns
  sinkhorn(update, row, transposed);
  float post[Count];
  for (int k = 0; k < Count; ++k)
    post[k] = 2 * logistic(logitOf(update, row, 1, Count + k));

  const int64_t width = rowLength(*update.update);
  const float *streams = rowAt(*update.streams, row);
  const float *added = rowAt(*update.update, row);
  float *out = rowAt(*update.out, row);
  forEachVector(width, [&](int64_t e, int64_t count) ATTN_INLINE_LAMBDA {
    F inputs[Count];
    for (int j = 0; j < Count; ++j)
      inputs[j] = load(streams + j * width + e, count);
    const F y = load(added + e, count);
    for (int k = 0; k < Count; ++k) {
      F sum = y * post[k];
      for (int j = 0; j < Count; ++j)
        sum = fma(inputs[j], splat(transposed[k][j]), sum);
      store(out + k * width + e, sum, count);
    }
  });
}

} // namespace

void run(const kernel::MergeStreams &merge, Range rows) {
  const int64_t width = rowLength(*merge.out);
  const auto streams = static_cast<int>(rowLength(*merge.streams) / width);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float weights[kMostStreams];
    for (int j = 0; j < streams; ++j)
      weights[j] = logistic(logitOf(merge, row, 0, j)) + merge.epsilon;
    const float *input = rowAt(*merge.streams, row);
    float *out = rowAt(*merge.out, row);
    forEachVector(width, [&](int64_t e, int64_t count) {
      F sum = {};
      for (int j = 0; j < streams; ++j)
        sum = fma(load(input + j * width + e, count), splat(weights[j]), sum);
      store(out + e, sum, count);
    });
  }
}

void run(const kernel::UpdateStreams &update, Range rows) {
  withConstant<kMostStreams>(rowLength(*update.streams) / rowLength(*update.update),
                             [&](auto count) {
                               for (int64_t row = rows.begin; row < rows.end; ++row)
                                 updateRow<count>(update, row);
                             });
}

} // namespace attnrt::cpu::ATTN_TARGET
