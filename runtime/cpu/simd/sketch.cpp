// Writes the sketches of backend/sketch.h, scores every key by them, and lists the best.

#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

constexpr int kScanRows = 4;
constexpr int kScanVectors = kRegisters >= 32 ? 4 : 2;
/// A sketch is too short, and too far from the next, for the processor to foresee.
constexpr int64_t kPagesAhead = 6;

ATTN_INLINE std::byte *sketchAt(const CacheLayer &layer, const PageLayout &page,
                                const StepSequence &sequence, int64_t head, int64_t index) {
  return sequence.tables[layer.index].tokenPages[index] + page.sketches + head * page.sketchBytes;
}

/// spreadOutliers for a vector's worth of keys, each in a lane of `columns[size]`.
ATTN_INLINE void spreadColumns(F *columns, int64_t size) {
  const int64_t order = size & -size;
  for (int64_t distance = 1; distance < order; distance *= 2)
    for (int64_t pair = 0; pair < size / 2; ++pair) {
      F *first = columns + 2 * pair - (pair & (distance - 1));
      const F a = first[0];
      const F b = first[distance];
      first[0] = a + b;
      first[distance] = a - b;
    }
  const float factor = 1 / __builtin_sqrtf(static_cast<float>(order));
  for (int64_t e = 0; e < size; ++e)
    columns[e] *= factor;
}

/// Writes the codes of such keys less their mean. Returns the scales that make each sketch's
/// projection on that the right length: least squares would shrink unusual keys most.
ATTN_INLINE F writeCodes(F *columns, const float *mean, int64_t dim, SketchLayout layout,
                         std::byte *words) {
  F length = {};
  for (int64_t e = 0; e < layout.width; ++e) {
    columns[e] -= mean[e];
    length = fma(columns[e], columns[e], length);
  }
  F perStep = {};
  for (int i = 0; i < kLanes; ++i) {
    const float step =
        sketchStep(layout.bits) * __builtin_sqrtf(length[i] / static_cast<float>(dim));
    perStep[i] = step > 0 ? 1 / step : 0;
  }
  const F middle = splat(sketchMiddle(layout.bits));
  F products = {};
  for (int64_t w = 0; w < layout.words(); ++w) {
    U word = {};
    for (int shift = 0; shift < 8; shift += layout.bits, columns += 4) {
      ATTN_UNROLL
      for (int byte = 0; byte < 4; ++byte) {
        const F code = min(max(roundNearest(fma(columns[byte], perStep, middle)), F{}), 2 * middle);
        products = fma(columns[byte], code - middle, products);
        word |= U(roundToInt(code)) << (8 * byte + shift);
      }
    }
    store(words + w * kPageEntries * 4, word);
  }
  return length == 0 ? F{} : length / products;
}

/// Scores keys for some heads of a group.
template <int Bits, int Heads>
class Scan {
public:
  Scan(const AttentionJob &job, const QueryGroup &group, int64_t firstHead)
      : job_(job), group_(group), layout_(job.page.sketch), isFirst_(firstHead == 0),
        queries_(group.sketch.queries + firstHead * layout_.width),
        integers_(group.sketch.integers + firstHead * layout_.width),
        units_(group.sketch.units + firstHead), tops_(group.sketch.tops + firstHead) {}

  /// From the first page and the last, passing over NaN.
  void findTops(int64_t pages) const {
    F largest[Heads];
    for (int h = 0; h < Heads; ++h) {
      tops_[h] = 0;
      largest[h] = splat(-kInfinity);
    }
    for (int64_t end = 0; end < 2; ++end)
      scorePage(sketchOf(end * (pages - 1)), sketchOf(pages - 1),
                [&](int64_t, const F(&scores)[Heads]) ATTN_INLINE_LAMBDA {
                  for (int h = 0; h < Heads; ++h)
                    largest[h] = scores[h] > largest[h] ? scores[h] : largest[h];
                });
    for (int h = 0; h < Heads; ++h)
      tops_[h] = maxOf(largest[h]);
  }

  /// Raises the keys' ranks to what these heads give them. A NaN ranks first.
  void rank(Range pages, int64_t endPage) const {
    for (int64_t page = pages.begin; page < pages.end; ++page) {
      // Two lines from further on, for the sake of their addresses' translations.
      const std::byte *distant = sketchOf(lesser(page + 2 * kPagesAhead, endPage - 1));
      prefetch(distant, 0);
      prefetch(distant, job_.page.sketchBytes - 1);
      float *ranks = group_.sketch.ranks + page * kPageEntries;
      scorePage(sketchOf(page), sketchOf(lesser(page + kPagesAhead, endPage - 1)),
                [&](int64_t slot, const F(&scores)[Heads]) ATTN_INLINE_LAMBDA {
                  F best = scores[0] < kInfinity ? scores[0] : splat(kInfinity);
                  ATTN_UNROLL
                  for (int h = 1; h < Heads; ++h)
                    best = scores[h] > best ? scores[h] : best;
                  store(ranks + slot, isFirst_ ? best : max(best, load(ranks + slot)));
                });
    }
  }

private:
  ATTN_INLINE const std::byte *sketchOf(int64_t page) const {
    return sketchAt(job_.attention->layer, job_.page, *group_.sequence, group_.head, page);
  }

