// Makes the attention loop's tiles from a layer whose keys are rows. Entries are moved and not
// converted, so the loop gives the bits that it would from an ordinary page.

#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

template <class Element>
struct Narrow {
  // g++ drops the attribute from an alias of a dependent type.
  // NOLINTNEXTLINE(modernize-use-using)
  typedef Element Vector __attribute__((vector_size(kLanes * sizeof(Element))));
};

/// Turns a vector's worth of keys into columns. It transposes words, and then takes those apart.
template <class Element>
ATTN_INLINE void transposeRows(const std::byte *const *rows, int64_t rowBytes, std::byte *tile) {
  constexpr int kParts = 4 / sizeof(Element);
  for (int64_t offset = 0; offset < rowBytes; offset += sizeof(F)) {
    F square[kLanes];
    ATTN_UNROLL
    for (int i = 0; i < kLanes; ++i)
      square[i] = load(rows[i] + offset);
    transpose(square);
    ATTN_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      ATTN_UNROLL
      for (int part = 0; part < kParts; ++part)
        store(tile + (offset + (i * kParts + part) * sizeof(Element)) * kPageEntries,
              __builtin_convertvector(U(square[i]) >> (part * 32 / kParts),
                                      typename Narrow<Element>::Vector));
    }
  }
}

/// `rows` are those of the slots from `slot` on.
void storeColumns(const AttentionJob &job, const std::byte *const *rows, int64_t slot,
                  std::byte *tile) {
  const int64_t bits = bitsOf(job.attention->layer.type);
  if (bits == 32)
    transposeRows<uint32_t>(rows, job.page.keyRowBytes, tile + slot * 4);
  else if (bits == 16)
    transposeRows<uint16_t>(rows, job.page.keyRowBytes, tile + slot * 2);
  else
    transposeRows<uint8_t>(rows, job.page.keyRowBytes, tile + slot);
}

/// The tokens that a group lists.
class ListedTokens {
public:
  ListedTokens(const AttentionJob &job, const QueryGroup &group)
      : page_(job.page), type_(job.attention->layer.type),
        pages_(group.sequence->tables[job.attention->layer.index].tokenPages),
        headOffset_(group.head * job.page.headBytes), listed_(group.sketch.listed),
        valueBytes_(tileOffset(type_, 0, page_.valueStride, 0)) {}

  ATTN_INLINE const std::byte *key(int64_t index) const {
    return head(index) + slot(index) * page_.keyRowBytes;
  }

  ATTN_INLINE void fetch(int64_t index) const {
    for (int64_t offset = 0; offset < page_.keyRowBytes; offset += 64)
      prefetch(key(index), offset);
    for (int64_t offset = 0; offset < valueBytes_; offset += 64)
      prefetch(value(index), offset);
    for (int64_t offset = page_.keyScales; offset < page_.headBytes; offset += kPageEntries * 2)
      prefetch(head(index), offset + slot(index) * 2);
  }

  /// To the slots of a head in order, since it writes whole vectors.
  ATTN_INLINE void copyValue(int64_t index, std::byte *to) const {
    const std::byte *from = value(index);
    std::byte *row =
        to + page_.values + tileOffset(type_, index % kPageEntries, 0, page_.valueStride);
    for (int64_t offset = 0; offset < valueBytes_; offset += sizeof(U)) {
      U entries = load<U>(from + offset);
      if (type_ == CacheType::Q4) {
        entries = entries >> static_cast<int>(slot(index) % 2 * 4) & 0x0F0F0F0FU;
        entries = index % 2 == 0 ? entries : load<U>(row + offset) | entries << 4;
      }
      store(row + offset, entries);
    }
  }

  ATTN_INLINE void copyScales(int64_t index, std::byte *to) const {
    for (int64_t offset = page_.keyScales; offset < page_.headBytes; offset += kPageEntries * 2)
      store(to + offset + index % kPageEntries * 2,
            load<uint16_t>(head(index) + offset + slot(index) * 2));
  }

private:
  ATTN_INLINE int64_t slot(int64_t index) const { return listed_[index] & (kPageEntries - 1); }
  ATTN_INLINE const std::byte *head(int64_t index) const {
    return pages_[static_cast<uint32_t>(listed_[index]) / kPageEntries] + headOffset_;
  }
  ATTN_INLINE const std::byte *value(int64_t index) const {
    return head(index) + page_.values +
           (type_ == CacheType::Q4 ? slot(index) / 2 : slot(index)) * valueBytes_;
  }

  PageLayout page_;
  CacheType type_;
  std::byte *const *pages_;
  int64_t headOffset_;
  const int32_t *listed_;
  int64_t valueBytes_;
};

} // namespace

void transposeKeys(const AttentionJob &job, const std::byte *head, Range slots, std::byte *keys) {
  for (int64_t slot = roundDown(slots.begin, kLanes); slot < slots.end; slot += kLanes) {
    const std::byte *rows[kLanes];
    for (int i = 0; i < kLanes; ++i)
      rows[i] = head + (slot + i) * job.page.keyRowBytes;
    storeColumns(job, rows, slot, keys);
  }
}

void gatherTile(const AttentionJob &job, const QueryGroup &group, int64_t first, std::byte *head) {
  const ListedTokens tokens(job, group);
  const int64_t count = group.ranges->end;
  const int64_t end = lesser(first + kPageEntries, count);
  if (first == 0) // later tiles have mostly been fetched by the one before
    for (int64_t index = first; index < end; ++index)
      tokens.fetch(index);
  // Keys, values and scales in this order, since each may write past its end.
  for (int64_t base = first; base < end; base += kLanes) {
    const std::byte *rows[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      rows[i] = tokens.key(lesser(base + i, end - 1));
      if (i % 2 == 0)
        tokens.fetch(lesser(end + (base + i - first) / 2, count - 1));
    }
    storeColumns(job, rows, base - first, head);
  }
  for (int64_t index = first; index < end; ++index) {
    tokens.copyValue(index, head);
    if (index % 2 == 0)
      tokens.fetch(lesser(end + (kPageEntries + index - first) / 2, count - 1));
  }
  for (int64_t index = first; isQuantised(job.attention->layer.type) && index < end; ++index)
    tokens.copyScales(index, head);
}

} // namespace attnrt::cpu::ATTN_TARGET
