// Prepares queries for attention, and lists their keys: the one place where dense, sliding-window,
// MoBA, DSA and sketch attention differ.

#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/pairs.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

/// Builds a list of key ranges, joining neighbours.
class RangeList {
public:
  explicit RangeList(KeyRange *ranges) : first_(ranges), end_(ranges) {}

  void add(int64_t begin, int64_t end) {
    if (end_ != first_ && end_[-1].end == begin)
      end_[-1].end = static_cast<int32_t>(end);
    else if (begin < end)
      *end_++ = {static_cast<int32_t>(begin), static_cast<int32_t>(end)};
    *end_ = {kNoKey, kNoKey};
  }

private:
  KeyRange *first_;
  KeyRange *end_;
};

/// The score that the best `count` of `scores[candidates]` reach, and how many of those equal it.
struct Threshold {
  float score;
  int64_t ties;
};

/// Keeps the best so far in `best[count]`, descending; most vectors of scores beat none of them.
Threshold findThreshold(const float *scores, Range candidates, int64_t count, float *best) {
  if (count == 0)
    return {kInfinity, 0};
  for (int64_t i = 0; i < count; ++i)
    best[i] = -kInfinity;
  for (int64_t first = candidates.begin; first < candidates.end; first += kLanes) {
    if (!anyGreater(load(scores + first), splat(best[count - 1])))
      continue;
    for (int64_t block = first; block < lesser(first + kLanes, candidates.end); ++block) {
      if (scores[block] <= best[count - 1])
        continue;
      int64_t place = count - 1;
      for (; place > 0 && best[place - 1] < scores[block]; --place)
        best[place] = best[place - 1];
      best[place] = scores[block];
    }
  }
  Threshold threshold = {best[count - 1], 0};
  for (int64_t i = 0; i < count; ++i)
    threshold.ties += best[i] == threshold.score ? 1 : 0;
  return threshold;
}

/// Chooses blocks for the rows of a group whose queries have more of them than their budget.
class BlockSelector {
public:
  BlockSelector(const AttentionJob &job, const QueryGroup &group, const AttentionScratch &scratch)
      : job_(job), group_(group), scratch_(scratch), moba_(job.attention->moba),
        budget_(group.sequence->phase == Phase::Decode ? moba_.decode : moba_.prefill),
        blockKeys_(job.attention->layer.summaryBlock),
        sharingRows_(moba_.perHead ? 1 : job.groupHeads) {}

  void run() const {
    if (budget_.topK == 0)
      return;
    const int64_t firstSparse = greater(budget_.denseBelow, budget_.topK * blockKeys_);
    int64_t row = greater(firstSparse - positionOf(0), 0) * job_.groupHeads;
    for (; row < group_.rows; row += kProductRows * sharingRows_) {
      const int64_t count = lesser(kProductRows, (group_.rows - row) / sharingRows_);
      scoreBlocks(row, count);
      for (int64_t i = 0; i < count; ++i)
        listBlocks(row + i * sharingRows_, scratch_.blockScores + i * job_.scoreStride);
    }
  }

private:
  int64_t positionOf(int64_t row) const {
    return group_.sequence->firstPosition + group_.tokens.begin + row / job_.groupHeads;
  }

  /// The blocks that a row may choose from: all but the forced ones.
  Range candidatesOf(int64_t row) const {
    return {moba_.keepFirst, positionOf(row) / blockKeys_ + 1 - moba_.keepRecent};
  }

  /// Scores the candidates of `count` selections, the first of them that of `row`.
  void scoreBlocks(int64_t row, int64_t count) const {
    const CacheLayer &layer = job_.attention->layer;
    TileProduct product = {
        .rows = count, .type = CacheType::F32, .stride = kPageEntries, .depth = {0, job_.keyDim}};
    for (int64_t i = 0; i < count; ++i) {
      // The sum of the sharing heads' scores is the score of the sum of their queries.
      float *selector = scratch_.selectors + i * job_.queryStride;
      const float *queries = group_.queries + (row + i * sharingRows_) * job_.queryStride;
      for (int64_t e = 0; e < job_.keyDim; e += kLanes) {
        F sum = {};
        for (int64_t h = 0; h < sharingRows_; ++h)
          sum += load(queries + h * job_.queryStride + e);
        store(selector + e, sum);
      }
      product.a[i] = selector;
    }

    const int64_t blocks = candidatesOf(row + (count - 1) * sharingRows_).end;
    const auto summaries = [&](int64_t block) {
      return group_.sequence->tables[layer.index].summaryPages[block / kPageEntries] +
             (layer.latent ? 0 : group_.head) * job_.page.summaryHeadBytes;
    };
    for (int64_t first = 0; first < blocks; first += kPageEntries) {
      for (int64_t i = 0; i < count; ++i)
        product.c[i] = scratch_.blockScores + i * job_.scoreStride + first;
      product.b = summaries(first);
      product.ahead = summaries(lesser(first + kPageEntries, blocks - 1));
      product.columns = {0, lesser(kPageEntries, blocks - first)};
      multiplyTile(product);
    }
  }

