// Writes tokens to the pages of page_layout.h, and reads them back.

#include "runtime/backend/overflow.h"
#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

/// One token's key or value in a page: a column or a row of its tile.
struct Entry {
  CacheType type;
  std::byte *first;
  int64_t stride; // bytes between elements, or between pairs of them in a four-bit column
  bool isColumn;  // even if it lies as a row, for gathering
  int64_t slot;   // the token's place in the page
  TokenScales *scales;
};

Entry entryAt(const CacheLayer &layer, const PageLayout &page, const StepSequence &sequence,
              int64_t head, int64_t position, bool isKey) {
  const int64_t slot = slotOf(layer, position);
  std::byte *start =
      sequence.tables[layer.index].tokenPages[position / kPageEntries] + head * page.headBytes;
  const bool isColumn = isKey && !keysAreRows(layer);
  const bool isStrided = isColumn && page.keyRowBytes == 0;
  const int64_t offset = isStrided  ? tileOffset(layer.type, 0, slot, kPageEntries)
                         : isColumn ? slot * page.keyRowBytes
                         : isKey ? tileOffset(layer.type, slot, 0, page.keyStride)
                                 : page.values + tileOffset(layer.type, slot, 0, page.valueStride);
  return {.type = layer.type,
          .first = start + offset,
          .stride = tileOffset(layer.type, 0, isStrided ? kPageEntries : 1, 0),
          .isColumn = isColumn,
          .slot = slot,
          .scales =
              reinterpret_cast<TokenScales *>(start + (isKey ? page.keyScales : page.valueScales))};
}

/// Each element of a key is in another line, and stores would wait for those one after another.
void prefetchEntries(const CacheLayer &layer, const PageLayout &page, const StepSequence &sequence,
                     int64_t head, Range tokens) {
  if (keysAreRows(layer) || page.keyRowBytes > 0)
    return;
  const int64_t position = sequence.firstPosition + tokens.begin;
  const int64_t count = lesser(tokens.end - tokens.begin, kPageEntries - position % kPageEntries);
  const std::byte *keys = entryAt(layer, page, sequence, head, position, true).first;
  for (int64_t row = 0; row < layer.keyDim; ++row)
    prefetchRow<Access::Write>(keys + tileOffset(layer.type, row, 0, kPageEntries),
                               tileOffset(layer.type, 0, count, 0));
  prefetchRow<Access::Write>(entryAt(layer, page, sequence, head, position, false).first,
                             tileOffset(layer.type, count, 0, page.valueStride));
}

struct Nibble {
  uint8_t *byte;
  int shift;
};

ATTN_INLINE Nibble nibbleAt(const Entry &entry, int64_t i) {
  return {reinterpret_cast<uint8_t *>(entry.first + (entry.isColumn ? i / 2 : i) * entry.stride),
          static_cast<int>((entry.isColumn ? i : entry.slot) % 2 * 4)};
}

uint16_t toF16(float value) {
  uint16_t bits[kLanes];
  storeF16(bits, splat(value));
  return bits[0];
}

/// Rounds `row` to byte codes between its extremes, and records the entry's scale and zero point.
void quantise(float *row, int64_t size, const Entry &entry, std::byte *codes) {
  spreadOutliers(row, size);
  const F first = splat(row[0]);
  F least = first;
  F greatest = first;
  F nans = {}; // which min and max may drop
  for (int64_t i = 0; i < size; i += kLanes) {
    const F x = laneIndex() < static_cast<int32_t>(size - i) ? load(row + i) : first;
    least = min(least, x);
    greatest = max(greatest, x);
    nans += x * 0.0F;
  }
  const float half = entry.type == CacheType::Q8 ? 128 : 8;
  const float lowest = -maxOf(-least);
  entry.scales->scale[entry.slot] = toF16((maxOf(greatest) - lowest) / (2 * half - 1));
  const float scale = fromF16(entry.scales->scale[entry.slot]);
  const float middle = lowest + half * scale + sumOf(nans);
  entry.scales->zero[entry.slot] =
      toF16(__builtin_fabsf(middle) < overflowBound(CacheType::F16) ? middle : kNan);
  const float zero = fromF16(entry.scales->zero[entry.slot]);
  for (int64_t i = 0; i < roundUp(size, kRowPadding); i += kLanes) {
    const F code = scale > 0 ? (load(row + i) - zero) / scale : F{};
    storeBytes(codes + i, roundToInt(min(max(code, splat(-half)), splat(half - 1))));
  }
}

