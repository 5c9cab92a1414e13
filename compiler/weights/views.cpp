#include "compiler/weights/views.h"

#include "compiler/weights/elements.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace attnc {

using attnrt::Status;
using attnrt::WeightType;

namespace {

class TakenRows final : public Tensor {
public:
  TakenRows(TensorPtr tensor, int64_t start, std::span<const int64_t> counts,
            std::span<const int64_t> strides)
      : Tensor(std::array{std::reduce(counts.begin(), counts.end(), int64_t{1}, std::multiplies()),
                          tensor->columns()}),
        tensor_(std::move(tensor)), start_(start), counts_(counts.begin(), counts.end()),
        strides_(strides.begin(), strides.end()) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    const int64_t run = strides_.back() == 1 ? counts_.back() : 1;
    for (int64_t row = firstRow, end = firstRow + count; row < end;) {
      const int64_t length = std::min(run - row % run, end - row);
      ATTN_TRY(tensor_->read(sourceOf(row), length, type, out));
      out += length * rowBytes(type);
      row += length;
    }
    return {};
  }

private:
  int64_t sourceOf(int64_t row) const {
    int64_t source = start_;
    for (size_t digit = counts_.size(); digit-- > 0; row /= counts_[digit])
      source += row % counts_[digit] * strides_[digit];
    return source;
  }

  TensorPtr tensor_;
  int64_t start_;
  std::vector<int64_t> counts_;
  std::vector<int64_t> strides_;
};

class PlusOne final : public Tensor {
public:
  PlusOne(TensorPtr vector, int64_t size) : Tensor(std::array{size}), vector_(std::move(vector)) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    std::vector<float> values(count);
    if (vector_)
      ATTN_TRY(vector_->read(firstRow, count, WeightType::F32,
                             reinterpret_cast<std::byte *>(values.data())));
    for (float &value : values)
      value += 1;
    convertElements(WeightType::F32, values.data(), count, type, out);
    return {};
  }

private:
  TensorPtr vector_;
};

} // namespace

TensorPtr takeRows(TensorPtr tensor, int64_t start, std::span<const int64_t> counts,
                   std::span<const int64_t> strides) {
  return std::make_shared<TakenRows>(std::move(tensor), start, counts, strides);
}

TensorPtr plusOne(TensorPtr vector, int64_t size) {
  return std::make_shared<PlusOne>(std::move(vector), size);
}

} // namespace attnc
