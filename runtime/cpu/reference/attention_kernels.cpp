#include "runtime/backend/overflow.h"
#include "runtime/backend/rows.h"
#include "runtime/cpu/reference/reference.h"
#include "runtime/format/half.h"
#include "runtime/format/panels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace attnrt::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// One head of one sequence. Whatever the cache's type, pages hold its rounded values as f32:
/// [entries][heads][value | key], and summaries, then their trail, [entries][heads][what a query
/// scores].
struct CachedHead {
  const CacheLayer &layer;
  const StepSequence &sequence;
  int64_t head;

  float *value(int64_t position) const {
    return entry(sequence.tables[layer.index].tokenPages, position, layer.keyDim + layer.valueDim);
  }
  float *key(int64_t position) const { return value(position) + layer.valueDim; }
  float *scored(int64_t position) const { return layer.latent ? value(position) : key(position); }
  float *summary(int64_t block) const {
    return entry(sequence.tables[layer.index].summaryPages, block, layer.scoredDim());
  }
  float *trail(int64_t position) const {
    const int64_t first = roundDown(position / layer.summaryBlock, kPageEntries);
    return summary(first) +
           (kPageEntries + position % kTrailEntries) * layer.heads * layer.scoredDim();
  }

  float *entry(std::byte *const *pages, int64_t index, int64_t width) const {
    return reinterpret_cast<float *>(pages[index / kPageEntries]) +
           (index % kPageEntries * layer.heads + head) * width;
  }
};

double dot(const Row &row, const float *other) {
  return std::inner_product(row.begin(), row.end(), other, 0.0);
}

float roundedToF16(float value) { return format::fromF16(format::toF16(value)); }

/// Rotates by Hadamard blocks, rounds to `levels` values from the least to the greatest, and
/// rotates back.
void roundToCodes(float *values, int64_t size, float levels) {
  const int64_t block = size & -size;
  const auto rotate = [&] {
    for (int64_t first = 0; first < size; first += block)
      format::hadamard(values + first, block);
  };
  rotate();
  const auto [least, greatest] = std::minmax_element(values, values + size);
  const float scale = roundedToF16((*greatest - *least) / (levels - 1));
  const float zero = roundedToF16(*least + levels / 2 * scale);
  for (int64_t i = 0; i < size; ++i) {
    const float code = scale > 0 ? std::nearbyint((values[i] - zero) / scale) : 0;
    const bool fits = std::isfinite(zero) && !std::isnan(values[i]);
    values[i] = fits ? zero + scale * std::clamp(code, -levels / 2, levels / 2 - 1) : NAN;
  }
  rotate();
}

void store(const Row &row, CacheType type, float *out) {
  writeRow(row, out);
  std::replace_if(
      out, out + row.size(), [&](float value) { return std::abs(value) >= overflowBound(type); },
      NAN);
  if (isQuantised(type))
    roundToCodes(out, std::ssize(row), 1 << bitsOf(type));
  if (type == CacheType::F16)
    std::transform(out, out + row.size(), out, roundedToF16);
  if (type == CacheType::BF16)
    std::transform(out, out + row.size(), out,
                   [](float value) { return format::fromBf16(format::toBf16(value)); });
}

/// Calls visit(sequence, token, position) for each token of the step.
template <class Visit>
void forEachToken(const Step &step, Visit visit) {
  for (const StepSequence &sequence : step.sequences)
    for (int64_t i = 0; i < sequence.tokenCount; ++i)
      visit(sequence, sequence.firstToken + i, sequence.firstPosition + i);
}

