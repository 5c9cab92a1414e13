#pragma once

#include "compiler/checkpoint/packed_format.h"
#include "compiler/checkpoint/row_source.h"
#include "compiler/checkpoint/safetensors.h"

namespace attnc {

/// A matrix of AWQ, GPTQ or compressed-tensors: W[r, c] = scale[r, g] * (code[r, c] - zero point[r,
/// g]), where g is the group of column c. With n codes to a word of 32 bits, the tensors are:
///
///                         codes               zero points         scales
///   AWQ                   [columns, rows/n]   [groups, rows/n]    [groups, rows]
///   GPTQ                  [columns/n, rows]   [groups, rows/n]    [groups, rows]
///   compressed-tensors    [rows, columns/n]   [rows/n, groups]    [rows, groups]
///
/// A word has its first code in its lowest bits, but AWQ's has its even codes and then its odd
/// ones.
struct PackedIntegers {
  /// Of this matrix.
  PackedFormat format;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t groups = 0;
  StoredTensor codes;
  StoredTensor scales;
  /// Without them, each is the middle code.
  std::optional<StoredTensor> zeroPoints;
  /// Each column's group, as I32.
  std::optional<StoredTensor> groupOfColumn;
};

/// The tensors' types and shapes have been checked.
std::shared_ptr<const RowSource> rowsOf(PackedIntegers matrix);

} // namespace attnc