  /// Calls take(slot, scores less the tops) for each vector of keys.
  template <class Take>
  ATTN_INLINE void scorePage(const std::byte *sketch, const std::byte *ahead, Take take) const {
    for (int64_t offset = 0; offset < layout_.codes(); offset += 64)
      prefetch(ahead, offset);
    float centres[Heads];
    scoreMean(sketch, centres);
    for (int64_t slot = 0; slot < kPageEntries; slot += kScanVectors * kLanes) {
      I dots[Heads][kScanVectors] = {};
      multiply(sketch + layout_.codes() + slot * 4, ahead + layout_.codes() + slot * 4, dots);
      ATTN_UNROLL
      for (int v = 0; v < kScanVectors; ++v) {
        const F scales = loadBf16(sketch + layout_.scales() + (slot + v * kLanes) * 2);
        F scores[Heads];
        ATTN_UNROLL
        for (int h = 0; h < Heads; ++h) {
          const F dot = fma(toFloat(dots[h][v]), splat(units_[h].scale), splat(units_[h].zero));
          // Subtracted last, so that each head's top key ties at exactly 0.
          scores[h] = fma(dot, scales, splat(centres[h])) - tops_[h];
        }
        take(slot + v * kLanes, scores);
      }
    }
  }

  ATTN_INLINE void scoreMean(const std::byte *mean, float (&centres)[Heads]) const {
    F sums[Heads] = {};
    for (int64_t e = 0; e < layout_.width; e += kLanes) {
      const F x = loadBf16(mean + e * 2);
      ATTN_UNROLL
      for (int64_t h = 0; h < Heads; ++h)
        sums[h] = fma(x, load(queries_ + h * layout_.width + e), sums[h]);
    }
    ATTN_UNROLL
    for (int h = 0; h < Heads; ++h)
      centres[h] = sumOf(sums[h]);
  }

  ATTN_INLINE void multiply(const std::byte *words, const std::byte *ahead,
                            I (&dots)[Heads][kScanVectors]) const {
    constexpr uint32_t kMask = ((1U << Bits) - 1) * 0x01010101U;
    for (int64_t w = 0; w < layout_.words(); ++w) {
      ATTN_UNROLL
      for (int64_t line = 0; line < kScanVectors * kLanes * 4; line += 64)
        prefetch(ahead, w * kPageEntries * 4 + line);
      ATTN_UNROLL
      for (int field = 0; field < 8 / Bits; ++field)
        outerProduct(
            dots,
            [&](int v) ATTN_INLINE_LAMBDA {
              return load<U>(words + (w * kPageEntries + v * kLanes) * 4) >> (field * Bits) & kMask;
            },
            [&](int64_t h) ATTN_INLINE_LAMBDA {
              return splat(
                  load<int32_t>(integers_ + h * layout_.width + (w * (8 / Bits) + field) * 4));
            },
            [](I sum, U codes, I query) ATTN_INLINE_LAMBDA {
#if ATTN_INT8_DOT
              return dotBytes(sum, codes, query);
#else
              return addPairs(sum, multiplyBytes(codes, query));
#endif
            });
    }
  }

  const AttentionJob &job_;
  const QueryGroup &group_;
  SketchLayout layout_;
  bool isFirst_;
  const float *queries_;
  const int8_t *integers_;
  const Affine *units_;
  float *tops_;
};

/// Calls body(scan) for each batch of the group's heads, in order.
template <int MostHeads, class Body>
ATTN_INLINE void forEachScan(const AttentionJob &job, const QueryGroup &group, Body body) {
  const int64_t batch = ceilDiv(job.groupHeads, ceilDiv(job.groupHeads, MostHeads));
  for (int64_t h = 0; h < job.groupHeads; h += batch)
    repeat<3>([&](auto power) ATTN_INLINE_LAMBDA {
      constexpr int kBits = 1 << power;
      if (job.page.sketch.bits == kBits)
        withConstant<MostHeads>(lesser(batch, job.groupHeads - h),
                                [&](auto heads) { body(Scan<kBits, heads>(job, group, h)); });
    });
}

} // namespace