/// Which blocks, up to its own, query head `head` keeps. `queries` are all heads of one token.
std::vector<bool> keptBlocks(const CachedHead &cache, const Moba &moba,
                             const std::vector<Row> &queries, int64_t head, int64_t position) {
  const MobaBudget budget = cache.sequence.phase == Phase::Decode ? moba.decode : moba.prefill;
  const int64_t current = position / cache.layer.summaryBlock;
  const bool dense = budget.topK == 0 || position < budget.denseBelow;
  const int64_t group = std::ssize(queries) / cache.layer.heads;

  std::vector<bool> kept(current + 1);
  std::vector<std::pair<double, int64_t>> ranking; // (-score, block)
  for (int64_t block = 0; block <= current; ++block) {
    kept[block] = dense || block < moba.keepFirst || block > current - moba.keepRecent;
    if (kept[block])
      continue;
    double score = 0;
    for (int64_t h = cache.head * group; h < (cache.head + 1) * group; ++h)
      if (h == head || !moba.perHead)
        score += dot(queries[h], cache.summary(block));
    ranking.emplace_back(std::isnan(score) ? -kInfinity : -score, block);
  }
  std::ranges::sort(ranking);
  const int64_t spare = budget.topK - std::count(kept.begin(), kept.end(), true);
  for (int64_t i = 0; i < std::min(spare, std::ssize(ranking)); ++i)
    kept[ranking[i].second] = true;
  return kept;
}

/// `queries` are all heads of one token.
std::vector<int64_t> sketchedKeys(const CachedHead &cache, const Sketch &sketch,
                                  std::span<const Row> queries, int64_t position) {
  const size_t group = queries.size() / cache.layer.heads;
  return keysBySketch(
      cache.layer, budgetOf(sketch, cache.sequence.phase),
      queries.subspan(cache.head * group, group), [&](int64_t j) { return cache.scored(j); },
      position);
}

std::vector<Row> queriesOf(const Tensor &queries, int64_t token, const Norm &norm,
                           const Tensor *angles, Pairs pairs = {}) {
  std::vector<Row> rows(queries.shape[1]);
  for (int64_t h = 0; h < queries.shape[1]; ++h)
    rows[h] = rotated(normalised(readRow(rowAt(queries, token, h), queries.shape[2]), norm), angles,
                      token, pairs);
  return rows;
}

Row joined(Row first, const Row &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Of a MobaSelect or a SketchSelect.
std::vector<Row> selectingQueries(const auto &select, int64_t token) {
  std::vector<Row> queries = queriesOf(*select.queries, token, {}, nullptr);
  for (int64_t h = 0; select.layer.latent && h < std::ssize(queries); ++h)
    queries[h] =
        joined(readRow(rowAt(*select.latentQueries, token, h), select.layer.valueDim), queries[h]);
  return queries;
}

/// Of a layer that keeps the last of every `stride` tokens: the positions up to this one, or those
/// among them that the token lists.
std::vector<int64_t> keptPositions(const Tensor *listed, int64_t token, int64_t position,
                                   int64_t stride = 1) {
  const int64_t entries = (position + 1) / stride;
  std::vector<int64_t> kept(listed != nullptr ? std::min(listed->shape[1], entries) : entries);
  for (int64_t i = 0; i < std::ssize(kept); ++i) {
    const int64_t entry = listed != nullptr ? indexFrom(rowAt(*listed, token)[i], entries - 1) : i;
    kept[i] = entry * stride + stride - 1;
  }
  return kept;
}

bool isInWindow(int64_t key, int64_t position, int64_t window, bool chunked) {
  return chunked ? key / window == position / window : key > position - window;
}

/// The softmax of one head's scores, from which its sink takes a share.
Row weightsOf(const kernel::Attention &attention, int64_t head, Row scores) {
  if (attention.softCap != 0)
    for (double &score : scores)
      score = attention.softCap * std::tanh(score / attention.softCap);
  if (attention.sinks != nullptr)
    scores.push_back(attention.sinks[head]);
  return softmax(scores);
}

/// One token's attention. `queries` are all its heads, as wide as what they score.
std::vector<Row> attend(const kernel::Attention &attention, const Tensor *positions,
                        const std::vector<Row> &queries, const StepSequence &sequence,
                        int64_t token, int64_t position) {
  const CacheLayer &layer = attention.layer;
  const AttentionKernel kind =
      sequence.phase == Phase::Decode ? attention.decodeKernel : attention.prefillKernel;
  const int64_t heads = std::ssize(queries);
  std::vector<Row> out(heads, Row(layer.valueDim));
  for (int64_t h = 0; h < heads; ++h) {
    const CachedHead cache{layer, sequence, h / (heads / layer.heads)};
    std::vector<bool> kept;
    if (kind == AttentionKernel::Moba)
      kept = keptBlocks(cache, attention.moba, queries, h, position);

    std::vector<int64_t> visible;
    for (int64_t j = 0; j <= position; ++j)
      if ((kind != AttentionKernel::Swa ||
           isInWindow(j, position, attention.window, attention.chunked)) &&
          (kind != AttentionKernel::Moba || kept[j / layer.summaryBlock]))
        visible.push_back(j);
    if (kind == AttentionKernel::Dsa)
      visible = keptPositions(positions, token, position);
    if (kind == AttentionKernel::Sketch)
      visible = sketchedKeys(cache, attention.sketch, queries, position);

    Row scores(visible.size());
    for (size_t i = 0; i < visible.size(); ++i)
      scores[i] = attention.scale * dot(queries[h], cache.scored(visible[i]));
    if (kind == AttentionKernel::Dsa && std::isnan(*rowAt(*positions, token)))
      scores[0] = NAN;
    const Row weights = weightsOf(attention, h, scores);
    for (size_t i = 0; i < visible.size(); ++i)
      for (int64_t e = 0; e < layer.valueDim; ++e)
        out[h][e] += weights[i] * cache.value(visible[i])[e];
  }
  return out;
}

} // namespace