template <class Element>
ATTN_INLINE void scatter(const std::byte *elements, int64_t count, const Entry &entry) {
  if (entry.stride == sizeof(Element)) {
    __builtin_memcpy(entry.first, elements, count * sizeof(Element));
    return;
  }
  std::byte *first = entry.first;
  for (int64_t i = 0; i < count; ++i)
    store(first + i * kPageEntries * sizeof(Element),
          load<Element>(elements + i * sizeof(Element)));
}

/// A row's padding is written too, since products read whole vectors of it.
void writeEntry(float *row, int64_t size, const Entry &entry) {
  const int64_t count = entry.isColumn ? size : roundUp(size, kRowPadding);
  alignas(64) std::byte elements[kMaxHeadDim * 2];
  for (int64_t i = 0; i < size; i += kLanes)
    store(row + i, abs(load(row + i)) < overflowBound(entry.type) ? load(row + i) : splat(kNan));
  switch (entry.type) {
  case CacheType::F32:
    return scatter<float>(reinterpret_cast<const std::byte *>(row), count, entry);
  case CacheType::F16:
    for (int64_t i = 0; i < count; i += kLanes)
      storeF16(elements + i * 2, load(row + i));
    return scatter<uint16_t>(elements, count, entry);
  case CacheType::BF16:
    for (int64_t i = 0; i < count; i += kLanes)
      storeBf16(elements + i * 2, load(row + i));
    return scatter<uint16_t>(elements, count, entry);
  case CacheType::Q8:
    quantise(row, size, entry, elements);
    return scatter<uint8_t>(elements, count, entry);
  case CacheType::Q4:
    quantise(row, size, entry, elements);
    for (int64_t i = 0; i < count; ++i) {
      const auto [byte, shift] = nibbleAt(entry, i);
      *byte = (*byte & (0xF0 >> shift)) | ((load<uint8_t>(elements + i) & 15) << shift);
    }
  }
}

template <class Element>
ATTN_INLINE void gather(const Entry &entry, int64_t count, std::byte *elements) {
  if (entry.stride == sizeof(Element)) {
    __builtin_memcpy(elements, entry.first, count * sizeof(Element));
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    store(elements + i * sizeof(Element), load<Element>(entry.first + i * entry.stride));
}

/// A quantised entry stays in its rotated basis.
void readEntry(const Entry &entry, int64_t size, float *row) {
  alignas(64) std::byte elements[kMaxHeadDim * 2];
  switch (entry.type) {
  case CacheType::F32:
    return gather<float>(entry, size, reinterpret_cast<std::byte *>(row));
  case CacheType::F16:
  case CacheType::BF16:
    gather<uint16_t>(entry, size, elements);
    for (int64_t i = 0; i < size; i += kLanes)
      store(row + i,
            entry.type == CacheType::F16 ? loadF16(elements + i * 2) : loadBf16(elements + i * 2));
    return;
  case CacheType::Q8:
    gather<uint8_t>(entry, size, elements);
    break;
  case CacheType::Q4:
    for (int64_t i = 0; i < size; ++i) {
      const auto [byte, shift] = nibbleAt(entry, i);
      store(elements + i, static_cast<int8_t>((((*byte >> shift) & 15) ^ 8) - 8));
    }
  }
  const F scale = splat(fromF16(entry.scales->scale[entry.slot]));
  const F zero = splat(fromF16(entry.scales->zero[entry.slot]));
  for (int64_t i = 0; i < size; i += kLanes)
    store(row + i, fma(toFloat(loadI8(elements + i)), scale, zero));
}

/// Adds consecutive keys to their blocks' summaries, whose column of the page it holds as a row. A
/// plain summary is left as the block's sum: dividing by a power of two would not change a ranking.
class Summariser {
public:
  Summariser(const CacheLayer &layer, const PageLayout &page, const StepSequence &sequence,
             int64_t head)
      : layer_(layer), sequence_(sequence), head_(head), headOffset_(head * page.summaryHeadBytes) {
  }

  void add(int64_t position, const float *key, bool isFirst, bool isLast) {
    const int64_t block = position / layer_.summaryBlock;
    const int64_t index = position % layer_.summaryBlock;
    const int64_t size = layer_.scoredDim();
    std::byte *page = sequence_.tables[layer_.index].summaryPages[block / kPageEntries];
    auto *summaries = reinterpret_cast<float *>(page + headOffset_);
    float *column = summaries + block % kPageEntries;
    float *trail = summaries + (kPageEntries + position % kTrailEntries) * size;
    if (sequence_.wasCutBack && position == sequence_.firstPosition && index > 0)
      __builtin_memcpy(sums_, trail, size * sizeof(float));
    else if (isFirst || index == 0)
      for (int64_t e = 0; e < size; ++e)
        sums_[e] = index == 0 ? 0 : column[e * kPageEntries];
    if (sequence_.tokenCount <= kTrailEntries)
      __builtin_memcpy(trail, sums_, size * sizeof(float));
    forEachVector(size, [&](int64_t e, int64_t count) {
      F term = load(key + e, count);
      if (layer_.summaryGate != nullptr)
        term *= load(layer_.summaryGate + (head_ * layer_.summaryBlock + index) * size + e, count);
      store(sums_ + e, load(sums_ + e, count) + term);
    });
    if (isLast || index + 1 == layer_.summaryBlock)
      for (int64_t e = 0; e < size; ++e)
        column[e * kPageEntries] = sums_[e];
  }

private:
  const CacheLayer &layer_;
  const StepSequence &sequence_;
  int64_t head_;
  int64_t headOffset_;
  float sums_[kMaxHeadDim];
};

} // namespace

