#include "compiler/quantise/quantise.h"

#include "runtime/support/errors.h"

namespace attnc {

using namespace attnrt;
using namespace attnrt::format;

Quantiser::Quantiser(WeightType type, std::span<const float> importance)
    : levels_(type, Effort::Quick), columns_(std::ssize(importance)) {
  blocks_.reserve(ceilDiv(columns_, kBlockColumns));
  for (int64_t first = 0; first < columns_; first += kBlockColumns)
    blocks_.emplace_back(importance.subspan(first, lesser(kBlockColumns, columns_ - first)));
}

Status Quantiser::quantisePanel(std::span<const float> rows, std::byte *panel) const {
  for (int64_t index = 0; index < std::ssize(blocks_); ++index) {
    Block block = loadBlock(rows, columns_, index * kBlockColumns);
    rotate(block);
    if (!roundBlock(levels_, blocks_[index], block, panel + index * stepBytes(levels_.type)))
      return tooLargeToRound(index * kBlockColumns, columns_);
  }
  return {};
}

} // namespace attnc