PageSizes pageSizes(const CacheLayer &layer) {
  const int64_t bytesPerDim = layer.heads * int64_t{sizeof(float)};
  const int64_t summaries = layer.summaryBlock > 0 ? kPageEntries + kTrailEntries : 0;
  return {kPageEntries * bytesPerDim * (layer.keyDim + layer.valueDim),
          summaries * bytesPerDim * layer.scoredDim()};
}

void run(const kernel::CacheAppend &append, const Step &step) {
  const CacheLayer &layer = append.layer;
  forEachToken(step, [&](const StepSequence &sequence, int64_t token, int64_t position) {
    const std::vector<Row> keys =
        queriesOf(*append.keys, token, layer.latent ? Norm() : append.norm, append.angles,
                  {layer.latent || append.adjacent, append.trailing});
    for (int64_t h = 0; h < layer.heads; ++h) {
      const CachedHead cache{layer, sequence, h};
      store(keys[h], layer.type, cache.key(position));
      Row value;
      if (append.values != nullptr) {
        value = normalised(readRow(rowAt(*append.values, token, h), layer.valueDim),
                           layer.latent ? append.norm : Norm());
        store(value, layer.type, cache.value(position));
      }
      if (layer.summaryBlock == 0)
        continue;
      float *summary = cache.summary(position / layer.summaryBlock);
      const int64_t i = position % layer.summaryBlock;
      const Row scored = layer.latent ? joined(value, keys[h]) : keys[h];
      for (int64_t e = 0; e < layer.scoredDim(); ++e) {
        const double weight =
            layer.summaryGate != nullptr
                ? layer.summaryGate[(h * layer.summaryBlock + i) * layer.scoredDim() + e]
                : 1 / static_cast<double>(layer.summaryBlock);
        float &before = cache.trail(position)[e];
        if (!sequence.wasCutBack || position > sequence.firstPosition || i == 0)
          before = i == 0 ? 0 : summary[e];
        summary[e] = static_cast<float>(before + weight * scored[e]);
      }
    }
  });
}

void run(const kernel::CacheRead &read, const Step &step) {
  const StepSequence &sequence = step.sequences.front();
  const Tensor &out = *read.out;
  for (int64_t h = 0; h < out.shape[0]; ++h)
    for (int64_t j = 0; j < out.shape[1]; ++j) {
      const CachedHead cache{read.layer, sequence, h};
      if ((read.layer.window > 0 && j <= sequence.firstPosition - read.layer.window) ||
          (j + 1) % read.layer.stride != 0)
        std::fill_n(rowAt(out, h, j), out.shape[2], 0);
      else
        std::copy_n(read.stream == kernel::CacheRead::Stream::Keys ? cache.key(j) : cache.value(j),
                    out.shape[2], rowAt(out, h, j));
    }
}