void writeSketch(const CacheLayer &layer, const StepSequence &sequence, int64_t head,
                 int64_t index) {
  const PageLayout page = pageLayout(layer);
  const SketchLayout layout = page.sketch;
  std::byte *sketch = sketchAt(layer, page, sequence, head, index);
  alignas(64) float row[kMaxHeadDim + kRowPadding];
  alignas(64) float mean[kMaxHeadDim];
  const auto read = [&](int64_t slot) {
    readScored(layer, page, sequence, head, index * kPageEntries + slot, row);
    for (int64_t e = layer.scoredDim(); e < layout.width; ++e)
      row[e] = 0;
  };

  __builtin_memset(mean, 0, layout.width * sizeof(float));
  for (int64_t slot = 0; slot < kPageEntries; ++slot) {
    read(slot);
    for (int64_t e = 0; e < layout.width; e += kLanes)
      store(mean + e, fma(load(row + e), splat(1.0F / kPageEntries), load(mean + e)));
  }
  if (!isQuantised(layer.type))
    spreadScored(layer, mean);
  for (int64_t e = 0; e < layout.width; e += kLanes) {
    storeBf16(sketch + e * 2, load(mean + e));
    store(mean + e, loadBf16(sketch + e * 2));
  }

  F columns[kMaxHeadDim];
  for (int64_t slot = 0; slot < kPageEntries; slot += kLanes) {
    for (int i = 0; i < kLanes; ++i) {
      read(slot + i);
      for (int64_t e = 0; e < layout.width; e += kLanes)
        columns[e + i] = load(row + e);
    }
    for (int64_t e = 0; e < layout.width; e += kLanes)
      transpose(*reinterpret_cast<F(*)[kLanes]>(columns + e));
    if (!isQuantised(layer.type)) {
      spreadColumns(columns, layer.scoredDim() - layer.keyDim);
      spreadColumns(columns + layer.scoredDim() - layer.keyDim, layer.keyDim);
    }
    storeBf16(
        sketch + layout.scales() + slot * 2,
        writeCodes(columns, mean, layer.scoredDim(), layout, sketch + layout.codes() + slot * 4));
  }
}

void prepareSketchQueries(const AttentionJob &job, const QueryGroup &group) {
  const SketchLayout layout = job.page.sketch;
  for (int64_t h = 0; h < job.groupHeads; ++h) {
    float *query = group.sketch.queries + h * layout.width;
    __builtin_memset(query, 0, layout.width * sizeof(float));
    __builtin_memcpy(query, group.queries + h * job.queryStride, job.keyDim * sizeof(float));
    spreadScored(job.attention->layer, query);
    F largest = {};
    for (int64_t e = 0; e < layout.width; e += kLanes)
      largest = max(largest, abs(load(query + e)));
    const float unit = maxOf(largest) / kSketchQueryRange;
    F sums = {};
    for (int64_t e = 0; e < layout.width; e += kLanes) {
      const F whole = unit > 0 ? roundNearest(load(query + e) / unit) : F{};
      storeBytes(group.sketch.integers + h * layout.width + e, roundToInt(whole));
      sums += whole;
    }
    group.sketch.units[h] = {unit, -unit * sketchMiddle(layout.bits) * sumOf(sums)};
  }
  const int64_t pages = sketchedKeys(job, group) / kPageEntries;
  forEachScan<1>(job, group, [&](const auto &scan) { scan.findTops(pages); });
}

void scanSketches(const AttentionJob &job, const QueryGroup &group, Range stretches) {
  constexpr int64_t kPages = kScanKeys / kPageEntries;
  const int64_t endPage = sketchedKeys(job, group) / kPageEntries;
  for (int64_t first = stretches.begin * kPages; first < stretches.end * kPages; first += kPages)
    forEachScan<kScanRows>(job, group, [&](const auto &scan) {
      scan.rank({first, lesser(first + kPages, endPage)}, endPage);
    });
}

void listSketchedKeys(const AttentionJob &job, const QueryGroup &group) {
  const SketchBudget budget = budgetOf(job.attention->sketch, group.sequence->phase);
  const int64_t position = group.sequence->firstPosition + group.tokens.begin;
  const int64_t sketched = budget.recentFrom(position);
  const int64_t chosen = budget.keysAt(position) - (position + 1 - sketched);
  int32_t *listed = group.sketch.listed;
  for (int32_t key = 0; key < budget.keepFirst; ++key)
    listed[key] = key;
  listBest(group.sketch.ranks, {budget.keepFirst, sketched}, chosen - budget.keepFirst,
           listed + budget.keepFirst);
  for (int64_t key = sketched; key <= position; ++key)
    listed[chosen + key - sketched] = static_cast<int32_t>(key);
}

} // namespace attnrt::cpu::ATTN_TARGET
