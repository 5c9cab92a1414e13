#pragma once

#include "compiler/calibrate/cores.h"
#include "compiler/calibrate/lapack.h"
#include "runtime/support/memory.h"

namespace attnc {

/// A zeroed matrix whose rows fall in different cache sets.
class FloatMatrix {
public:
  static attnrt::Result<FloatMatrix> create(int64_t rows, int64_t columns);

  Floats view() const { return {reinterpret_cast<float *>(memory_.data()), stride_}; }

private:
  attnrt::Memory memory_;
  int64_t stride_ = 0;
};

/// The sum of x x^T over a product's inputs x. It is multiplied in bf16 by the runtime's kernels,
/// at two to four times a BLAS's rate.
class Gram {
public:
  /// `cores` must outlive it.
  static attnrt::Result<Gram> create(int64_t columns, const Cores &cores);

  /// Adds each of `rows[factors.size()][columns]`, times its factor.
  attnrt::Status add(const attnrt::Tensor &rows, std::span<const float> factors);

  struct Sum {
    /// The lower triangle, padded with zeros to whole blocks.
    FloatMatrix lower;
    int64_t columns = 0;
    int64_t rows = 0;
  };
  attnrt::Result<Sum> finish() &&;

private:
  attnrt::Status flush();

  const Cores *cores_ = nullptr;
  Sum sum_;
  int64_t padded_ = 0;
  /// [padded columns][rows]: those not yet in the sum, and the same as bf16 panels.
  FloatMatrix waiting_;
  attnrt::Memory panels_;
  int64_t waitingRows_ = 0;
};

} // namespace attnc
