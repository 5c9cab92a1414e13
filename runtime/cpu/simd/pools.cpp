// Pools tokens into entries, and makes tiles of such entries for the attention loop and the
// indexer.

#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

/// A key in a page whose keys are rows.
struct StoredKey {
  const std::byte *page;
  int64_t slot;
  const TokenScales *scales;
};

class KeyRows {
public:
  KeyRows(const CacheLayer &layer, const StepSequence &sequence)
      : layer_(layer), pages_(sequence.tables[layer.index].tokenPages),
        scales_(pageLayout(layer).keyScales) {}

  StoredKey operator()(int64_t entry) const {
    const int64_t position = layer_.positionOf(entry);
    const std::byte *page = pages_[position / kPageEntries];
    return {page, slotOf(layer_, position), reinterpret_cast<const TokenScales *>(page + scales_)};
  }

private:
  const CacheLayer &layer_;
  std::byte *const *pages_;
  int64_t scales_;
};

/// Widens the keys that `locate` finds for `slots`, to `rowsFor(first slot of a stage)` and to the
/// columns of a tile. It may be asked for slots beyond those. Other columns get stale rows.
template <class Locate, class RowsFor>
void gather(const CacheLayer &layer, Range slots, Locate locate, RowsFor rowsFor, float *tile) {
  const int64_t stride = roundUp(layer.keyDim, kRowPadding);
  for (int64_t base = slots.begin; base < slots.end; base += kStagedTokens) {
    const Rows rows = rowsFor(base);
    for (int64_t slot = base; slot < lesser(base + kStagedTokens, slots.end); ++slot) {
      const StoredKey key = locate(slot);
      const StoredKey ahead = locate(slot + kStagedTokens);
      Affine affine;
      if (isQuantised(layer.type))
        affine = {fromF16(key.scales->scale[key.slot]), fromF16(key.scales->zero[key.slot])};
      widenRow(layer.type, key.page, key.slot, stride, affine,
               ahead.page + tileOffset(layer.type, ahead.slot, 0, stride),
               rows.from(slot - base).data);
    }
    storeAsColumns(rows, layer.keyDim, tile + base);
  }
}

/// A softmax for each channel, which follows its maximum from token to token.
class RunningPool {
public:
  explicit RunningPool(int64_t size) : size_(size) {
    for (int64_t e = 0; e < size; e += kLanes) {
      store(largest_ + e, splat(-kInfinity));
      store(weights_ + e, F{});
      store(sums_ + e, F{});
    }
  }

  void add(const float *gates, const float *bias, const float *values) {
    forEachVector(size_, [&](int64_t e, int64_t count) {
      const F score = load(gates + e, count) + load(bias + e, count);
      const F before = load(largest_ + e);
      // One of the two factors is 1.
      const F lower = exp2(-abs(score - before) * kLog2E);
      const auto rises = score > before;
      const F kept = rises ? lower : splat(1.0F);
      const F weight = rises ? splat(1.0F) : lower;
      store(largest_ + e, rises ? score : before);
      store(weights_ + e, fma(load(weights_ + e), kept, weight));
      store(sums_ + e, fma(load(sums_ + e), kept, weight * load(values + e, count)));
    });
  }

  void finish(float *out) const {
    forEachVector(size_, [&](int64_t e, int64_t count) {
      store(out + e, load(sums_ + e) / load(weights_ + e), count);
    });
  }

private:
  int64_t size_;
  alignas(64) float largest_[kMaxHeadDim];
  alignas(64) float weights_[kMaxHeadDim];
  alignas(64) float sums_[kMaxHeadDim];
};

} // namespace

void makeTiedTile(const AttentionJob &job, const QueryGroup &group, int64_t first, Range slots,
                  const AttentionScratch &scratch) {
  const kernel::TiedAttention &tied = *job.tied;
  const StepSequence &sequence = *group.sequence;
  const int64_t position = sequence.firstPosition + group.tokens.begin;
  const TiedKeys keys = keysAt(tied, position);
  const KeyRows recent(tied.attention.layer, sequence);
  const KeyRows pooled(keys.pooled > 0 ? tied.pooled : tied.attention.layer, sequence);
  const float *listed = tied.positions != nullptr
                            ? rowAt(*tied.positions, sequence.firstToken + group.tokens.begin)
                            : nullptr;
  const int64_t lastEntry = tied.pooled.entriesUpTo(position) - 1;
  const auto locate = [&](int64_t slot) {
    const int64_t index = lesser(first + slot - keys.recent, keys.pooled - 1);
    if (index < 0)
      return recent(position + 1 + index);
    return pooled(listed != nullptr ? indexFrom(listed[index], lastEntry) : index);
  };
  const Rows values = {scratch.widened + tileKeyRows(job) * kPageEntries, tileValueStride(job)};
  gather(
      tied.attention.layer, slots, locate, [&](int64_t base) { return values.from(base); },
      scratch.widened);
}

void gatherKeys(const CacheLayer &layer, const StepSequence &sequence, Range entries, float *tile) {
  const KeyRows keys(layer, sequence);
  alignas(64) float staged[kStagedTokens * kMaxHeadDim];
  const Rows rows = {staged, roundUp(layer.keyDim, kRowPadding)};
  const int64_t count = entries.end - entries.begin;
  if (count % kStagedTokens != 0)
    __builtin_memset(staged, 0, kStagedTokens * rows.stride * sizeof(float));
  gather(
      layer, {0, count},
      [&](int64_t slot) { return keys(lesser(entries.begin + slot, entries.end - 1)); },
      [&](int64_t) { return rows; }, tile);
}

void poolTokens(const kernel::Pool &pool, const StepSequence &sequence, int64_t token) {
  const CacheLayer &layer = pool.layer;
  const int64_t size = layer.keyDim;
  const int64_t end = sequence.firstPosition + token + 1;
  float *out = rowAt(*pool.out, sequence.firstToken + token);
  if (end % pool.stride != 0) {
    __builtin_memset(out, 0, size * sizeof(float));
    return;
  }
  const PageLayout page = pageLayout(layer);
  const int64_t start = end - layer.heads * pool.stride;
  RunningPool running(size);
  alignas(64) float gates[kMaxHeadDim];
  for (int64_t j = greater(start, 0); j < end; ++j) {
    const int64_t head = (j - start) / pool.stride;
    const int64_t slot = j % kPageEntries;
    const std::byte *stored =
        sequence.tables[layer.index].tokenPages[j / kPageEntries] + head * page.headBytes;
    for (int64_t e = 0; e < size; ++e)
      gates[e] = load<float>(stored + tileOffset(CacheType::F32, e, slot, kPageEntries));
    running.add(gates, pool.bias + (j % pool.stride * layer.heads + head) * size,
                reinterpret_cast<const float *>(stored + page.values) + slot * page.valueStride);
  }
  running.finish(out);
}

} // namespace attnrt::cpu::ATTN_TARGET
