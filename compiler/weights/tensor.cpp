#include "compiler/weights/tensor.h"

#include "compiler/checkpoint/row_source.h"
#include "compiler/weights/dequantise.h"
#include "compiler/weights/elements.h"
#include "runtime/format/panels.h"
#include "runtime/support/errors.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace attnc {

using attnrt::fail;
using attnrt::Status;
using attnrt::WeightType;
using attnrt::format::isUnrotated;
using attnrt::format::kPanelRows;
using attnrt::format::SmallBlock;

namespace {

class Stored final : public Tensor {
public:
  explicit Stored(StoredTensor stored) : Tensor(stored.shape), stored_(std::move(stored)) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    if (isUnrotated(type))
      return readBlocks(firstRow, count, type, reinterpret_cast<SmallBlock *>(out));
    const WeightType storedType = stored_.type.value_or(WeightType::F32);
    const size_t bytes = count * rowBytes(storedType);
    const int64_t elements = count * columns();
    std::unique_ptr<std::byte[]> staging;
    if (type != storedType || stored_.source) // which needs floats aligned
      staging = std::make_unique_for_overwrite<std::byte[]>(bytes);
    std::byte *raw = staging ? staging.get() : out;
    ATTN_TRY(readStored(firstRow, count, {raw, bytes}));
    if (staging)
      convertElements(storedType, raw, elements, type, out);

    const std::optional<int64_t> bad = findNonFinite(type, out, elements);
    if (!bad)
      return {};
    float value = 0;
    convertElements(storedType, raw + *bad * elementBytes(storedType), 1, WeightType::F32, &value);
    return refuse(value, firstRow + *bad / columns(), type);
  }

private:
  Status readStored(int64_t firstRow, int64_t count, std::span<std::byte> out) const {
    if (stored_.source)
      return stored_.source->readFloats(firstRow, count, reinterpret_cast<float *>(out.data()));
    if (stored_.scales)
      return dequantiseRows(stored_, firstRow, count, out.data());
    return stored_.file->read(stored_.offset + firstRow * rowBytes(*stored_.type), out);
  }

  Status readBlocks(int64_t firstRow, int64_t count, WeightType type, SmallBlock *out) const {
    if (!stored_.source || stored_.source->type() != type)
      return fail("{}: tensor '{}' is not stored as {}, which only keeps a checkpoint's own codes; "
                  "use --weight-type bf16",
                  stored_.file->path, stored_.name, encodingOf(type).name);
    return stored_.source->readBlocks(firstRow, count, out);
  }

  Status refuse(float value, int64_t row, WeightType type) const {
    const std::string finding = fmt::format("{}: tensor '{}' has the value {} in row {}",
                                            stored_.file->path, stored_.name, value, row);
    if (!std::isfinite(value))
      return fail("{}; weights must be finite, so the checkpoint is damaged", finding);
    const bool half = type == WeightType::F16;
    return fail("{}, which is too large for {}; use --weight-type {}", finding,
                half ? "f16" : "bf16", half ? "bf16 or f32" : "f32");
  }

  StoredTensor stored_;
};

/// Each byte of a counter-based generator picks one of 256 levels, so that any row can be made on
/// its own, about as fast as it could be read.
class Random final : public Tensor {
public:
  Random(std::string_view name, std::span<const int64_t> shape)
      : Tensor(shape), seed_(XXH3_64bits(name.data(), name.size())) {
    const bool gain = shape.size() == 1 && !name.ends_with("bias");
    // A power of two near 1 / sqrt(columns), over the deviation of a byte.
    const double deviation = gain || name.ends_with("bias") ? 0.05 : 1 / std::sqrt(columns());
    const float step = std::ldexp(1.0F, std::ilogb(deviation / 50));
    for (int byte = 0; byte < kLevels; ++byte) {
      const int level = byte == 0 ? 0 : byte - kLevels / 2;
      const int coarseLevel = level / 8;
      levels_[byte] =
          gain ? 1 + static_cast<float>(coarseLevel) / 128 : static_cast<float>(level) * step;
    }
  }

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    if (isUnrotated(type))
      generateBlocks(firstRow, count, type, reinterpret_cast<SmallBlock *>(out));
    else if (type == WeightType::F32)
      generate<uint32_t>(firstRow, count, type, out);
    else
      generate<uint16_t>(firstRow, count, type, out);
    return {};
  }

