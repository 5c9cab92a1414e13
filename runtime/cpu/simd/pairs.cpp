#include "runtime/cpu/simd/pairs.h"

#include "runtime/cpu/simd/tile_product.h"

#if ATTN_PAIR_DOTS
namespace attnrt::cpu::ATTN_TARGET {
namespace {

/// Leaves room for rounding.
constexpr float kIntegerLength = 32700;
/// Added to a smaller float, rounds it and leaves the integer in the sum's low bits.
constexpr float kRoundingBias = 0x1.8p23F;

/// The unit of a vector with this squared length. It is never 0, and is not finite if the vector
/// is not.
ATTN_INLINE F unitFor(F squares) { return sqrt(squares + 1e-37F) * (1 / kIntegerLength); }

/// Measuring a pair of a page's rows takes as long as multiplying this many vectors of pairs.
constexpr int kMeasureSteps = 3;

/// Calls body(k) for each of some pairs of rows. Each takes `Steps` of the readahead, which are at
/// most `Bytes`.
template <int Steps, int64_t Bytes, class Body>
ATTN_INLINE void forEachPair(const PairProduct &product, Range pairs, Body body) {
  Readahead readahead = *product.readahead;
  for (int64_t k = pairs.begin; k < pairs.end; ++k) {
    ATTN_UNROLL
    for (int64_t line = 0; line < Bytes; line += 64)
      prefetch(readahead.base, readahead.offset + line);
    readahead.offset += Steps * readahead.pace;
    body(k);
  }
  product.readahead->offset = readahead.offset;
}

/// Slots that were never written give units that nobody uses.
template <CacheType Type, int Vectors>
void measureColumns(const PairProduct &product, int64_t slot, float *units, float *factors) {
  const int64_t size = isQuantised(Type) ? 0 : product.depth.end;
  // The square of a large bf16 would overflow.
  constexpr float kShrink = Type == CacheType::BF16 ? 0x1p-40F : 1;
  F squares[2][Vectors] = {};
  const auto add = [&](F(&sums)[Vectors], int64_t row) ATTN_INLINE_LAMBDA {
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const F x =
          kShrink * loadElements<Type>(
                        product.b + tileOffset(Type, row, slot + v * kLanes, kPageEntries), row);
      sums[v] = fma(x, x, sums[v]);
    }
  };
  forEachPair<kMeasureSteps * Vectors / kPageVectors, Vectors * 48>(
      product, {0, size / 2}, [&](int64_t k) ATTN_INLINE_LAMBDA {
        add(squares[0], 2 * k);
        add(squares[1], 2 * k + 1);
      });
  if (size % 2 != 0)
    add(squares[0], size - 1);
  ATTN_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const F unit =
        isQuantised(Type) ? splat(1.0F) : unitFor(squares[0][v] + squares[1][v]) / kShrink;
    store(units + slot + v * kLanes, unit);
    store(factors + slot + v * kLanes, 1.0F / unit);
  }
}

struct Keys {
  using Sum = I;
  ATTN_INLINE static I add(I sum, F b, F a) { return dotShorts(sum, I(b), I(a)); }
  ATTN_INLINE static U pair(F even, F odd, const float *factors, int64_t slot) {
    const F factor = load(factors + slot);
    return pairLowHalves(U(fma(even, factor, splat(kRoundingBias))),
                         U(fma(odd, factor, splat(kRoundingBias))));
  }
};

struct Values {
  using Sum = F;
  ATTN_INLINE static F add(F sum, F b, F a) { return dotBf16(sum, U(b), I(a)); }
  ATTN_INLINE static U pair(F even, F odd, const float *, int64_t) { return pairBf16(even, odd); }
};

template <class Side, CacheType Type>
struct FirstPass : Side {
  template <int Vectors, class Step>
  ATTN_INLINE static void forEachRow(const PairProduct &product, int64_t column, Step step) {
    constexpr int64_t kVectorBytes = tileOffset(Type, 0, kLanes, 0);
    const PairProduct own = product; // which the stores cannot change
    forEachPair<Vectors, tileOffset(Type, 2, 0, Vectors * kLanes)>(
        own, own.pairRows, [&](int64_t k) ATTN_INLINE_LAMBDA {
          // A row outside the depth may hold anything. Its partner stands in for it, and meets a 0.
          const int64_t even = greater(2 * k, own.depth.begin);
          const int64_t odd = lesser(2 * k + 1, own.depth.end - 1);
          const auto elements = [&](int64_t row, int v) ATTN_INLINE_LAMBDA {
            return loadElements<Type>(
                own.b + tileOffset(Type, row, column, own.stride) + v * kVectorBytes, row);
          };
          step(k, [&](int v) ATTN_INLINE_LAMBDA {
            const int64_t first = column + v * kLanes;
            const F pairs = F(Side::pair(elements(even, v), elements(odd, v), own.factors, first));
            store(own.pairs + k * own.pairStride + first, pairs);
            return pairs;
          });
        });
  }
};

template <class Side>
struct LaterPass : Side {
  template <int Vectors, class Step>
  ATTN_INLINE static void forEachRow(const PairProduct &product, int64_t column, Step step) {
    forEachPair<Vectors, Vectors * sizeof(F) / 2>(
        product, product.pairRows, [&](int64_t k) ATTN_INLINE_LAMBDA {
          step(k, [&](int v) {
            return load(product.pairs + k * product.pairStride + column + v * kLanes);
          });
        });
  }
};

template <class Side>
ATTN_INLINE void multiplyPairs(const PairProduct &product) {
  if (!product.isFirst)
    return multiplyWith<LaterPass<Side>>(product);
  withEnum<kLastCacheType>(product.type,
                           [&](auto type) { multiplyWith<FirstPass<Side, type>>(product); });
}

} // namespace

Readahead readaheadOf(const AttentionJob &job, const std::byte *head, int64_t batches) {
  const int64_t keyPairs = ceilDiv(job.keyDim, 2);
  const int64_t batchSteps =
      (keyPairs * kPageEntries + kPageEntries / 2 * job.valueStride) / kLanes;
  const int64_t measureSteps =
      isQuantised(job.attention->layer.type) ? 0 : keyPairs * kMeasureSteps;
  return {head, 0, ceilDiv(job.page.keyScales, batches * batchSteps + measureSteps)};
}

float pairQuery(float *query, int64_t size) {
  F squares = {};
  for (int64_t e = 0; e < size; e += kLanes)
    squares = fma(load(query + e), load(query + e), squares);
  const F unit = unitFor(splat(sumOf(squares)));
  const F factor = 1.0F / unit;
  for (int64_t e = 0; e < size; e += kLanes)
    store(query + e / 2, __builtin_convertvector(roundToInt(load(query + e) * factor), Halves));
  return unit[0];
}

void measureKeys(const PairProduct &product, float *units, float *factors) {
  withEnum<kLastCacheType>(product.type, [&](auto type) {
    if (product.columns.end - product.columns.begin > kPageEntries / 2)
      return measureColumns<type, kPageVectors>(product, 0, units, factors);
    for (int64_t slot = roundDown(product.columns.begin, kLanes); slot < product.columns.end;
         slot += kLanes)
      measureColumns<type, 1>(product, slot, units, factors);
  });
}

void multiplyKeyPairs(const PairProduct &product) { multiplyPairs<Keys>(product); }
void multiplyValuePairs(const PairProduct &product) { multiplyPairs<Values>(product); }

} // namespace attnrt::cpu::ATTN_TARGET
#endif
