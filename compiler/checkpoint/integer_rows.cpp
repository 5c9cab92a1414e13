#include "compiler/checkpoint/integer_rows.h"

#include "compiler/checkpoint/row_source.h"
#include "runtime/support/errors.h"

namespace attnc {
namespace {

/// f32 holds every integer up to this.
constexpr int64_t kLargestIndex = int64_t{1} << 24;

template <class Integer>
class IntegerRows final : public RowSource {
public:
  explicit IntegerRows(const StoredTensor &matrix)
      : RowSource(attnrt::WeightType::F32, matrix.shape.back()), matrix_(matrix) {}

  attnrt::Status readFloats(int64_t firstRow, int64_t count, float *out) const override {
    std::vector<Integer> values(count * columns());
    ATTN_TRY(matrix_.file->read(matrix_.offset + firstRow * columns() * int64_t{sizeof(Integer)},
                                std::as_writable_bytes(std::span(values))));
    for (const Integer value : values) {
      if (value < 0 || value > kLargestIndex)
        return attnrt::fail("{}: tensor '{}' has the value {}; expected indices from 0 to {}",
                            matrix_.file->path, matrix_.name, value, kLargestIndex);
      *out++ = static_cast<float>(value);
    }
    return {};
  }

private:
  StoredTensor matrix_;
};

} // namespace

std::shared_ptr<const RowSource> integerRows(const StoredTensor &matrix) {
  if (matrix.shape.size() == 2 && matrix.dtype == "I32")
    return std::make_shared<IntegerRows<int32_t>>(matrix);
  if (matrix.shape.size() == 2 && matrix.dtype == "I64")
    return std::make_shared<IntegerRows<int64_t>>(matrix);
  return nullptr;
}

} // namespace attnc
