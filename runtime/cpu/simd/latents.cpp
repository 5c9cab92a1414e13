// Makes the attention loop's tiles from a latent layer, in the absorbed form of MLA.

#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

/// One token's row in its page.
struct StoredToken {
  const std::byte *page;
  int64_t slot;
};

/// Reads the tokens behind a group's keys, which with DSA or a sketch count through a list.
class LatentReader {
public:
  LatentReader(const AttentionJob &job, const QueryGroup &group)
      : layout_(job.page), type_(job.attention->layer.type),
        pages_(group.sequence->tables[job.attention->layer.index].tokenPages),
        lastPosition_(group.sequence->firstPosition + group.tokens.end - 1),
        lastKey_(lastPosition_) {
    if (group.kind == AttentionKernel::Dsa)
      indexed_ = rowAt(*job.latent->positions, group.sequence->firstToken + group.tokens.begin);
    if (group.kind == AttentionKernel::Sketch)
      listed_ = group.sketch.listed;
    if (indexed_ != nullptr || listed_ != nullptr)
      lastKey_ = group.ranges->end - 1;
  }

  /// Quantised entries stay in the basis that they are stored in.
  void read(int64_t key, float *ropeKey, float *latent) const {
    const StoredToken token = tokenOf(key);
    const StoredToken ahead = tokenOf(lesser(key + kStagedTokens, lastKey_));
    const auto readPart = [&](int64_t offset, int64_t stride, int64_t scalesOffset, float *out) {
      Affine affine;
      if (isQuantised(type_)) {
        const auto *scales = reinterpret_cast<const TokenScales *>(token.page + scalesOffset);
        affine = {fromF16(scales->scale[token.slot]), fromF16(scales->zero[token.slot])};
      }
      widenRow(type_, token.page + offset, token.slot, stride, affine,
               ahead.page + offset + tileOffset(type_, ahead.slot, 0, stride), out);
    };
    readPart(0, layout_.keyStride, layout_.keyScales, ropeKey);
    readPart(layout_.values, layout_.valueStride, layout_.valueScales, latent);
  }

private:
  StoredToken tokenOf(int64_t key) const {
    const int64_t position = indexed_ != nullptr  ? indexFrom(indexed_[key], lastPosition_)
                             : listed_ != nullptr ? listed_[key]
                                                  : key;
    return {pages_[position / kPageEntries], position % kPageEntries};
  }

  const PageLayout &layout_;
  CacheType type_;
  std::byte *const *pages_;
  int64_t lastPosition_;
  int64_t lastKey_;
  const float *indexed_ = nullptr;
  const int32_t *listed_ = nullptr;
};

} // namespace

void storeAsColumns(Rows rows, int64_t size, float *tile) {
  for (int64_t e = 0; e < size; e += kLanes)
    for (int64_t token = 0; token < kStagedTokens; token += kLanes) {
      F square[kLanes];
      ATTN_UNROLL
      for (int i = 0; i < kLanes; ++i)
        square[i] = load(rows.data + (token + i) * rows.stride + e);
      transpose(square);
      ATTN_UNROLL
      for (int i = 0; i < kLanes; ++i)
        store(tile + (e + i) * kPageEntries + token, square[i]);
    }
}

void makeLatentTile(const AttentionJob &job, const QueryGroup &group, int64_t first, Range slots,
                    const AttentionScratch &scratch) {
  const CacheLayer &layer = job.attention->layer;
  const LatentReader reader(job, group);
  const Rows ropeKeys = {scratch.staged, job.page.keyStride};
  const Rows tileValues = {scratch.widened + tileKeyRows(job) * kPageEntries, tileValueStride(job)};

  // Columns outside `slots` get stale rows, which the loop masks.
  for (int64_t base = roundDown(slots.begin, kStagedTokens); base < slots.end;
       base += kStagedTokens) {
    const Range staged = {greater(slots.begin - base, 0), lesser(slots.end - base, kStagedTokens)};
    const Rows latents = tileValues.from(base);
    for (int64_t i = staged.begin; i < staged.end; ++i)
      reader.read(first + base + i, ropeKeys.from(i).data, latents.from(i).data);
    storeAsColumns(latents, layer.valueDim, scratch.widened + base);
    storeAsColumns(ropeKeys, layer.keyDim, scratch.widened + layer.valueDim * kPageEntries + base);
  }
}

void projectRows(Rows input, int64_t rows, const Matrix &matrix, Rows target) {
  const int64_t groupRows = operandFor(matrix, rows, kOperands).groupRows;
  alignas(64) std::byte blocks[kTileRows * kMaxHeadDim * sizeof(float)];
  for (int64_t first = 0; first < rows; first += groupRows) {
    const int64_t height = lesser(groupRows, rows - first);
    Operand operand = operandFor(matrix, height, kOperands);
    operand.data = blocks;
    encodeColumns(input.from(first), operand, {0, height}, {0, matrix.columns});
    const Tensor out = {target.from(first).data, 2, {height, matrix.rows}, {target.stride, 1}};
    const kernel::Linear product = {.matrix = matrix, .out = &out};
    linear({.linear = &product,
            .input = &operand,
            .pairs = {0, ceilDiv(matrix.rows, kPairRows)},
            .groups = {0, 1}});
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