void run(const kernel::MobaSelect &select, const Step &step) {
  const Tensor &out = *select.out;
  forEachToken(step, [&](const StepSequence &sequence, int64_t token, int64_t position) {
    const std::vector<Row> queries = selectingQueries(select, token);
    for (int64_t h = 0; h < out.shape[0]; ++h) {
      const CachedHead cache{select.layer, sequence, h / (out.shape[0] / select.layer.heads)};
      const std::vector<bool> kept = keptBlocks(cache, select.moba, queries, h, position);
      for (int64_t j = 0; j < out.shape[2]; ++j)
        rowAt(out, h, token)[j] = j <= position && kept[j / select.layer.summaryBlock] ? 1 : 0;
    }
  });
}

void run(const kernel::SketchSelect &select, const Step &step) {
  const Tensor &out = *select.out;
  const int64_t group = out.shape[0] / select.layer.heads;
  forEachToken(step, [&](const StepSequence &sequence, int64_t token, int64_t position) {
    const std::vector<Row> queries = selectingQueries(select, token);
    for (int64_t head = 0; head < select.layer.heads; ++head) {
      Row kept(out.shape[2]);
      for (const int64_t j :
           sketchedKeys({select.layer, sequence, head}, select.sketch, queries, position))
        kept[j] = 1;
      for (int64_t h = head * group; h < (head + 1) * group; ++h)
        writeRow(kept, rowAt(out, h, token));
    }
  });
}

void run(const kernel::DsaSelect &select, const Step &step) {
  forEachToken(step, [&](const StepSequence &sequence, int64_t token, int64_t position) {
    const CachedHead cache{select.layer, sequence, 0};
    const std::vector<Row> queries = queriesOf(*select.queries, token, {}, nullptr);
    const std::vector<int64_t> kept = keptPositions(nullptr, token, position, select.layer.stride);
    Row scores(kept.size());
    for (size_t j = 0; j < kept.size(); ++j)
      for (size_t h = 0; h < queries.size(); ++h)
        scores[j] +=
            rowAt(*select.weights, token)[h] * std::max(dot(queries[h], cache.key(kept[j])), 0.0);
    float *out = rowAt(*select.out, token);
    std::fill_n(out, rowLength(*select.out), -1);
    std::ranges::copy(bestOf(scores, rowLength(*select.out)), out);
    const auto isFinite = [](double score) { return std::isfinite(static_cast<float>(score)); };
    if (std::ssize(kept) > rowLength(*select.out) && !std::ranges::all_of(scores, isFinite))
      out[0] = NAN;
  });
}

void run(const kernel::Mask &mask, const Step &step) {
  const Tensor &out = *mask.out;
  for (int64_t t = 0; t < out.shape[1]; ++t) {
    const int64_t position = step.positions[t];
    std::vector<bool> listed(position + 1);
    for (const int64_t j : keptPositions(mask.positions, t, position, mask.stride))
      listed[j] = true;
    for (int64_t h = 0; h < out.shape[0]; ++h)
      for (int64_t j = 0; j < out.shape[2]; ++j) {
        const bool visible =
            j <= position && listed[j] &&
            (mask.window == 0 || isInWindow(j, position, mask.window, mask.chunked)) &&
            (mask.selection == nullptr || rowAt(*mask.selection, h, t)[j] != 0);
        rowAt(out, h, t)[j] = visible ? rowAt(*mask.input, h, t)[j] : -kInfinity;
        if (j == 0 && mask.positions != nullptr && std::isnan(*rowAt(*mask.positions, t)))
          rowAt(out, h, t)[j] = NAN;
      }
  }
}

