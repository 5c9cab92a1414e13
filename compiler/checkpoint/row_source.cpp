#include "compiler/checkpoint/row_source.h"

#include "runtime/support/errors.h"

#include <vector>

namespace attnc {

using attnrt::Status;
using attnrt::format::kSmallBlockColumns;
using attnrt::format::SmallBlock;

Status RowSource::readBlocks(int64_t /*firstRow*/, int64_t /*count*/, SmallBlock * /*out*/) const {
  return attnrt::fail("weights of type {} have no small blocks", encodingOf(type_).name);
}

Status RowSource::readFloats(int64_t firstRow, int64_t count, float *out) const {
  const int64_t rowBlocks = attnrt::ceilDiv(columns_, kSmallBlockColumns);
  std::vector<SmallBlock> blocks(count * rowBlocks);
  ATTN_TRY(readBlocks(firstRow, count, blocks.data()));
  for (int64_t i = 0; i < count * rowBlocks; ++i) {
    const int64_t column = i % rowBlocks * kSmallBlockColumns;
    attnrt::format::expandBlock(type_, blocks[i],
                                attnrt::lesser(kSmallBlockColumns, columns_ - column),
                                out + i / rowBlocks * columns_ + column);
  }
  return {};
}

} // namespace attnc
