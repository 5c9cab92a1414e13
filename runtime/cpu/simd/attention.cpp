// The attention loop: an online softmax over each query's list of key ranges.
//
// Tiles of keys are visited in order, each by all the rows of the group that want it, so that
// sparse attention too is a matrix product. What a row computes depends on its own list alone.

#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/pairs.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

constexpr Range kWholePage = {0, kPageEntries};

/// From here on, converting a tile to f32 once costs less than doing so in every product.
constexpr int64_t kRowsWorthWidening = 4 * kProductRows;

/// A shift is an integer, so that changing it rescales exactly, and is set this far above the
/// largest score, so that it rarely has to change.
constexpr float kShiftHeadroom = 12;
/// Finite, so that merging empty states makes no NaN.
constexpr float kEmptyShift = -1e30F;

/// 2^exponent, for an integer that is not positive.
ATTN_INLINE F powerOfTwo(float exponent) {
  return exponent >= -126 ? timesPowerOfTwo(splat(1.0F), splat(exponent)) : F{};
}

/// The weighted values of a softmax, and its SoftmaxTail.
class SoftmaxState {
public:
  SoftmaxState(const AttentionJob &job, float *states, int64_t row)
      : values(states + row * job.stateStride),
        tail(*reinterpret_cast<SoftmaxTail *>(values + job.valueStride)),
        sums_(job.valueStride + 2 * kRowPadding) {}

  void clear() const {
    for (int64_t i = 0; i < sums_; i += kLanes)
      store(values + i, F{});
    tail.shift = kEmptyShift;
  }

  void raiseShift(float shift) const {
    const F factor = powerOfTwo(tail.shift - shift);
    for (int64_t i = 0; i < sums_; i += kLanes)
      store(values + i, load(values + i) * factor);
    tail.shift = shift;
  }

  void merge(const SoftmaxState &later) const {
    const float shift = tail.shift > later.tail.shift ? tail.shift : later.tail.shift;
    const F ownFactor = powerOfTwo(tail.shift - shift);
    const F laterFactor = powerOfTwo(later.tail.shift - shift);
    for (int64_t i = 0; i < sums_; i += kLanes)
      store(values + i, fma(load(later.values + i), laterFactor, load(values + i) * ownFactor));
    tail.shift = shift;
  }

  float *const values;
  SoftmaxTail &tail;

private:
  int64_t sums_; // floats that scale with the shift
};

/// Keys and values, ready to multiply.
struct KeyTile {
  const std::byte *head; // in its page, if that has scales for the tile
  CacheType type;        // of the next two
  const std::byte *keys;
  const std::byte *values;
  int64_t valueStride;
  const std::byte *ahead; // the head to prefetch, or null
};

/// Rows that multiply a tile together.
struct Batch {
  const int32_t *rows;
  int64_t count;
  Range span; // covers the slots that they see
  bool isFirst;
  bool isOnly;
  bool isQuiet;
};

