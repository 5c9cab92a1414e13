#include "compiler/checkpoint/mxfp4.h"

#include "runtime/support/errors.h"

#include <cmath>

namespace attnc {

using attnrt::Status;
using attnrt::format::kSmallBlockColumns;
using attnrt::format::SmallBlock;

namespace {

constexpr int64_t kCodeBytes = kSmallBlockColumns / 2;
constexpr uint8_t kNanExponent = 255;

class Mxfp4Rows final : public RowSource {
public:
  explicit Mxfp4Rows(Mxfp4Matrix matrix)
      : RowSource(attnrt::WeightType::Fp4, matrix.columns), matrix_(std::move(matrix)) {}

  Status readBlocks(int64_t firstRow, int64_t count, SmallBlock *out) const override {
    const int64_t rowBlocks = columns() / kSmallBlockColumns;
    const int64_t first = (matrix_.firstRow + firstRow * matrix_.rowStride) * rowBlocks;
    std::vector<uint8_t> exponents(((count - 1) * matrix_.rowStride + 1) * rowBlocks);
    std::vector<uint8_t> codes(exponents.size() * kCodeBytes);
    ATTN_TRY(read(matrix_.exponents, first, exponents));
    ATTN_TRY(read(matrix_.codes, first * kCodeBytes, codes));
    for (int64_t row = 0; row < count; ++row) {
      const int64_t start = row * matrix_.rowStride * rowBlocks;
      for (int64_t block = start; block < start + rowBlocks; ++block, ++out) {
        // Fp4's levels are twice e2m1's.
        out->scale =
            exponents[block] == kNanExponent ? NAN : std::ldexp(1.0F, exponents[block] - 128);
        out->offset = 0;
        for (int64_t i = 0; i < kCodeBytes; ++i) {
          out->codes[2 * i] = codes[block * kCodeBytes + i] & 15;
          out->codes[2 * i + 1] = codes[block * kCodeBytes + i] >> 4;
        }
      }
    }
    return {};
  }

private:
  static Status read(const StoredTensor &tensor, int64_t first, std::span<uint8_t> out) {
    return tensor.file->read(tensor.offset + first, std::as_writable_bytes(out));
  }

  Mxfp4Matrix matrix_;
};

} // namespace

std::shared_ptr<const RowSource> rowsOf(Mxfp4Matrix matrix) {
  return std::make_shared<Mxfp4Rows>(std::move(matrix));
}

} // namespace attnc
