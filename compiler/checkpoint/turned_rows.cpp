#include "compiler/checkpoint/turned_rows.h"

#include "compiler/checkpoint/row_source.h"
#include "runtime/format/half.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

namespace attnc {
namespace {

using attnrt::Status;
using attnrt::WeightType;

/// Some rows of the result, which are read together: one read of the file gives a value of each.
struct Band {
  uint64_t owner = 0;
  int64_t index = 0;
  uint64_t lastUse = 0;
  /// [stored rows][stride], as in the file.
  std::vector<std::byte> bytes;
  int64_t stride = 0;
};

class TurnedRows final : public RowSource {
public:
  TurnedRows(StoredTensor matrix, const ColumnRun &run)
      : RowSource(*matrix.type, matrix.shape[0]), matrix_(std::move(matrix)), run_(run),
        size_(attnrt::format::bitsOf(type()) / 8),
        bandRows_(std::clamp<int64_t>(kBandBytes / (columns() * run.step * size_), 1, 1024)) {}

  Status readFloats(int64_t firstRow, int64_t count, float *out) const override {
    for (int64_t row = firstRow, end = firstRow + count; row < end;) {
      ATTN_ASSIGN(const Band *band, bandAt(row / bandRows_));
      // A cache line of the band holds a value for each of these rows.
      const int64_t rows = std::min({bandRows_ - row % bandRows_, end - row, int64_t{16}});
      const std::byte *first = band->bytes.data() + row % bandRows_ * run_.step * size_;
      for (int64_t column = 0; column < columns(); ++column, first += band->stride)
        for (int64_t i = 0; i < rows; ++i)
          out[i * columns() + column] = valueAt(first + i * run_.step * size_);
      out += rows * columns();
      row += rows;
    }
    return {};
  }

private:
  static constexpr int64_t kBandBytes = int64_t{2} << 20;

  float valueAt(const std::byte *place) const {
    if (type() == WeightType::F32) {
      float value = 0;
      std::memcpy(&value, place, sizeof value);
      return value;
    }
    uint16_t bits = 0;
    std::memcpy(&bits, place, sizeof bits);
    return type() == WeightType::F16 ? attnrt::format::fromF16(bits)
                                     : attnrt::format::fromBf16(bits);
  }

  /// A thread keeps its last two, for gate and up, so memory does not grow with the model.
  attnrt::Result<const Band *> bandAt(int64_t index) const {
    thread_local std::array<Band, 2> bands;
    thread_local uint64_t uses = 0;
    auto *band = std::ranges::find_if(
        bands, [&](const Band &each) { return each.owner == id_ && each.index == index; });
    if (band == bands.end()) {
      band = std::ranges::min_element(bands, {}, &Band::lastUse);
      band->owner = 0;
      const int64_t rows = std::min(bandRows_, run_.count - index * bandRows_);
      band->stride = ((rows - 1) * run_.step + 1) * size_;
      band->bytes.resize(columns() * band->stride);
      const int64_t first = run_.first + index * bandRows_ * run_.step;
      for (int64_t row = 0; row < columns(); ++row)
        ATTN_TRY(
            matrix_.file->read(matrix_.offset + (row * matrix_.shape[1] + first) * size_,
                               std::span(band->bytes).subspan(row * band->stride, band->stride)));
      band->owner = id_;
      band->index = index;
    }
    band->lastUse = ++uses;
    return band;
  }

  static inline std::atomic<uint64_t> lastId = 0;

  const uint64_t id_ = ++lastId;
  StoredTensor matrix_;
  ColumnRun run_;
  int64_t size_;
  int64_t bandRows_;
};

} // namespace

StoredTensor turned(StoredTensor matrix, const ColumnRun &columns) {
  matrix.source = std::make_shared<TurnedRows>(matrix, columns);
  matrix.shape = {columns.count, matrix.shape[0]};
  matrix.type.reset();
  return matrix;
}

} // namespace attnc