/// Turns one row's `scores[kPageEntries]` into the factors of the page's values, in place: for the
/// vectors that cover `span`, and 0 outside `visible`. Whole is for when both are the whole page.
/// If Paired, the scores are int32 and the factors bf16.
template <bool Paired, bool Capped, bool Quantised, bool Whole>
ATTN_INLINE void weigh(const AttentionJob &job, const std::byte *head, const float *keyUnits,
                       const SoftmaxState &state, const float *queryEnd, KeyRange visible,
                       Range span, float *scores) {
  const int64_t first = Whole ? 0 : span.begin / kLanes;
  const int64_t end = Whole ? kPageVectors : ceilDiv(span.end, kLanes);
  // Slots that were never written may hold anything, so they are replaced and not multiplied away.
  const auto masked = [&](int64_t v, F x, F otherwise) ATTN_INLINE_LAMBDA {
    const I slots = laneIndex() + static_cast<int32_t>(v * kLanes);
    return Whole ? x : ((slots >= visible.begin) & (slots < visible.end)) != 0 ? x : otherwise;
  };
  const auto scalesAt = [&](int64_t offset) ATTN_INLINE_LAMBDA {
    return Quantised ? reinterpret_cast<const TokenScales *>(head + offset) : nullptr;
  };
  const TokenScales *keyScales = scalesAt(job.page.keyScales);
  const TokenScales *valueScales = scalesAt(job.page.valueScales);

  const float cap = job.attention->softCap * kLog2E;
  const float inverseCap = Capped ? 1 / cap : 0;

  F x[kPageVectors];
  F largest = splat(-kInfinity);
  ATTN_UNROLL
  for (int64_t v = first; v < end; ++v) {
    x[v] = load(scores + v * kLanes);
    if constexpr (Paired)
      x[v] = toFloat(I(x[v])) * queryEnd[-kQueryUnitFromEnd];
    if constexpr (Quantised)
      x[v] = fma(x[v], loadF16(keyScales->scale + v * kLanes),
                 loadF16(keyScales->zero + v * kLanes) * queryEnd[-1]);
    else if constexpr (Paired)
      x[v] *= load(keyUnits + v * kLanes);
    if constexpr (Capped)
      x[v] = tanh(x[v] * inverseCap) * cap;
    x[v] = masked(v, x[v], splat(-kInfinity));
    largest = max(largest, x[v]);
  }
  if (anyGreater(largest, splat(state.tail.shift))) [[unlikely]]
    state.raiseShift(roundNearest(splat(maxOf(largest)))[0] + kShiftHeadroom);

  const F shift = splat(state.tail.shift);
  F weights = load(state.tail.weights);
  F zeroPoints = load(state.tail.zeroPoints);
  F factors[kPageVectors] = {};
  ATTN_UNROLL
  for (int64_t v = first; v < end; ++v) {
    F weight = exp2<Paired>(x[v], shift);
    weights += weight;
    if constexpr (Quantised) {
      zeroPoints = fma(weight, masked(v, loadF16(valueScales->zero + v * kLanes), F{}), zeroPoints);
      weight *= masked(v, loadF16(valueScales->scale + v * kLanes), F{});
    }
    if constexpr (Paired)
      factors[v] = weight;
    else
      store(scores + v * kLanes, weight);
  }
#if ATTN_PAIR_DOTS
  ATTN_UNROLL
  for (int v = 0; Paired && v < kPageVectors; v += 2)
    store(scores + v / 2 * kLanes, joinAsBf16(factors[v], factors[v + 1]));
#endif
  store(state.tail.weights, weights);
  if constexpr (Quantised)
    store(state.tail.zeroPoints, zeroPoints);
}

template <bool Paired>
class KeyWalk {
public:
  KeyWalk(const AttentionJob &job, const QueryGroup &group, Range segments,
          const AttentionScratch &scratch, float *totals)
      : job_(job), group_(group), scratch_(scratch), totals_(totals), layer_(job.attention->layer),
        tileKeys_(tileKeys(layer_, group.kind)), segmentTiles_(segmentKeys(group.kind) / tileKeys_),
        firstTile_(segments.begin * segmentTiles_), endTile_(segments.end * segmentTiles_) {}

  void run() {
    for (int64_t row = 0; row < group_.rows; ++row) {
      SoftmaxState(job_, scratch_.states, row).clear();
      SoftmaxState(job_, totals_, row).clear();
      seek(row);
    }
    for (int32_t key = earliestKey(); key != kNoKey;) {
      const int64_t active = listRows(key);
      key = crossQuietTiles(key, active);
      enterTile(key, active);
      const int32_t following = earliestKey();
      visitTile(key, following, active, false);
      for (int64_t i = 0; i < active; ++i)
        closeSegment(scratch_.active[i]);
      key = following;
    }
  }

private:
  /// `isQuiet` says that all active rows see all of it, whatever their cursors' `tile`.
  void visitTile(int32_t key, int32_t following, int64_t active, bool isQuiet) {
    const Range slots = isQuiet ? kWholePage : spanOf(scratch_.active, active);
    KeyTile tile = job_.source != KeySource::Pages ? latentTile(key, slots)
                   : group_.kind == AttentionKernel::Sketch
                       ? gatheredTile(key)
                       : pagedTile(key, following, slots, active);
    // Even batches: two of four rows run faster than one of six and one of two.
    const int64_t batches = ceilDiv(active, kProductRows);
    const int64_t batch = ceilDiv(active, batches);
    if constexpr (Paired)
      readahead_ = tile.ahead != nullptr ? readaheadOf(job_, tile.ahead, batches)
                                         : Readahead{tile.keys, 0, 0};
    for (int64_t i = 0; i < active; i += batch) {
      const int32_t *rows = scratch_.active + i;
      const int64_t count = lesser(batch, active - i);
      // The first rows make the pairs for all.
      const Range span = isQuiet || (Paired && i == 0) ? slots : spanOf(rows, count);
      visit(tile, {rows, count, span, i == 0, batches == 1, isQuiet});
      tile.ahead = nullptr;
    }
  }

