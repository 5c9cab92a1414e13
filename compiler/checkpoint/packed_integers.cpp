#include "compiler/checkpoint/packed_integers.h"

#include "runtime/format/half.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

namespace attnc {

using attnrt::ceilDiv;
using attnrt::fail;
using attnrt::Result;
using attnrt::Status;
using attnrt::WeightType;
using attnrt::format::kSmallBlockColumns;
using attnrt::format::SmallBlock;
using Method = PackedFormat::Method;

namespace {

/// The nibble of an AWQ word that has each of its codes.
constexpr std::array<int, 8> kAwqNibbles = {0, 4, 1, 5, 2, 6, 3, 7};
/// Of each row, in one pass of a transposition: a cache line.
constexpr int64_t kStripWords = 16;

template <class T>
Result<std::vector<T>> readAll(const StoredTensor &tensor) {
  std::vector<T> values(tensor.bytes / sizeof(T));
  ATTN_TRY(tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(values))));
  return values;
}

Result<std::vector<float>> readScales(const StoredTensor &tensor) {
  if (tensor.type == WeightType::F32)
    return readAll<float>(tensor);
  ATTN_ASSIGN(const std::vector<uint16_t> halves, readAll<uint16_t>(tensor));
  std::vector<float> scales(halves.size());
  std::ranges::transform(halves, scales.begin(),
                         tensor.type == WeightType::F16 ? attnrt::format::fromF16
                                                        : attnrt::format::fromBf16);
  return scales;
}

/// Nibble j of word i becomes nibble i of word j, by swapping ever larger blocks across the
/// diagonal.
void transposeNibbles(std::array<uint32_t, 8> &words) {
  const auto swapBlocks = [&](int size, uint32_t lower) {
    for (int i = 0; i < 8; ++i)
      if ((i & size) == 0) {
        const uint32_t difference = ((words[i] >> (4 * size)) ^ words[i + size]) & lower;
        words[i] ^= difference << (4 * size);
        words[i + size] ^= difference;
      }
  };
  swapBlocks(1, 0x0F0F0F0F);
  swapBlocks(2, 0x00FF00FF);
  swapBlocks(4, 0x0000FFFF);
}

/// A whole matrix, row by row and still packed. In two of the formats a row lies all over the file.
class RowMajor {
public:
  explicit RowMajor(const PackedIntegers &matrix)
      : bits_(matrix.format.bits), perWord_(32 / bits_), columns_(matrix.columns),
        groups_(matrix.groups), rowWords_(ceilDiv(columns_, kSmallBlockColumns) * bits_) {}

  Status load(const PackedIntegers &matrix) {
    ATTN_TRY(loadGroupOfColumn(matrix));
    ATTN_TRY(loadGroups(matrix));
    words_.resize(matrix.rows * rowWords_);
    return matrix.format.method == Method::CompressedTensors ? loadRows(matrix)
                                                             : loadColumns(matrix);
  }

  void readBlocks(int64_t row, bool withOffsets, SmallBlock *out) const {
    const auto *bytes = reinterpret_cast<const uint8_t *>(&words_[row * rowWords_]);
    for (int64_t column = 0; column < columns_; column += kSmallBlockColumns, ++out) {
      const int64_t group = row * groups_ + groupOfColumn_[column];
      out->scale = scales_[group];
      out->offset = withOffsets ? -scales_[group] * static_cast<float>(zeroPoints_[group]) : 0;
      for (int i = 0; i < kSmallBlockColumns; i += 2, ++bytes) {
        out->codes[i] = *bytes & 15;
        out->codes[i + 1] = *bytes >> 4;
      }
    }
  }

  void readFloats(int64_t row, float *out) const {
    for (int64_t column = 0; column < columns_; ++column) {
      const int64_t group = row * groups_ + groupOfColumn_[column];
      const int64_t bit = column * bits_;
      const int code = codeIn(words_[row * rowWords_ + bit / 32], bit % 32);
      out[column] = scales_[group] * static_cast<float>(code - zeroPoints_[group]);
    }
  }

private:
  int codeIn(uint32_t word, int64_t bit) const {
    return static_cast<int>(word >> bit) & ((1 << bits_) - 1);
  }

  Status loadGroupOfColumn(const PackedIntegers &matrix) {
    const int64_t width = matrix.format.groupColumns > 0 ? matrix.format.groupColumns : columns_;
    groupOfColumn_.resize(columns_);
    for (int64_t column = 0; column < columns_; ++column)
      groupOfColumn_[column] = static_cast<int32_t>(column / width);
    if (!matrix.groupOfColumn)
      return {};
    const StoredTensor &tensor = *matrix.groupOfColumn;
    ATTN_ASSIGN(std::vector<int32_t> given, readAll<int32_t>(tensor));
    if (const auto [least, most] = std::ranges::minmax(given); least < 0 || most >= groups_)
      return fail("{}: tensor '{}' names a group outside 0 to {}, so the checkpoint is damaged",
                  tensor.file->path, tensor.name, groups_ - 1);
    if (!matrix.format.scattered && given != groupOfColumn_)
      return fail(
          "{}: tensor '{}' has its columns in act-order, but the config says otherwise; add "
          "--set quantization_config.desc_act=true",
          tensor.file->path, tensor.name);
    groupOfColumn_ = std::move(given);
    return {};
  }

