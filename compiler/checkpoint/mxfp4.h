#pragma once

#include "compiler/checkpoint/row_source.h"
#include "compiler/checkpoint/safetensors.h"

namespace attnc {

/// A matrix of MXFP4, in tensors of bytes that may hold others too. 32 columns are 16 bytes of e2m1
/// codes, the low nibble first, and one byte of exponent that multiplies them by 2^(byte - 127).
struct Mxfp4Matrix {
  StoredTensor codes;
  StoredTensor exponents;
  int64_t columns = 0;
  /// Its row r is the tensors' row firstRow + r * rowStride.
  int64_t firstRow = 0;
  int64_t rowStride = 1;
};

/// The tensors' types and shapes have been checked.
std::shared_ptr<const RowSource> rowsOf(Mxfp4Matrix matrix);

} // namespace attnc