void appendTokens(const kernel::CacheAppend &append, const StepSequence &sequence, int64_t head,
                  Range tokens) {
  const CacheLayer &layer = append.layer;
  const PageLayout page = pageLayout(layer);
  alignas(64) float key[kMaxHeadDim];
  alignas(64) float value[kMaxHeadDim];
  alignas(64) float both[kMaxHeadDim];
  Summariser summariser(layer, page, sequence, head);
  prefetchEntries(layer, page, sequence, head, tokens);
  for (int64_t i = tokens.begin; i < tokens.end; ++i) {
    const int64_t token = sequence.firstToken + i;
    const int64_t position = sequence.firstPosition + i;
    if (!layer.keeps(position))
      continue;
    prefetchHeads<Access::Read>(*append.keys, token + kTokensAhead, head, 1);
    if (append.values != nullptr)
      prefetchHeads<Access::Read>(*append.values, token + kTokensAhead, head, 1);
    loadHead(*append.keys, token, head, layer.latent ? nullptr : &append.norm, rotationOf(append),
             key);
    if (append.values != nullptr)
      loadHead(*append.values, token, head, layer.latent ? &append.norm : nullptr, {}, value);
    if (layer.summaryBlock > 0) {
      if (layer.latent) {
        __builtin_memcpy(both, value, layer.valueDim * sizeof(float));
        __builtin_memcpy(both + layer.valueDim, key, layer.keyDim * sizeof(float));
      }
      summariser.add(position, layer.latent ? both : key, i == tokens.begin, i + 1 == tokens.end);
    }
    writeEntry(key, layer.keyDim, entryAt(layer, page, sequence, head, position, true));
    if (append.values != nullptr)
      writeEntry(value, layer.valueDim, entryAt(layer, page, sequence, head, position, false));
    if (layer.sketchBits > 0 && (position + 1) % kPageEntries == 0)
      writeSketch(layer, sequence, head, position / kPageEntries);
  }
}

void readScored(const CacheLayer &layer, const PageLayout &page, const StepSequence &sequence,
                int64_t head, int64_t position, float *row) {
  if (layer.latent)
    readEntry(entryAt(layer, page, sequence, head, position, false), layer.valueDim, row);
  readEntry(entryAt(layer, page, sequence, head, position, true), layer.keyDim,
            row + layer.scoredDim() - layer.keyDim);
}

void readTokens(const kernel::CacheRead &read, const StepSequence &sequence, int64_t head,
                Range positions) {
  const CacheLayer &layer = read.layer;
  const PageLayout page = pageLayout(layer);
  const bool isKey = read.stream == kernel::CacheRead::Stream::Keys;
  const int64_t size = read.out->shape[2];
  alignas(64) float row[kMaxHeadDim];
  for (int64_t position = positions.begin; position < positions.end; ++position) {
    if ((layer.window > 0 && position <= sequence.firstPosition - layer.window) ||
        !layer.keeps(position))
      __builtin_memset(row, 0, roundUp(size, kRowPadding) * sizeof(float));
    else
      readEntry(entryAt(layer, page, sequence, head, position, isKey), size, row);
    if (isQuantised(layer.type))
      spreadOutliers(row, size);
    __builtin_memcpy(rowAt(*read.out, head, position), row, size * sizeof(float));
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
