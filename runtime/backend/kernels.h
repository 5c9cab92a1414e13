#pragma once

#include "runtime/format/panels.h"
#include "runtime/format/types.h"

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

// The kernel vocabulary with its operands resolved. docs/reference/attn.md gives each kernel's
// formula and shapes, which a backend may rely on: the loader has checked them.
//
// Kernels point to their tensors, so binding a step changes the tensors and not the kernels.
// Optional operands are null.
namespace attnrt {

inline constexpr int kMaxRank = 4;

struct Tensor {
  float *data = nullptr;
  int rank = 0;
  int64_t shape[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};
};

/// Packed as in format/panels.h or, only for a SparseFfn, as in format/packed_rows.h.
struct Matrix {
  const std::byte *data = nullptr;
  WeightType type = WeightType::F32;
  int64_t rows = 0;
  int64_t columns = 0;
  bool byRows = false;
};

/// Matrices of one shape, one after another.
struct MatrixStack {
  Matrix first;
  int64_t count = 0;

  [[gnu::always_inline]] Matrix operator[](int64_t index) const {
    return {first.data + index * format::matrixBytes(first.type, first.rows, first.columns),
            first.type, first.rows, first.columns, first.byRows};
  }
};

struct Norm {
  const float *gain = nullptr;
  float epsilon = 0;
};

/// How a gate joins two values, as in attn.gate.
struct Gating {
  GateFunction function = GateFunction::Silu;
  float slope = 1;
  float limit = 0; // 0 for none
  float offset = 0;
  float threshold = 0;
};

struct CacheLayer {
  int index = 0; // into StepSequence::tables
  CacheType type = CacheType::F32;
  int64_t heads = 0;
  int64_t keyDim = 0;
  int64_t valueDim = 0;
  int64_t window = 0;
  int64_t summaryBlock = 0; // 0, or a power of two from 16 to 4096
  const float *summaryGate = nullptr;
  bool latent = false;
  bool tied = false;
  int64_t stride = 1;     // a power of two
  int64_t sketchBits = 0; // 0, 1, 2 or 4
  /// A recurrent layer has only these: the floats of its state, and of an entry of its journal.
  int64_t stateSize = 0;
  int64_t entrySize = 0;

  bool isRecurrent() const { return entrySize > 0; }
  /// The length of what a query scores, and of a summary: a key, or [values | keys] if latent.
  [[gnu::always_inline]] int64_t scoredDim() const { return latent ? valueDim + keyDim : keyDim; }
  /// The length of what an append normalises.
  int64_t normDim() const { return latent ? valueDim : keyDim; }

  // It keeps an entry for each `stride` tokens, at the position of the last and in that one's page.
  [[gnu::always_inline]] bool keeps(int64_t position) const {
    return ((position + 1) & (stride - 1)) == 0;
  }
  [[gnu::always_inline]] int64_t entriesUpTo(int64_t position) const {
    return (position + 1) / stride;
  }
  [[gnu::always_inline]] int64_t positionOf(int64_t entry) const {
    return (entry + 1) * stride - 1;
  }
};

struct MobaBudget {
  int64_t topK = 0;
  int64_t denseBelow = 0;
};

struct Moba {
  MobaBudget prefill;
  MobaBudget decode;
  int64_t keepFirst = 0;
  int64_t keepRecent = 1;
  bool perHead = false;
};

/// See backend/sketch.h.
struct Sketch {
  int64_t keys = 0;
  int64_t prefillKeys = 0;
  int64_t oneIn = 0;
  int64_t denseBelow = 0;
  int64_t prefillDenseBelow = 0;
  int64_t keepFirst = 0;
  int64_t keepRecent = 1;
};

#include "runtime/generated/kernels.inc"

} // namespace attnrt
