// Writes the sketches of backend/sketch.h, scores every key by them, and lists the best.

#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

constexpr int kScanRows = 4;
constexpr int kScanVectors = kRegisters >= 32 ? 4 : 2;
/// A sketch is too short, and too far from the next, for the processor to foresee.
constexpr int64_t kPagesAhead = 3;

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

/// Some heads of a group, and some pages of its sketches.
template <int Bits, int Heads>
class Scan {
public:
  Scan(const AttentionJob &job, const QueryGroup &group, int64_t firstHead)
      : job_(job), group_(group), layout_(job.page.sketch),
        queries_(group.sketch.queries + firstHead * layout_.width),
        integers_(group.sketch.integers + firstHead * layout_.width),
        units_(group.sketch.units + firstHead),
        scores_(Rows{group.sketch.scores, job.keyScoreStride}.from(firstHead)) {}

  /// Sets `largest[Heads]` too, passing over NaN.
  [[gnu::noinline]] void run(Range pages, int64_t endPage, float *largest) const {
    F tops[Heads];
    for (F &top : tops)
      top = splat(-kInfinity);
    for (int64_t page = pages.begin; page < pages.end; ++page) {
      const std::byte *sketch = sketchOf(page);
      const std::byte *ahead = sketchOf(lesser(page + kPagesAhead, endPage - 1));
      prefetchRow<Access::Read>(ahead, layout_.codes());
      float centres[Heads];
      scoreMean(sketch, centres);
      for (int64_t slot = 0; slot < kPageEntries; slot += kScanVectors * kLanes) {
        I dots[Heads][kScanVectors] = {};
        multiply(sketch + layout_.codes() + slot * 4, ahead + layout_.codes() + slot * 4, dots);
        ATTN_UNROLL
        for (int v = 0; v < kScanVectors; ++v) {
          const F scales = loadBf16(sketch + layout_.scales() + (slot + v * kLanes) * 2);
          ATTN_UNROLL
          for (int h = 0; h < Heads; ++h) {
            const F dot = fma(toFloat(dots[h][v]), splat(units_[h].scale), splat(units_[h].zero));
            const F score = fma(dot, scales, splat(centres[h]));
            store(scores_.from(h).data + page * kPageEntries + slot + v * kLanes, score);
            tops[h] = score > tops[h] ? score : tops[h];
          }
        }
      }
    }
    for (int h = 0; h < Heads; ++h)
      largest[h] = maxOf(tops[h]);
  }

private:
  ATTN_INLINE const std::byte *sketchOf(int64_t page) const {
    return sketchAt(job_.attention->layer, job_.page, *group_.sequence, group_.head, page);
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
      prefetchRow<Access::Read>(ahead + w * kPageEntries * 4, kScanVectors * sizeof(U));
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
  const float *queries_;
  const int8_t *integers_;
  const Affine *units_;
  Rows scores_;
};

/// Replaces the first head's scores by each key's best over the heads, counted from that head's
/// top.
void rankKeys(const AttentionJob &job, const QueryGroup &group, int64_t keys) {
  const Rows scores = {group.sketch.scores, job.keyScoreStride};
  float *tops = group.sketch.largest;
  for (int64_t stretch = 1; stretch < ceilDiv(keys, kScanKeys); ++stretch)
    for (int64_t h = 0; h < job.groupHeads; ++h) {
      const float top = tops[stretch * job.groupHeads + h];
      tops[h] = top > tops[h] ? top : tops[h];
    }
  for (int64_t first = 0; first < keys; first += kPageEntries) {
    F best[kPageVectors];
    ATTN_UNROLL
    for (int v = 0; v < kPageVectors; ++v)
      best[v] = load(scores.data + first + v * kLanes) - tops[0];
    for (int64_t h = 1; h < job.groupHeads; ++h) {
      ATTN_UNROLL
      for (int v = 0; v < kPageVectors; ++v) {
        const F rank = load(scores.from(h).data + first + v * kLanes) - tops[h];
        best[v] = rank > best[v] ? rank : best[v];
      }
    }
    ATTN_UNROLL
    for (int v = 0; v < kPageVectors; ++v) // a NaN ranks first
      store(scores.data + first + v * kLanes, best[v] < kInfinity ? best[v] : splat(kInfinity));
  }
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
}

void scanSketches(const AttentionJob &job, const QueryGroup &group, Range stretches) {
  constexpr int64_t kPages = kScanKeys / kPageEntries;
  const int64_t endPage = sketchedKeys(job, group) / kPageEntries;
  const int64_t batch = ceilDiv(job.groupHeads, ceilDiv(job.groupHeads, kScanRows));
  for (int64_t stretch = stretches.begin; stretch < stretches.end; ++stretch)
    for (int64_t h = 0; h < job.groupHeads; h += batch)
      repeat<3>([&](auto power) ATTN_INLINE_LAMBDA {
        constexpr int kBits = 1 << power;
        if (job.page.sketch.bits == kBits)
          withConstant<kScanRows>(lesser(batch, job.groupHeads - h), [&](auto heads) {
            Scan<kBits, heads>(job, group, h)
                .run({stretch * kPages, lesser((stretch + 1) * kPages, endPage)}, endPage,
                     group.sketch.largest + stretch * job.groupHeads + h);
          });
      });
}

void listSketchedKeys(const AttentionJob &job, const QueryGroup &group) {
  const SketchBudget budget = budgetOf(job.attention->sketch, group.sequence->phase);
  const int64_t position = group.sequence->firstPosition + group.tokens.begin;
  const int64_t sketched = budget.recentFrom(position);
  const int64_t chosen = budget.keysAt(position) - (position + 1 - sketched);
  int32_t *listed = group.sketch.listed;
  rankKeys(job, group, sketched);
  for (int32_t key = 0; key < budget.keepFirst; ++key)
    listed[key] = key;
  listBest(group.sketch.scores, {budget.keepFirst, sketched}, chosen - budget.keepFirst,
           listed + budget.keepFirst);
  for (int64_t key = sketched; key <= position; ++key)
    listed[chosen + key - sketched] = static_cast<int32_t>(key);
}

} // namespace attnrt::cpu::ATTN_TARGET
