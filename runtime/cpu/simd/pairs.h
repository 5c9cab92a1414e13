#pragma once

#include "runtime/cpu/simd/kernels.h"

// Attention on 16-bit dot products, which multiply two pairs of numbers in each lane.
//
// Scores are products of int16. bf16 would not do: a few channels of some models' keys are a
// hundred times the rest, and its errors in those would drown the others. Each query and key is
// scaled to a length of kIntegerLength, so by Cauchy and Schwarz no sum overflows, and a score is
// as exact as from f16. Values and their weights, whose errors no exponential magnifies, are bf16.
namespace attnrt::cpu::ATTN_TARGET {

/// With f32 entries, all arithmetic is f32.
ATTN_INLINE bool multipliesPairs(const CacheLayer &layer) {
  return ATTN_PAIR_DOTS && layer.type != CacheType::F32;
}

/// A query of int16 keeps what one of its units is worth here, before the end of its row.
inline constexpr int64_t kQueryUnitFromEnd = 2;

/// Memory that a series of products fetches at an even pace.
struct Readahead {
  const std::byte *base;
  int64_t offset;
  int64_t pace; // bytes for each vector of pairs
};

/// Fetches a head of a page while so many batches of rows multiply another.
Readahead readaheadOf(const AttentionJob &job, const std::byte *head, int64_t batches);

/// A TileProduct whose `a` is pairs along the depth. The first product with a tile makes b's as it
/// goes, and leaves them for the others.
struct PairProduct : TileProduct {
  bool isFirst;
  Range pairRows;       // cover the depth
  float *pairs;         // [pairRows][pairStride]
  int64_t pairStride;   // may be 0 if no product follows
  const float *factors; // that make a column of keys int16
  Readahead *readahead;
};

/// Rounds `query[size]`, padded with zeros, to int16 in place, and returns their unit.
float pairQuery(float *query, int64_t size);

/// For each key in the product's columns, sets the unit of its int16 and the inverse of that.
/// Quantised codes stay as they are.
void measureKeys(const PairProduct &product, float *units, float *factors);

/// Gives int32.
void multiplyKeyPairs(const PairProduct &product);
void multiplyValuePairs(const PairProduct &product);

} // namespace attnrt::cpu::ATTN_TARGET
