#pragma once

#include "compiler/weights/tensor.h"

namespace attnc {

/// A matrix that lies in a vector, with any strides.
struct Factor {
  TensorPtr elements;
  int64_t offset = 0;
  int64_t rowStride = 0;
  int64_t columnStride = 0;
};

/// What is added to an `n x k` matrix: `scale * up[n x rank] * down[rank x k]`.
struct LowRank {
  Factor up;
  /// Without elements it is all ones, as for a bias.
  Factor down;
  int64_t rank = 0;
  float scale = 1;
  /// DoRA's: the length that each row of the sum is then given. May be null.
  TensorPtr lengths;
  /// For errors.
  std::string origin;
};

/// Adds in f32 and rounds once. The factors are read as they are needed, and not kept.
TensorPtr addLowRank(TensorPtr matrix, LowRank update);

/// One matrix of a stack.
TensorPtr matrixOfStack(TensorPtr stack, int64_t index);

} // namespace attnc