  void listBlocks(int64_t row, float *scores) const {
    const Range candidates = candidatesOf(row);
    for (int64_t i = 0; i < candidates.end; i += kLanes) // a NaN ranks first
      store(scores + i, load(scores + i) < kInfinity ? load(scores + i) : splat(kInfinity));
    int64_t wanted = budget_.topK - moba_.keepFirst - moba_.keepRecent;
    Threshold threshold = findThreshold(scores, candidates, wanted,
                                        scratch_.blockScores + kProductRows * job_.scoreStride);

    KeyRange *ranges = group_.ranges + row * job_.rangeStride;
    RangeList list(ranges);
    list.add(0, candidates.begin * blockKeys_);
    for (int64_t block = candidates.begin; wanted > 0; ++block)
      if (scores[block] >= threshold.score &&
          (scores[block] > threshold.score || threshold.ties-- > 0)) {
        list.add(block * blockKeys_, (block + 1) * blockKeys_);
        --wanted;
      }
    list.add(candidates.end * blockKeys_, positionOf(row) + 1);
    for (int64_t h = 1; h < sharingRows_; ++h)
      __builtin_memcpy(ranges + h * job_.rangeStride, ranges, job_.rangeStride * sizeof(KeyRange));
  }

  const AttentionJob &job_;
  const QueryGroup &group_;
  const AttentionScratch &scratch_;
  const Moba &moba_;
  const MobaBudget &budget_;
  int64_t blockKeys_;
  int64_t sharingRows_; // rows that share one selection
};

/// A query of MLA is [absorbed part | qr].
void loadLatentQuery(const AttentionJob &job, int64_t token, int64_t head, float *out) {
  const kernel::Attention &attention = *job.attention;
  const int64_t ropeDim = attention.layer.keyDim;
  const int64_t plainDim = job.keyDim - ropeDim;
  const float *query = rowAt(*attention.queries, token, head);
  __builtin_memcpy(out, rowAt(*job.absorbed, token, head), plainDim * sizeof(float));
  __builtin_memcpy(out + plainDim, query + rowLength(*attention.queries) - ropeDim,
                   ropeDim * sizeof(float));
  __builtin_memset(out + job.keyDim, 0, (job.queryStride - job.keyDim) * sizeof(float));
  if (attention.angles != nullptr)
    rotateAdjacent(out + plainDim, ropeDim, rowAt(*attention.angles, token), out + plainDim);
}

} // namespace

void prepareQueries(const AttentionJob &job, const QueryGroup &group,
                    const AttentionScratch &scratch) {
  const kernel::Attention &attention = *job.attention;
  const Tensor *listed = group.kind == AttentionKernel::Dsa ? job.latent->positions
                         : job.source == KeySource::Tied    ? job.tied->positions
                                                            : nullptr;
  int64_t row = 0;
  for (int64_t i = group.tokens.begin; i < group.tokens.end; ++i) {
    const int64_t token = group.sequence->firstToken + i;
    prefetchHeads<Access::Read>(*attention.queries, token + kTokensAhead,
                                group.head * job.groupHeads, job.groupHeads);
    Range keys = {0, group.sequence->firstPosition + i + 1};
    if (job.source == KeySource::Tied)
      keys.end = keysAt(*job.tied, keys.end - 1).count();
    else if (group.kind == AttentionKernel::Swa)
      keys.begin = firstInWindow(keys.end - 1, attention.window, attention.chunked);
    if (group.kind == AttentionKernel::Dsa) // these count through the token's `positions`
      keys.end = lesser(keys.end, rowLength(*listed));
    if (group.kind == AttentionKernel::Sketch) // and these through what is yet to be listed
      keys.end = budgetOf(attention.sketch, group.sequence->phase).keysAt(keys.end - 1);
    for (int64_t h = group.head * job.groupHeads; h < (group.head + 1) * job.groupHeads;
         ++h, ++row) {
      float *query = group.queries + row * job.queryStride;
      if (job.source != KeySource::Latents)
        loadHead(*attention.queries, token, h, &attention.norm, rotationOf(attention), query);
      else
        loadLatentQuery(job, token, h, query);
      if (listed != nullptr && __builtin_isnan(*rowAt(*listed, token)))
        query[0] = kNan;
      RangeList(group.ranges + row * job.rangeStride).add(keys.begin, keys.end);
    }
  }
  if (group.kind == AttentionKernel::Moba)
    BlockSelector(job, group, scratch).run();
  if (group.kind == AttentionKernel::Sketch)
    prepareSketchQueries(job, group);

  // Scores are in base 2, and in the basis of the stored keys.
  for (row = 0; row < group.rows; ++row) {
    float *query = group.queries + row * job.queryStride;
    if (isQuantised(attention.layer.type))
      spreadScored(attention.layer, query);
    F sums = {};
    for (int64_t e = 0; e < job.keyDim; e += kLanes) {
      const F scaled = load(query + e) * (attention.scale * kLog2E);
      store(query + e, scaled);
      sums += scaled;
    }
    query[job.queryStride - 1] = sumOf(sums);
#if ATTN_PAIR_DOTS
    if (multipliesPairs(attention.layer))
      query[job.queryStride - kQueryUnitFromEnd] = pairQuery(query, job.keyDim);
#endif
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
