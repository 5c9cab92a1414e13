#include "compiler/gguf/views.h"

#include "compiler/checkpoint/row_source.h"
#include "compiler/gguf/blocks.h"
#include "compiler/weights/elements.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>

#include <algorithm>

namespace attnc::gguf {

using attnrt::fail;
using attnrt::Result;
using attnrt::Status;
using attnrt::WeightType;
using attnrt::format::isQuantised;
using attnrt::format::isUnrotated;
using attnrt::format::SmallBlock;

namespace {

using SourcePtr = std::shared_ptr<const RowSource>;

constexpr int64_t kSmallColumns = 2 * kGroupColumns;
constexpr int kMostGroups = 16;

int64_t columnsOf(const StoredTensor &tensor) {
  return tensor.shape.size() == 1 ? 1 : tensor.shape.back();
}

/// The rows as the file has them.
class FileRows final : public RowSource {
public:
  FileRows(const StoredTensor &tensor, const TensorType &type)
      : RowSource(*type.packing, columnsOf(tensor)), file_(tensor.file), offset_(tensor.offset),
        stored_(type) {}

  Status readBlocks(int64_t firstRow, int64_t count, SmallBlock *out) const override {
    return unpack(firstRow, count, [&](const Group &first, const Group &second) {
      out->scale = first.scale;
      out->offset = first.offset;
      std::ranges::copy(second.codes, std::ranges::copy(first.codes, &out->codes[0]).out);
      ++out;
    });
  }

  Status readFloats(int64_t firstRow, int64_t count, float *out) const override {
    if (isUnrotated(type()))
      return RowSource::readFloats(firstRow, count, out);
    if (isQuantised(type()))
      return unpack(firstRow, count, [&, zero = stored_.zero](Group first, Group second) {
        for (const Group &group : {first, second})
          for (const uint8_t code : group.codes)
            *out++ = group.scale * static_cast<float>(code - zero) + group.offset;
      });
    ATTN_ASSIGN(const std::vector<uint8_t> bytes, readBytes(firstRow, count));
    convertElements(type(), bytes.data(), count * columns(), WeightType::F32, out);
    return {};
  }

private:
  Result<std::vector<uint8_t>> readBytes(int64_t firstRow, int64_t count) const {
    const int64_t rowBytes = columns() / stored_.columns * stored_.bytes;
    std::vector<uint8_t> bytes(count * rowBytes);
    ATTN_TRY(file_->read(offset_ + firstRow * rowBytes, std::as_writable_bytes(std::span(bytes))));
    return bytes;
  }

  template <class TakePair>
  Status unpack(int64_t firstRow, int64_t count, const TakePair &take) const {
    ATTN_ASSIGN(const std::vector<uint8_t> bytes, readBytes(firstRow, count));
    std::array<Group, kMostGroups> groups;
    for (size_t block = 0; block < bytes.size(); block += stored_.bytes) {
      stored_.unpack(&bytes[block], groups.data());
      for (int g = 0; g < stored_.columns / kGroupColumns; g += 2)
        take(groups[g], groups[g + 1]);
    }
    return {};
  }

  std::shared_ptr<const TensorFile> file_;
  int64_t offset_;
  const TensorType &stored_;
};

bool movesWholeBlocks(const Order &columns) {
  for (int64_t i = 0; columns.at && i < columns.count; ++i)
    if (const int64_t within = i % kSmallColumns;
        columns.at(i) % kSmallColumns != within || columns.at(i) != columns.at(i - within) + within)
      return false;
  return true;
}

WeightType typeAfter(const Change &change, WeightType type) {
  if (change.value != nullptr)
    return WeightType::F32;
  const bool keepsCodes = !change.losesCodes && movesWholeBlocks(change.columns);
  return isUnrotated(type) && !keepsCodes ? WeightType::Q8 : type;
}

class Changed final : public RowSource {
public:
  Changed(SourcePtr rows, Change change)
      : RowSource(typeAfter(change, rows->type()),
                  change.columns.at ? change.columns.count : rows->columns()),
        rows_(std::move(rows)), change_(std::move(change)) {}

  Status readBlocks(int64_t firstRow, int64_t count, SmallBlock *out) const override {
    return gather(&RowSource::readBlocks, kSmallColumns, firstRow, count, out);
  }

  Status readFloats(int64_t firstRow, int64_t count, float *out) const override {
    ATTN_TRY(gather(&RowSource::readFloats, 1, firstRow, count, out));
    if (change_.value != nullptr)
      std::transform(out, out + count * columns(), out, change_.value);
    return {};
  }

private:
  /// An `Item` holds `width` columns.
  template <class Item>
  Status gather(Status (RowSource::*read)(int64_t, int64_t, Item *) const, int64_t width,
                int64_t firstRow, int64_t count, Item *out) const {
    const auto &rowAt = change_.rows.at;
    const auto &columnAt = change_.columns.at;
    if (!rowAt && !columnAt)
      return (*rows_.*read)(firstRow, count, out);
    std::vector<Item> whole(columnAt ? rows_->columns() / width : 0);
    for (int64_t row = firstRow; row < firstRow + count; ++row, out += columns() / width) {
      ATTN_TRY((*rows_.*read)(rowAt ? rowAt(row) : row, 1, columnAt ? whole.data() : out));
      for (int64_t i = 0; columnAt && i < columns() / width; ++i)
        out[i] = whole[columnAt(i * width) / width];
    }
    return {};
  }

