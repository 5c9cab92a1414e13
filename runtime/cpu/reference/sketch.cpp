// The formula of attn.sketch_select. It keeps no sketches, and makes them again for each query.

#include "runtime/backend/sketch.h"
#include "runtime/cpu/reference/reference.h"
#include "runtime/format/half.h"
#include "runtime/format/panels.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace attnrt::reference {
namespace {

double dot(const Row &a, const Row &b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double roundedToBf16(double value) {
  return format::fromBf16(format::toBf16(static_cast<float>(value)));
}

/// Rotates each part of what a query scores by Hadamard blocks.
template <class Element>
Row spread(const CacheLayer &layer, const Element *scored) {
  std::vector<float> row(scored, scored + layer.scoredDim());
  float *part = row.data();
  for (const int64_t size : {layer.scoredDim() - layer.keyDim, layer.keyDim})
    for (const float *end = part + size; part < end; part += size & -size)
      format::hadamard(part, size & -size);
  return {row.begin(), row.end()};
}

/// What the sketch keeps of a key less its page's mean.
Row sketched(const Row &residual, int64_t bits) {
  const double length = dot(residual, residual);
  if (length == 0)
    return residual;
  const double step = sketchStep(bits) * std::sqrt(length / static_cast<double>(residual.size()));
  const double middle = sketchMiddle(bits);
  Row levels = residual;
  for (double &x : levels)
    x = std::clamp(std::nearbyint(x / step + middle), 0.0, 2 * middle) - middle;
  const double scale = roundedToBf16(length / dot(residual, levels));
  for (double &x : levels)
    x *= scale;
  return levels;
}

Row roundedQuery(Row query) {
  const double unit = std::abs(std::ranges::max(query, {}, [](double x) { return std::abs(x); })) /
                      kSketchQueryRange;
  for (double &x : query)
    x = unit > 0 ? unit * std::nearbyint(x / unit) : 0;
  return query;
}

/// [queries][keys], of whole pages.
std::vector<Row> sketchedScores(const CacheLayer &layer, std::span<const Row> queries,
                                const ScoredKeys &keyAt, int64_t keys) {
  std::vector<Row> scores(queries.size());
  for (int64_t first = 0; first < keys; first += kPageEntries) {
    std::vector<Row> rows(kPageEntries);
    for (int64_t slot = 0; slot < kPageEntries; ++slot)
      rows[slot] = spread(layer, keyAt(first + slot));
    Row mean(layer.scoredDim());
    for (size_t e = 0; e < mean.size(); ++e) {
      for (const Row &row : rows)
        mean[e] += row[e] / kPageEntries;
      mean[e] = roundedToBf16(mean[e]);
      for (Row &row : rows)
        row[e] -= mean[e];
    }
    for (Row &row : rows)
      row = sketched(row, layer.sketchBits);
    for (size_t h = 0; h < queries.size(); ++h) {
      const Row query = spread(layer, queries[h].data());
      const Row rounded = roundedQuery(query);
      for (const Row &row : rows)
        scores[h].push_back(dot(query, mean) + dot(rounded, row));
    }
  }
  return scores;
}

} // namespace

std::vector<int64_t> keysBySketch(const CacheLayer &layer, const SketchBudget &budget,
                                  std::span<const Row> queries, const ScoredKeys &keyAt,
                                  int64_t position) {
  Row ranks(position + 1, INFINITY);
  if (position < budget.firstSparse)
    return bestOf(ranks, position + 1);
  const int64_t sketchedKeys = budget.recentFrom(position);
  std::fill(ranks.begin() + budget.keepFirst, ranks.begin() + sketchedKeys, -INFINITY);
  for (const Row &scores : sketchedScores(layer, queries, keyAt, sketchedKeys)) {
    double top = -INFINITY;
    for (int64_t slot = 0; slot < kPageEntries; ++slot)
      top = std::fmax(top, std::fmax(scores[slot], scores[sketchedKeys - kPageEntries + slot]));
    for (int64_t j = budget.keepFirst; j < sketchedKeys; ++j) // a NaN ranks first
      ranks[j] = std::isnan(scores[j] - top) ? DBL_MAX : std::max(ranks[j], scores[j] - top);
  }
  return bestOf(ranks, budget.keysAt(position));
}

} // namespace attnrt::reference
