#pragma once

#include "compiler/checkpoint/safetensors.h"

#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace attnc {

/// A weight that is computed on demand, some rows at a time. A vector has one column. A stack,
/// [count, rows, columns], is read as the rows of its matrices one after another.
class Tensor {
public:
  explicit Tensor(std::span<const int64_t> shape);
  virtual ~Tensor() = default;

  /// Of all matrices together.
  int64_t rows() const { return count_ * matrixRows_; }
  int64_t count() const { return count_; }
  int64_t matrixRows() const { return matrixRows_; }
  int64_t columns() const { return columns_; }

  /// Writes `out[count][columns]` in f32, f16 or bf16, and fails rather than write a value that is
  /// not finite. Any number of threads may call it at once.
  ///
  /// With an unrotated type, writes each row as format::SmallBlocks. That is only for a tensor
  /// whose rows are whole rows of tensors that are stored in that type.
  virtual attnrt::Status read(int64_t firstRow, int64_t count, attnrt::WeightType type,
                              std::byte *out) const = 0;

  /// Of what read() writes.
  static int64_t bytesOf(attnrt::WeightType type, int64_t columns);
  int64_t rowBytes(attnrt::WeightType type) const { return bytesOf(type, columns_); }

private:
  int64_t count_;
  int64_t matrixRows_;
  int64_t columns_;
};

using TensorPtr = std::shared_ptr<const Tensor>;

/// `stored` has a type, scales or a source, and at least one dimension.
TensorPtr storedTensor(StoredTensor stored);

/// Seeded by its name, and exact in every float type. Matrices keep the size of what they multiply,
/// biases are small, and any other vector is a gain near 1.
TensorPtr randomTensor(std::string_view name, std::span<const int64_t> shape);

/// As attn.concat_rows.
TensorPtr concatenateRows(std::vector<TensorPtr> parts);

/// `matrices` have one shape.
TensorPtr stackMatrices(std::vector<TensorPtr> matrices);

/// As attn.interleave_rows.
TensorPtr interleaveRows(TensorPtr first, TensorPtr second);

/// As attn.head_rows, for a result of that shape.
TensorPtr headRows(TensorPtr matrix, std::span<const int64_t> shape, int64_t start, bool transpose);

/// As attn.slice_columns.
TensorPtr sliceColumns(TensorPtr matrix, int64_t start, int64_t count);

} // namespace attnc
