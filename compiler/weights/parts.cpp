#include "compiler/weights/parts.h"

#include "compiler/weights/elements.h"
#include "runtime/format/panels.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <mutex>
#include <numeric>

namespace attnc {

using attnrt::Result;
using attnrt::Status;
using attnrt::WeightType;

struct Transposer::Cache {
  /// A window of the file may end in one matrix while the next begins in another.
  static constexpr size_t kKept = 2;

  struct Entry {
    const Tensor *owner;
    WeightType type;
    std::shared_ptr<const std::byte[]> bytes;
  };

  std::mutex mutex;
  std::deque<Entry> entries;
};

namespace {

class Part final : public Tensor {
public:
  Part(TensorPtr whole, std::span<const int64_t> shape, WeightPart part)
      : Tensor(shape), whole_(std::move(whole)), part_(std::move(part)) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    const bool cutsColumns = part_.axis == WeightPart::kColumns;
    const int64_t most = cutsColumns ? attnrt::format::kPanelRows : count;
    const int64_t wholeBytes = whole_->rowBytes(type);
    const auto rows =
        std::make_unique_for_overwrite<std::byte[]>(cutsColumns ? most * wholeBytes : 0);
    for (int64_t row = firstRow, end = firstRow + count, length = 1; row < end; row += length) {
      for (length = 1; length < std::min(most, end - row) &&
                       sourceRow(row + length) == sourceRow(row) + length;)
        ++length;
      ATTN_TRY(whole_->read(sourceRow(row), length, type, cutsColumns ? rows.get() : out));
      if (!cutsColumns)
        out += length * wholeBytes;
      for (int64_t i = 0; cutsColumns && i < length; ++i)
        for (size_t bound = 0; bound < part_.bounds.size(); bound += 2)
          out = std::copy(&rows[i * wholeBytes] + bytesOf(type, part_.bounds[bound]),
                          &rows[i * wholeBytes] + bytesOf(type, part_.bounds[bound + 1]), out);
    }
    return {};
  }

private:
  int64_t sourceRow(int64_t row) const {
    return part_.sourceOf(WeightPart::kMatrices, row / matrixRows()) * part_.wholeRows +
           part_.sourceOf(WeightPart::kRows, row % matrixRows());
  }

  TensorPtr whole_;
  WeightPart part_;
};

class Sorted final : public Tensor {
public:
  Sorted(TensorPtr tensor, std::vector<int32_t> order)
      : Tensor(std::array{tensor->rows(), tensor->columns()}), tensor_(std::move(tensor)),
        order_(std::move(order)) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    for (int64_t row = 0; row < count; ++row)
      ATTN_TRY(tensor_->read(order_[firstRow + row], 1, type, out + row * rowBytes(type)));
    return {};
  }

private:
  TensorPtr tensor_;
  std::vector<int32_t> order_;
};

class Transposed final : public Tensor {
public:
  Transposed(TensorPtr matrix, std::shared_ptr<Transposer::Cache> cache)
      : Tensor(std::array{matrix->columns(), matrix->rows()}), matrix_(std::move(matrix)),
        cache_(std::move(cache)) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    ATTN_ASSIGN(const auto all, whole(type));
    std::memcpy(out, all.get() + firstRow * rowBytes(type), count * rowBytes(type));
    return {};
  }

private:
  template <class Element>
  Status transpose(WeightType type, std::byte *out) const {
    constexpr int64_t kBand = 32;
    std::vector<Element> band(kBand * rows());
    auto *elements = reinterpret_cast<Element *>(out);
    for (int64_t first = 0; first < columns(); first += kBand) {
      const int64_t count = std::min(kBand, columns() - first);
      ATTN_TRY(matrix_->read(first, count, type, reinterpret_cast<std::byte *>(band.data())));
      for (int64_t row = 0; row < rows(); ++row)
        for (int64_t i = 0; i < count; ++i)
          elements[row * columns() + first + i] = band[i * rows() + row];
    }
    return {};
  }

  Result<std::shared_ptr<const std::byte[]>> whole(WeightType type) const {
    const std::lock_guard lock(cache_->mutex);
    for (const auto &entry : cache_->entries)
      if (entry.owner == this && entry.type == type)
        return entry.bytes;
    if (cache_->entries.size() == Transposer::Cache::kKept)
      cache_->entries.pop_front();
    std::shared_ptr<std::byte[]> bytes =
        std::make_unique_for_overwrite<std::byte[]>(rows() * rowBytes(type));
    ATTN_TRY(type == WeightType::F32 ? transpose<uint32_t>(type, bytes.get())
                                     : transpose<uint16_t>(type, bytes.get()));
    cache_->entries.push_back({this, type, std::move(bytes)});
    return cache_->entries.back().bytes;
  }

  TensorPtr matrix_;
  std::shared_ptr<Transposer::Cache> cache_;
};

class Values final : public Tensor {
public:
  Values(std::span<const float> values, std::span<const int64_t> shape)
      : Tensor(shape), values_(values) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    if (values_.empty())
      std::memset(out, 0, count * rowBytes(type));
    else
      convertElements(WeightType::F32, &values_[firstRow * columns()], count * columns(), type,
                      out);
    return {};
  }

private:
  std::span<const float> values_;
};

} // namespace

int64_t WeightPart::sourceOf(Axis along, int64_t index) const {
  size_t bound = 0;
  for (; along == axis && index >= bounds[bound + 1] - bounds[bound]; bound += 2)
    index -= bounds[bound + 1] - bounds[bound];
  return along == axis ? bounds[bound] + index : index;
}

TensorPtr partOf(TensorPtr whole, std::span<const int64_t> shape, WeightPart part) {
  return std::make_shared<Part>(std::move(whole), shape, std::move(part));
}

Result<TensorPtr> sortRows(TensorPtr tensor, const Tensor &keys) {
  std::vector<float> values(keys.rows());
  ATTN_TRY(
      keys.read(0, keys.rows(), WeightType::F32, reinterpret_cast<std::byte *>(values.data())));
  std::vector<int32_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t row) { return std::pair(-values[row], row); });
  return TensorPtr(std::make_shared<Sorted>(std::move(tensor), std::move(order)));
}

std::shared_ptr<Transposer::Cache> Transposer::makeCache() { return std::make_shared<Cache>(); }

TensorPtr Transposer::transposed(TensorPtr matrix) const {
  return std::make_shared<Transposed>(std::move(matrix), cache_);
}

TensorPtr tensorOf(std::span<const float> values, std::span<const int64_t> shape) {
  return std::make_shared<Values>(values, shape);
}

} // namespace attnc