private:
  static constexpr int kLevels = 256;

  /// SplitMix64
  uint64_t draw(uint64_t counter) const {
    uint64_t bits = seed_ + counter * 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  template <class Bits>
  void generate(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const {
    std::array<Bits, kLevels> levels;
    convertElements(WeightType::F32, levels_.data(), kLevels, type, levels.data());
    const int64_t width = columns();
    uint64_t counter = firstRow * attnrt::ceilDiv(width, 8);
    const auto emit = [&](int64_t elements) {
      const uint64_t bits = draw(counter++);
      for (int64_t i = 0; i < elements; ++i, out += sizeof(Bits))
        std::memcpy(out, &levels[(bits >> (8 * i)) & 0xFF], sizeof(Bits));
    };
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t group = 0; group < width / 8; ++group)
        emit(8);
      if (width % 8 != 0)
        emit(width % 8);
    }
  }

  /// About as large as the floats, but other numbers.
  void generateBlocks(int64_t firstRow, int64_t count, WeightType type, SmallBlock *out) const {
    const attnrt::Encoding encoding = encodingOf(type);
    const float largest = levels_.back();
    const float scale = std::ldexp(1.0F, std::ilogb(largest) + 2 - encoding.levelBits);
    const uint64_t mask = 0x0101010101010101U * ((1U << encoding.bits) - 1);
    const int64_t rowBlocks = rowBytes(type) / int64_t{sizeof(SmallBlock)};
    uint64_t counter = firstRow * rowBlocks * sizeof out->codes / sizeof mask;
    for (SmallBlock &block : std::span(out, count * rowBlocks)) {
      block.scale = scale;
      block.offset = encoding.zeroPoints ? -std::ldexp(scale, encoding.bits - 1) : 0;
      for (size_t i = 0; i < sizeof block.codes; i += sizeof mask) {
        const uint64_t codes = draw(counter++) & mask;
        std::memcpy(block.codes + i, &codes, sizeof codes);
      }
    }
  }

  uint64_t seed_;
  std::array<float, kLevels> levels_;
};

std::array<int64_t, 2> concatenatedShape(const std::vector<TensorPtr> &parts) {
  int64_t rows = 0;
  for (const TensorPtr &part : parts)
    rows += part->rows();
  return {rows, parts.front()->columns()};
}

class Concatenated final : public Tensor {
public:
  explicit Concatenated(std::vector<TensorPtr> parts)
      : Tensor(concatenatedShape(parts)), parts_(std::move(parts)) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    for (const TensorPtr &part : parts_) {
      if (const int64_t taken = std::min(count, part->rows() - firstRow); taken > 0) {
        ATTN_TRY(part->read(firstRow, taken, type, out));
        out += taken * rowBytes(type);
        count -= taken;
      }
      firstRow = std::max<int64_t>(firstRow - part->rows(), 0);
    }
    return {};
  }

private:
  std::vector<TensorPtr> parts_;
};

class Stacked final : public Tensor {
public:
  explicit Stacked(std::vector<TensorPtr> matrices)
      : Tensor(std::array<int64_t, 3>{std::ssize(matrices), matrices[0]->rows(),
                                      matrices[0]->columns()}),
        matrices_(std::move(matrices)) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    for (int64_t row = firstRow, end = firstRow + count; row < end;) {
      const int64_t length = std::min(matrixRows() - row % matrixRows(), end - row);
      ATTN_TRY(matrices_[row / matrixRows()]->read(row % matrixRows(), length, type, out));
      out += length * rowBytes(type);
      row += length;
    }
    return {};
  }

private:
  std::vector<TensorPtr> matrices_;
};

class Interleaved final : public Tensor {
public:
  Interleaved(TensorPtr first, TensorPtr second)
      : Tensor(std::array{first->count(), 2 * attnrt::roundUp(first->matrixRows(), kPanelRows),
                          first->columns()}),
        parts_{std::move(first), std::move(second)} {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    for (int64_t row = firstRow, end = firstRow + count; row < end;) {
      const int64_t run = row % matrixRows() / kPanelRows;
      const int64_t length = std::min(kPanelRows - row % kPanelRows, end - row);
      const Tensor &part = *parts_[run % 2];
      const int64_t partRow = run / 2 * kPanelRows + row % kPanelRows;
      const int64_t present = std::clamp<int64_t>(part.matrixRows() - partRow, 0, length);
      if (present > 0)
        ATTN_TRY(part.read(row / matrixRows() * part.matrixRows() + partRow, present, type, out));
      std::memset(out + present * rowBytes(type), 0, (length - present) * rowBytes(type));
      out += length * rowBytes(type);
      row += length;
    }
    return {};
  }

private:
  std::array<TensorPtr, 2> parts_;
};