  KeyTile pagedTile(int32_t key, int32_t following, Range slots, int64_t active) const {
    const std::byte *head = headOf(key);
    // The first rows to visit a tile fetch its values, then the next tile's keys. After the last
    // tile that is the start of the next segment or head, which this thread is likely to get.
    const int32_t upcoming = following != kNoKey ? following : beyond_;
    const std::byte *ahead =
        upcoming != kNoKey ? headOf(upcoming) : headOf(group_.ranges->begin) + job_.page.headBytes;
    for (int64_t offset = job_.page.keyScales; offset < job_.page.headBytes; offset += 64)
      prefetch(ahead, offset);
    KeyTile tile = tileOf(head, ahead);
    if (job_.page.keyRowBytes > 0) {
      transposeKeys(job_, head, slots, scratch_.gathered);
      tile.keys = scratch_.gathered;
    }
    const bool widens = !Paired && active >= kRowsWorthWidening && tileKeys_ == kPageEntries &&
                        layer_.type != CacheType::F32;
    return widens ? widen(tile) : tile;
  }

  KeyTile gatheredTile(int32_t key) const {
    gatherTile(job_, group_, key, scratch_.gathered);
    return tileOf(scratch_.gathered, nullptr);
  }

  KeyTile tileOf(const std::byte *head, const std::byte *ahead) const {
    return {isQuantised(layer_.type) ? head : nullptr,
            layer_.type,
            head,
            head + job_.page.values,
            job_.valueStride,
            ahead};
  }

  KeyTile latentTile(int32_t key, Range slots) const {
    const auto make = job_.source == KeySource::Tied ? makeTiedTile : makeLatentTile;
    make(job_, group_, key & -kPageEntries, slots, scratch_);
    const float *values = scratch_.widened + tileKeyRows(job_) * kPageEntries;
    return {nullptr,
            CacheType::F32,
            reinterpret_cast<const std::byte *>(scratch_.widened),
            reinterpret_cast<const std::byte *>(values),
            tileValueStride(job_),
            nullptr};
  }

  /// The slots of the current tile from the first that any of `rows` sees to the last.
  Range spanOf(const int32_t *rows, int64_t count) const {
    Range span = {kPageEntries, 0};
    for (int64_t i = 0; i < count; ++i) {
      const KeyRange tile = scratch_.cursors[rows[i]].tile;
      span = {lesser(span.begin, tile.begin), greater(span.end, tile.end)};
    }
    return span;
  }

  KeyTile widen(const KeyTile &tile) const {
    float *keys = scratch_.widened;
    float *values = keys + layer_.keyDim * kPageEntries;
    widenTile(tile.type, tile.keys, layer_.keyDim, kPageEntries, tile.ahead, keys);
    widenTile(tile.type, tile.values, kPageEntries, job_.page.valueStride,
              tile.ahead + job_.page.values, values);
    return {tile.head,
            CacheType::F32,
            reinterpret_cast<const std::byte *>(keys),
            reinterpret_cast<const std::byte *>(values),
            tile.valueStride,
            nullptr};
  }

  const std::byte *headOf(int32_t key) const {
    return group_.sequence->tables[layer_.index].tokenPages[key / kPageEntries] +
           group_.head * job_.page.headBytes;
  }

  /// Puts a row's cursor on its first tile.
  void seek(int64_t row) const {
    const KeyRange *range = group_.ranges + row * job_.rangeStride;
    int64_t skip = firstTile_;
    for (; skip > 0 && range->begin != kNoKey && skip >= tilesIn(*range, tileKeys_); ++range)
      skip -= tilesIn(*range, tileKeys_);
    scratch_.cursors[row] = {.range = range, .tilesDone = static_cast<int32_t>(firstTile_)};
    scratch_.nextKeys[row] = static_cast<int32_t>(
        skip == 0 || range->begin == kNoKey ? range->begin
                                            : (range->begin & -tileKeys_) + skip * tileKeys_);
  }

  int32_t earliestKey() const {
    int32_t key = kNoKey;
    for (int64_t row = 0; row < group_.rows; ++row)
      key = scratch_.nextKeys[row] < key ? scratch_.nextKeys[row] : key;
    return key;
  }

  /// Lists the rows with keys in the tile of `key`.
  int64_t listRows(int32_t key) const {
    const auto tileEnd = static_cast<int32_t>((key & -tileKeys_) + tileKeys_);
    int64_t active = 0;
    for (int32_t row = 0; row < group_.rows; ++row) {
      scratch_.active[active] = row;
      active += scratch_.nextKeys[row] < tileEnd ? 1 : 0;
    }
    return active;
  }