  Status loadGroups(const PackedIntegers &matrix) {
    const PackedFormat &format = matrix.format;
    const bool byRow = format.method == Method::CompressedTensors;
    const int middle = 1 << (bits_ - 1);
    ATTN_ASSIGN(const std::vector<float> scales, readScales(matrix.scales));
    std::vector<uint32_t> words;
    if (matrix.zeroPoints) {
      ATTN_ASSIGN(words, readAll<uint32_t>(*matrix.zeroPoints));
    }
    // Writers subtract from whole words, so a zero point of 0 has borrowed from its neighbour.
    if (format.zeroPointsLessOne)
      for (uint32_t &word : words)
        word += bits_ == 4 ? 0x11111111 : 0x01010101;
    scales_.resize(scales.size());
    zeroPoints_.assign(scales.size(), middle);
    for (int64_t row = 0; row < matrix.rows; ++row) {
      const int64_t word = row / perWord_;
      const int64_t bit =
          bits_ * (format.method == Method::Awq ? kAwqNibbles[row % 8] : row % perWord_);
      for (int64_t group = 0, i = row * groups_; group < groups_; ++group, ++i) {
        scales_[i] = scales[byRow ? i : group * matrix.rows + row];
        if (words.empty())
          continue;
        zeroPoints_[i] = codeIn(
            words[byRow ? word * groups_ + group : group * (matrix.rows / perWord_) + word], bit);
        if (format.symmetric && zeroPoints_[i] != middle)
          return fail("{}: tensor '{}' has the zero point {}, but the config says that each is {}; "
                      "check its 'sym' and 'checkpoint_format'",
                      matrix.zeroPoints->file->path, matrix.zeroPoints->name, int{zeroPoints_[i]},
                      middle);
      }
    }
    return {};
  }

  Status loadRows(const PackedIntegers &matrix) {
    const StoredTensor &codes = matrix.codes;
    const int64_t stored = codes.shape[1];
    ATTN_TRY(codes.file->read(
        codes.offset, std::as_writable_bytes(std::span(words_).first(matrix.rows * stored))));
    for (int64_t row = matrix.rows - 1; row > 0 && stored < rowWords_; --row)
      std::copy_backward(&words_[row * stored], &words_[row * stored] + stored,
                         &words_[row * rowWords_] + stored);
    return {};
  }

  Status loadColumns(const PackedIntegers &matrix) {
    const StoredTensor &codes = matrix.codes;
    const int64_t rows = matrix.rows;
    // In both formats, `rows` words of the file make one word of each row.
    std::vector<uint32_t> strip(kStripWords * rows);
    const int64_t words = ceilDiv(columns_, perWord_);
    for (int64_t first = 0; first < words; first += kStripWords) {
      const int64_t count = std::min(kStripWords, words - first);
      const auto bytes = std::as_writable_bytes(std::span(strip));
      ATTN_TRY(codes.file->read(
          codes.offset + first * rows * 4,
          bytes.first(std::min(count * rows * 4, codes.bytes - first * rows * 4))));
      for (int64_t top = 0; top < rows; top += perWord_)
        for (int64_t word = 0; word < count; ++word)
          transposeSquare(matrix, &strip[word * rows], top,
                          &words_[top * rowWords_ + first + word]);
    }
    return {};
  }

  /// Writes one word of each of the rows that share a word of zero points.
  void transposeSquare(const PackedIntegers &matrix, const uint32_t *stored, int64_t top,
                       uint32_t *out) const {
    if (matrix.format.method == Method::Gptq) {
      for (int64_t row = 0; row < perWord_; ++row)
        out[row * rowWords_] = stored[top + row];
      return;
    }
    std::array<uint32_t, 8> square;
    for (int column = 0; column < 8; ++column)
      square[column] = stored[column * (matrix.rows / 8) + top / 8];
    transposeNibbles(square);
    for (int row = 0; row < 8; ++row)
      out[row * rowWords_] = square[kAwqNibbles[row]];
  }

  int bits_;
  int64_t perWord_;
  int64_t columns_;
  int64_t groups_;
  /// In whole small blocks. Past the last column, codes are arbitrary: they only meet zeros.
  int64_t rowWords_;
  std::vector<uint32_t> words_;
  std::vector<float> scales_;       // [rows][groups]
  std::vector<uint8_t> zeroPoints_; // likewise
  std::vector<int32_t> groupOfColumn_;
};

class IntegerRows final : public RowSource {
public:
  explicit IntegerRows(PackedIntegers matrix)
      : RowSource(matrix.format.type(), matrix.columns), matrix_(std::move(matrix)) {}

  Status readBlocks(int64_t firstRow, int64_t count, SmallBlock *out) const override {
    ATTN_ASSIGN(const RowMajorPtr rows, load());
    for (int64_t row = 0; row < count; ++row)
      rows->readBlocks(firstRow + row, encodingOf(type()).zeroPoints,
                       out + row * ceilDiv(columns(), kSmallBlockColumns));
    return {};
  }

  Status readFloats(int64_t firstRow, int64_t count, float *out) const override {
    ATTN_ASSIGN(const RowMajorPtr rows, load());
    for (int64_t row = 0; row < count; ++row)
      rows->readFloats(firstRow + row, out + row * columns());
    return {};
  }

private:
  using RowMajorPtr = std::shared_ptr<const RowMajor>;

  /// Threads share a matrix while it is one of the last two that any of them has read: a gate and
  /// its partner take turns.
  Result<RowMajorPtr> load() const {
    thread_local std::array<RowMajorPtr, 2> recent;
    const std::lock_guard lock(mutex_);
    RowMajorPtr rows = loaded_.lock();
    if (!rows) {
      recent[1] = nullptr;
      const auto fresh = std::make_shared<RowMajor>(matrix_);
      ATTN_TRY(fresh->load(matrix_));
      loaded_ = rows = fresh;
    }
    if (recent[0] != rows)
      recent = {rows, recent[0]};
    return rows;
  }

  PackedIntegers matrix_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const RowMajor> loaded_;
};

} // namespace

std::shared_ptr<const RowSource> rowsOf(PackedIntegers matrix) {
  return std::make_shared<IntegerRows>(std::move(matrix));
}

} // namespace attnc