void run(const kernel::Attention &attention, const Step &step) {
  forEachToken(step, [&](const StepSequence &sequence, int64_t token, int64_t position) {
    const std::vector<Row> queries =
        queriesOf(*attention.queries, token, attention.norm, attention.angles,
                  {attention.adjacent, attention.trailing});
    const std::vector<Row> out = attend(attention, nullptr, queries, sequence, token, position);
    for (int64_t h = 0; h < std::ssize(out); ++h)
      writeRow(out[h], rowAt(*attention.out, token, h));
  });
}

/// Always in the absorbed form.
void run(const kernel::LatentAttention &latent, const Step &step) {
  const kernel::Attention &attention = latent.attention;
  const int64_t plainDim = latent.queryDown.first.columns;
  forEachToken(step, [&](const StepSequence &sequence, int64_t token, int64_t position) {
    std::vector<Row> queries(latent.queryDown.count);
    for (int64_t h = 0; h < std::ssize(queries); ++h) {
      const float *query = rowAt(*attention.queries, token, h);
      queries[h] = joined(product(latent.queryDown[h], readRow(query, plainDim)),
                          rotated(readRow(query + plainDim, attention.layer.keyDim),
                                  attention.angles, token, {.adjacent = true}));
    }
    const std::vector<Row> latents =
        attend(attention, latent.positions, queries, sequence, token, position);
    for (int64_t h = 0; h < std::ssize(latents); ++h)
      writeRow(product(latent.valueUp[h], latents[h]), rowAt(*attention.out, token, h));
  });
}

void run(const kernel::TiedAttention &tied, const Step &step) {
  const kernel::Attention &attention = tied.attention;
  forEachToken(step, [&](const StepSequence &sequence, int64_t token, int64_t position) {
    std::vector<const float *> keys;
    for (int64_t j = std::max<int64_t>(position - attention.window + 1, 0); j <= position; ++j)
      keys.push_back(CachedHead{attention.layer, sequence, 0}.key(j));
    if (tied.pooled.heads > 0)
      for (const int64_t j : keptPositions(tied.positions, token, position, tied.pooled.stride))
        keys.push_back(CachedHead{tied.pooled, sequence, 0}.key(j));
    const std::vector<Row> queries =
        queriesOf(*attention.queries, token, attention.norm, attention.angles,
                  {attention.adjacent, attention.trailing});
    for (int64_t h = 0; h < std::ssize(queries); ++h) {
      Row scores(keys.size());
      for (size_t i = 0; i < keys.size(); ++i)
        scores[i] = attention.scale * dot(queries[h], keys[i]);
      if (tied.positions != nullptr && std::isnan(*rowAt(*tied.positions, token)))
        scores[0] = NAN;
      const Row weights = weightsOf(attention, h, scores);
      Row out(attention.layer.keyDim);
      for (size_t i = 0; i < keys.size(); ++i)
        for (size_t e = 0; e < out.size(); ++e)
          out[e] += weights[i] * keys[i][e];
      writeRow(out, rowAt(*attention.out, token, h));
    }
  });
}

void run(const kernel::Pool &pool, const Step &step) {
  const CacheLayer &layer = pool.layer;
  forEachToken(step, [&](const StepSequence &sequence, int64_t token, int64_t position) {
    Row out(layer.keyDim);
    const int64_t start = position + 1 - layer.heads * pool.stride;
    for (int64_t e = 0; e < layer.keyDim && (position + 1) % pool.stride == 0; ++e) {
      Row scores;
      Row values;
      for (int64_t j = std::max<int64_t>(start, 0); j <= position; ++j) {
        const CachedHead cache{layer, sequence, (j - start) / pool.stride};
        const double bias =
            pool.bias[(j % pool.stride * layer.heads + cache.head) * layer.keyDim + e];
        scores.push_back(cache.key(j)[e] + bias);
        values.push_back(cache.value(j)[e]);
      }
      const Row weights = softmax(scores);
      out[e] = std::inner_product(weights.begin(), weights.end(), values.begin(), 0.0);
    }
    writeRow(out, rowAt(*pool.out, token));
  });
}

} // namespace attnrt::reference