  /// How many pages from `key` on the active rows see whole, before the one in which any of them
  /// ends a range or a segment, or the last before another row joins them.
  int64_t countQuietTiles(int32_t key) const {
    if (tileKeys_ != kPageEntries || key % kPageEntries != 0)
      return 0;
    int64_t quiet = segmentTiles_;
    for (int64_t row = 0; row < group_.rows && quiet > 0; ++row) {
      const RowCursor &cursor = scratch_.cursors[row];
      const int64_t distance = scratch_.nextKeys[row] - key;
      if (distance > 0)
        quiet = lesser(quiet, distance / kPageEntries - 1);
      else
        quiet = lesser(quiet, lesser((cursor.range->end - key - 1) / kPageEntries,
                                     ~cursor.tilesDone & (segmentTiles_ - 1)));
    }
    return greater(quiet, 0);
  }

  /// Visits those, which needs no account of each row, and returns the key after them.
  int32_t crossQuietTiles(int32_t key, int64_t active) {
    const auto quiet = static_cast<int32_t>(countQuietTiles(key));
    if (quiet == 0)
      return key;
    for (int32_t i = 0; i < quiet; ++i, key += kPageEntries)
      visitTile(key, key + static_cast<int32_t>(kPageEntries), active, true);
    for (int64_t i = 0; i < active; ++i) {
      scratch_.cursors[scratch_.active[i]].tilesDone += quiet;
      scratch_.nextKeys[scratch_.active[i]] = key;
    }
    return key;
  }

  /// Moves the active rows' cursors past the tile of `key`.
  void enterTile(int32_t key, int64_t active) {
    const auto tileEnd = static_cast<int32_t>((key & -tileKeys_) + tileKeys_);
    const auto pageStart = static_cast<int32_t>(key & -kPageEntries);
    for (int64_t i = 0; i < active; ++i) {
      RowCursor &cursor = scratch_.cursors[scratch_.active[i]];
      int32_t &next = scratch_.nextKeys[scratch_.active[i]];
      const bool leavesRange = cursor.range->end <= tileEnd;
      cursor.tile = {next - pageStart, (leavesRange ? cursor.range->end : tileEnd) - pageStart};
      cursor.range += leavesRange ? 1 : 0;
      next = leavesRange ? cursor.range->begin : tileEnd;
      if (++cursor.tilesDone == endTile_) {
        beyond_ = next;
        next = kNoKey;
      }
    }
  }

  void closeSegment(int64_t row) const {
    const bool segmentEnds = (scratch_.cursors[row].tilesDone & (segmentTiles_ - 1)) == 0;
    if (segmentEnds || scratch_.nextKeys[row] == kNoKey) {
      const SoftmaxState state(job_, scratch_.states, row);
      SoftmaxState(job_, totals_, row).merge(state);
      state.clear();
    }
  }

  void visit(const KeyTile &source, const Batch &batch) {
    alignas(64) float scores[kProductRows][kPageEntries];

    PairProduct product;
    product.rows = batch.count;
    product.type = source.type;
    product.isFirst = batch.isFirst;
    product.factors = keyFactors_;
    product.readahead = &readahead_;

    for (int64_t i = 0; i < batch.count; ++i) {
      product.a[i] = group_.queries + batch.rows[i] * job_.queryStride;
      product.c[i] = scores[i];
    }
    product.b = source.keys;
    product.ahead = source.ahead != nullptr ? source.values : nullptr;
    product.stride = kPageEntries;
    product.depth = {0, job_.keyDim};
    product.columns = batch.span;
    product.accumulate = false;
    product.pairs = scratch_.keyPairs;
    product.pairRows = {0, (job_.keyDim + 1) >> 1};
    product.pairStride = batch.isOnly ? 0 : kPageEntries;
    if constexpr (Paired) {
      if (batch.isFirst)
        measureKeys(product, keyUnits_, keyFactors_);
      multiplyKeyPairs(product);
    } else {
      multiplyTile(product);
    }

    for (int64_t i = 0; i < batch.count; ++i) {
      const SoftmaxState state(job_, scratch_.states, batch.rows[i]);
      const KeyRange tile =
          batch.isQuiet ? KeyRange{0, kPageEntries} : scratch_.cursors[batch.rows[i]].tile;
      const float *queryEnd = product.a[i] + job_.queryStride;
      const int variant = (job_.attention->softCap != 0 ? 4 : 0) +
                          (source.head != nullptr ? 2 : 0) +
                          (tile.end - tile.begin == kPageEntries ? 1 : 0);
      repeat<8>([&](auto v) ATTN_INLINE_LAMBDA {
        if (v == variant)
          weigh<Paired, v / 4 == 1, v / 2 % 2 == 1, v % 2 == 1>(
              job_, source.head, keyUnits_, state, queryEnd, tile, batch.span, scores[i]);
      });
      product.a[i] = scores[i];
      product.c[i] = state.values;
    }
    product.b = source.values;
    product.ahead = source.ahead;
    product.stride = source.valueStride;
    product.depth = batch.span;
    product.columns = {0, job_.valueDim};
    product.accumulate = true;
    product.pairs = scratch_.valuePairs;
    product.pairRows = {batch.span.begin >> 1, (batch.span.end + 1) >> 1};
    product.pairStride = batch.isOnly ? 0 : tileValueStride(job_);
    if constexpr (Paired)
      multiplyValuePairs(product);
    else
      multiplyTile(product);
  }