class RowsOfHeads final : public Tensor {
public:
  RowsOfHeads(TensorPtr matrix, std::span<const int64_t> shape, int64_t start, bool transpose)
      : Tensor(shape), matrix_(std::move(matrix)), start_(start), transpose_(transpose) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    const int64_t rowsPerHead = matrix_->rows() / this->count();
    for (int64_t row = firstRow, end = firstRow + count; row < end;) {
      const int64_t top = row / matrixRows() * rowsPerHead + start_;
      const int64_t within = row % matrixRows();
      const int64_t length = std::min(matrixRows() - within, end - row);
      ATTN_TRY(transpose_ ? readColumns(top, within, length, type, out)
                          : matrix_->read(top + within, length, type, out));
      out += length * rowBytes(type);
      row += length;
    }
    return {};
  }

private:
  /// Writes `count` columns of the head whose first row is `top`, each as a row.
  Status readColumns(int64_t top, int64_t firstColumn, int64_t count, WeightType type,
                     std::byte *out) const {
    const int64_t size = elementBytes(type);
    const int64_t stride = matrix_->rowBytes(type);
    const auto block = std::make_unique_for_overwrite<std::byte[]>(kPanelRows * stride);
    for (int64_t first = 0; first < columns(); first += kPanelRows) {
      const int64_t rows = std::min(kPanelRows, columns() - first);
      ATTN_TRY(matrix_->read(top + first, rows, type, block.get()));
      for (int64_t column = 0; column < count; ++column)
        for (int64_t row = 0; row < rows; ++row)
          std::memcpy(out + (column * columns() + first + row) * size,
                      &block[row * stride + (firstColumn + column) * size], size);
    }
    return {};
  }

  TensorPtr matrix_;
  int64_t start_;
  bool transpose_;
};

class Columns final : public Tensor {
public:
  Columns(TensorPtr matrix, int64_t start, int64_t count)
      : Tensor(std::array{matrix->rows(), count}), matrix_(std::move(matrix)), start_(start) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    const auto whole = std::make_unique_for_overwrite<std::byte[]>(matrix_->rowBytes(type));
    for (int64_t row = 0; row < count; ++row) {
      ATTN_TRY(matrix_->read(firstRow + row, 1, type, whole.get()));
      std::memcpy(out + row * rowBytes(type), &whole[start_ * elementBytes(type)], rowBytes(type));
    }
    return {};
  }

private:
  TensorPtr matrix_;
  int64_t start_;
};

} // namespace

Tensor::Tensor(std::span<const int64_t> shape)
    : count_(shape.size() == 3 ? shape[0] : 1), matrixRows_(shape[shape.size() == 3 ? 1 : 0]),
      columns_(shape.size() == 1 ? 1 : shape.back()) {}

int64_t Tensor::bytesOf(WeightType type, int64_t columns) {
  if (isUnrotated(type))
    return attnrt::ceilDiv(columns, attnrt::format::kSmallBlockColumns) *
           int64_t{sizeof(SmallBlock)};
  return columns * elementBytes(type);
}

TensorPtr storedTensor(StoredTensor stored) { return std::make_shared<Stored>(std::move(stored)); }

TensorPtr randomTensor(std::string_view name, std::span<const int64_t> shape) {
  return std::make_shared<Random>(name, shape);
}

TensorPtr concatenateRows(std::vector<TensorPtr> parts) {
  return std::make_shared<Concatenated>(std::move(parts));
}

TensorPtr stackMatrices(std::vector<TensorPtr> matrices) {
  return std::make_shared<Stacked>(std::move(matrices));
}

TensorPtr interleaveRows(TensorPtr first, TensorPtr second) {
  return std::make_shared<Interleaved>(std::move(first), std::move(second));
}

TensorPtr headRows(TensorPtr matrix, std::span<const int64_t> shape, int64_t start,
                   bool transpose) {
  return std::make_shared<RowsOfHeads>(std::move(matrix), shape, start, transpose);
}

TensorPtr sliceColumns(TensorPtr matrix, int64_t start, int64_t count) {
  return std::make_shared<Columns>(std::move(matrix), start, count);
}

} // namespace attnc