  SourcePtr rows_;
  Change change_;
};

/// For each head, the columns of its matrix of `keys`, then the rows of its matrix of `values`.
class Expansion final : public RowSource {
public:
  Expansion(SourcePtr keys, SourcePtr values, int64_t valueRows)
      : RowSource(jointType(keys->type(), values->type()), values->columns()),
        keys_(std::move(keys)), values_(std::move(values)), valueRows_(valueRows) {}

  Status readFloats(int64_t firstRow, int64_t count, float *out) const override {
    const int64_t keyRows = keys_->columns();
    for (int64_t row = firstRow; row < firstRow + count; ++row, out += columns()) {
      const int64_t head = row / (keyRows + valueRows_);
      const int64_t within = row % (keyRows + valueRows_);
      ATTN_TRY(within < keyRows
                   ? readKeyColumn(head, within, out)
                   : values_->readFloats(head * valueRows_ + within - keyRows, 1, out));
    }
    return {};
  }

private:
  static WeightType jointType(WeightType a, WeightType b) {
    if (isQuantised(a) || isQuantised(b))
      return WeightType::Q8;
    return a == b ? a : WeightType::F32;
  }

  Status readKeyColumn(int64_t head, int64_t column, float *out) const {
    // A column takes the head's whole matrix, and a thread asks for many of one head in a row.
    thread_local struct {
      SourcePtr keys;
      int64_t head = 0;
      std::vector<float> matrix;
    } last;
    if (last.keys != keys_ || last.head != head) {
      last.keys = nullptr;
      last.matrix.resize(columns() * keys_->columns());
      ATTN_TRY(keys_->readFloats(head * columns(), columns(), last.matrix.data()));
      last.keys = keys_;
      last.head = head;
    }
    for (int64_t i = 0; i < columns(); ++i)
      out[i] = last.matrix[i * keys_->columns() + column];
    return {};
  }

  SourcePtr keys_;
  SourcePtr values_;
  int64_t valueRows_;
};

Result<SourcePtr> fileRows(const StoredTensor &tensor) {
  const TensorType &type = *findType(tensor.dtype);
  if (!type.packing || columnsOf(tensor) % type.columns != 0)
    return fail("{}: tensor '{}' has the type {}; expected F32, F16 or BF16", tensor.file->path,
                tensor.name, tensor.dtype);
  return SourcePtr(std::make_shared<FileRows>(tensor, type));
}

attnrt::Error refuseShape(const StoredTensor &tensor, std::string_view expected) {
  return fail("{}: tensor '{}' has shape [{}]; expected {}, so the file is inconsistent",
              tensor.file->path, tensor.name, fmt::join(tensor.shape, ", "), expected);
}

} // namespace

Result<StoredTensor> view(StoredTensor stored, const Change &change) {
  const bool changes =
      change.rows.at || change.columns.at || change.value != nullptr || change.losesCodes;
  if (!changes && findType(stored.dtype)->unpack == nullptr)
    return stored;
  if (changes && stored.shape.size() > 2)
    return refuseShape(stored, "a vector or a matrix");
  if (change.rows.at && change.rows.from != stored.shape.front())
    return refuseShape(stored, fmt::format("{} rows", change.rows.from));
  if (change.columns.at && (stored.shape.size() == 1 || change.columns.from != stored.shape.back()))
    return refuseShape(stored, fmt::format("{} columns", change.columns.from));
  ATTN_ASSIGN(stored.source, fileRows(stored));
  stored.type.reset();
  if (changes)
    stored.source = std::make_shared<Changed>(stored.source, change);
  if (change.rows.at)
    stored.shape.front() = change.rows.count;
  if (change.columns.at)
    stored.shape.back() = change.columns.count;
  return stored;
}

StoredTensor entryOf(StoredTensor stack, int64_t index) {
  stack.bytes /= stack.shape.front();
  stack.offset += index * stack.bytes;
  stack.shape.erase(stack.shape.begin());
  return stack;
}

Result<StoredTensor> joinExpansion(StoredTensor keys, StoredTensor values) {
  for (StoredTensor *stack : {&keys, &values})
    if (stack->shape.size() == 2) // of one head
      stack->shape.insert(stack->shape.begin(), 1);
  if (values.shape.size() != 3)
    return refuseShape(values, "[heads, values, latent]");
  const int64_t heads = values.shape[0];
  const int64_t latent = values.shape[2];
  if (keys.shape.size() != 3 || keys.shape[0] != heads || keys.shape[1] != latent)
    return refuseShape(keys, fmt::format("[{}, {}, keys]", heads, latent));
  ATTN_ASSIGN(const SourcePtr keyRows, fileRows(keys));
  ATTN_ASSIGN(const SourcePtr valueRows, fileRows(values));
  keys.source = std::make_shared<Expansion>(keyRows, valueRows, values.shape[1]);
  keys.type.reset();
  keys.shape = {heads * (keys.shape[2] + values.shape[1]), latent};
  return keys;
}

} // namespace attnc::gguf
