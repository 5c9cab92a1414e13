// The scores of DeepSeek's indexer. Each page is widened once for all the heads and tokens of a
// job, and the heads' scores are summed as they are made.

#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

void widenKeys(const CacheLayer &layer, const std::byte *page, const std::byte *ahead, float *out) {
  widenTile(layer.type, page, layer.keyDim, kPageEntries, ahead, out);
  if (!isQuantised(layer.type))
    return;
  const auto *scales = reinterpret_cast<const TokenScales *>(page + pageLayout(layer).keyScales);
  for (int64_t slot = 0; slot < kPageEntries; slot += kLanes) {
    const F scale = loadF16(scales->scale + slot);
    const F zero = loadF16(scales->zero + slot);
    for (float *codes = out + slot; codes < out + layer.keyDim * kPageEntries;
         codes += kPageEntries)
      store(codes, fma(load(codes), scale, zero));
  }
}

/// `queries` and `weights` are one token's.
void scorePage(const kernel::DsaSelect &select, Rows queries, const float *weights,
               const float *keys, float *out) {
  const int64_t heads = select.queries->shape[1];
  alignas(64) float dots[kProductRows][kPageEntries];
  TileProduct product = {.type = CacheType::F32,
                         .b = reinterpret_cast<const std::byte *>(keys),
                         .stride = kPageEntries,
                         .depth = {0, select.layer.keyDim},
                         .columns = {0, kPageEntries}};
  F sums[kPageVectors] = {};
  for (int64_t first = 0; first < heads; first += kProductRows) {
    product.rows = lesser(kProductRows, heads - first);
    for (int64_t i = 0; i < product.rows; ++i) {
      product.a[i] = queries.data + (first + i) * queries.stride;
      product.c[i] = dots[i];
    }
    multiplyTile(product);
    for (int64_t i = 0; i < product.rows; ++i) {
      ATTN_UNROLL
      for (int v = 0; v < kPageVectors; ++v) {
        const F dot = load(dots[i] + v * kLanes);
        sums[v] = fma(dot <= 0.0F ? F{} : dot, splat(weights[first + i]), sums[v]);
      }
    }
  }
  __builtin_memcpy(out, sums, sizeof sums);
}

ATTN_INLINE Rows queriesOf(const IndexJob &job, int64_t token) {
  return {job.queries.data + token * job.select->queries->shape[1] * job.queries.stride,
          job.queries.stride};
}

} // namespace

void prepareIndexQueries(const IndexJob &job, int64_t token) {
  const kernel::DsaSelect &select = *job.select;
  const Rows queries = queriesOf(job, token);
  for (int64_t h = 0; h < select.queries->shape[1]; ++h) {
    float *query = queries.data + h * queries.stride;
    loadHead(*select.queries, job.sequence->firstToken + job.tokens.begin + token, h, nullptr, {},
             query);
    if (isQuantised(select.layer.type))
      spreadOutliers(query, select.layer.keyDim);
  }
}

void scoreIndexKeys(const IndexJob &job, Range pages, float *widened) {
  const kernel::DsaSelect &select = *job.select;
  std::byte *const *table = job.sequence->tables[select.layer.index].tokenPages;
  const int64_t entries =
      select.layer.entriesUpTo(job.sequence->firstPosition + job.tokens.end - 1);
  for (int64_t page = pages.begin; page < pages.end; ++page) {
    if (keysAreRows(select.layer))
      gatherKeys(select.layer, *job.sequence,
                 {page * kPageEntries, lesser((page + 1) * kPageEntries, entries)}, widened);
    else
      widenKeys(select.layer, table[page], table[lesser(page + 1, pages.end - 1)], widened);
    for (int64_t token = 0; token < job.tokens.end - job.tokens.begin; ++token)
      scorePage(select, queriesOf(job, token),
                rowAt(*select.weights, job.sequence->firstToken + job.tokens.begin + token),
                widened, job.scores.data + token * job.scores.stride + page * kPageEntries);
  }
}

void listIndexedKeys(const IndexJob &job, int64_t token, int32_t *listed) {
  const int64_t count =
      job.select->layer.entriesUpTo(job.sequence->firstPosition + job.tokens.begin + token);
  const int64_t topK = rowLength(*job.select->out);
  float *scores = job.scores.from(token).data;
  float *out = rowAt(*job.select->out, job.sequence->firstToken + job.tokens.begin + token);
  F nans = {};
  forEachVector(count, [&](int64_t i, int64_t lanes) { nans += load(scores + i, lanes) * 0.0F; });
  const bool isFinite = sumOf(nans) == 0;
  if (isFinite)
    listBest(scores, {0, count}, topK, listed);
  for (int64_t i = 0; i < topK; ++i)
    out[i] = static_cast<float>(isFinite ? listed[i] : i);
  if (!isFinite)
    out[0] = kNan;
}

} // namespace attnrt::cpu::ATTN_TARGET