  const AttentionJob &job_;
  const QueryGroup &group_;
  const AttentionScratch &scratch_;
  float *totals_;
  const CacheLayer &layer_;
  int64_t tileKeys_;
  int64_t segmentTiles_;
  int64_t firstTile_; // of each row's own tiles
  int64_t endTile_;
  Readahead readahead_ = {};
  alignas(64) float keyUnits_[kPageEntries];
  alignas(64) float keyFactors_[kPageEntries];
  int32_t beyond_ = kNoKey; // where a row would go on after endTile_
};

/// A sink is a key without a value. Far above the scores, it leaves the values no share.
ATTN_INLINE float sinkWeight(const AttentionJob &job, int64_t head, const SoftmaxState &state) {
  if (job.attention->sinks == nullptr)
    return 0;
  const float sink = job.attention->sinks[head] * kLog2E;
  return sink - state.tail.shift > 100 ? kInfinity : exp2(splat(sink), splat(state.tail.shift))[0];
}

} // namespace

void attend(const AttentionJob &job, const QueryGroup &group, Range segments,
            const AttentionScratch &scratch, float *states) {
  if (multipliesPairs(job.attention->layer))
    KeyWalk<ATTN_PAIR_DOTS>(job, group, segments, scratch, states).run();
  else
    KeyWalk<false>(job, group, segments, scratch, states).run();
}

void finishQueries(const AttentionJob &job, const QueryGroup &group, float *states, int64_t parts) {
  const Tensor &out = job.source == KeySource::Latents ? *job.absorbed : *job.attention->out;
  const bool rotated = isQuantised(job.attention->layer.type);
  const int64_t firstHead = group.head * job.groupHeads;
  int64_t row = 0;
  for (int64_t i = group.tokens.begin; i < group.tokens.end; ++i) {
    const int64_t token = group.sequence->firstToken + i;
    if (i + kTokensAhead < group.tokens.end)
      prefetchHeads<Access::Write>(out, token + kTokensAhead, firstHead, job.groupHeads);
    for (int64_t h = firstHead; h < firstHead + job.groupHeads; ++h, ++row) {
      const SoftmaxState state(job, states, row);
      for (int64_t part = 1; part < parts; ++part)
        state.merge(SoftmaxState(job, states, part * group.rows + row));
      const float zeroPoint = sumOf(load(state.tail.zeroPoints));
      const float inverse = 1 / (sumOf(load(state.tail.weights)) + sinkWeight(job, h, state));
      for (int64_t e = 0; e < job.valueDim; e += kLanes)
        store(state.values + e, (load(state.values + e) + zeroPoint) * inverse);
      if (rotated)
        spreadOutliers(state.values, job.valueDim);
      float *target = rowAt(out, token, h);
      forEachVector(job.valueDim, [&](int64_t e, int64_t count) {
        store(target + e, load(state.values + e), count);
      });
    }
  }
  if (job.sink == nullptr)
    return;
  const int64_t first = group.sequence->firstToken + group.tokens.begin;
  encodeColumns({rowAt(out, first, firstHead), out.strides[0]}, *job.sink,
                {first, group.sequence->firstToken + group.tokens.end},
                {firstHead * job.valueDim, (firstHead + job.groupHeads) * job.valueDim});
}

} // namespace attnrt::cpu::ATTN_TARGET
