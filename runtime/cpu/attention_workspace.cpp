#include "runtime/cpu/attention_workspace.h"

#include "runtime/backend/attention_options.h"

namespace attnrt::cpu {
namespace {

/// Rows of a group: enough to share each tile widely, few enough to stay in the L2 cache. A MoBA
/// tile is wanted by only some of them.
constexpr int64_t kDenseGroupRows = 192;
constexpr int64_t kMobaGroupRows = 768;
constexpr int64_t kGroupsPerThread = 4;
/// Fewer would not repay gathering a tile of latents once more.
constexpr int64_t kLeastLatentHeads = 8;

bool uses(const AttentionJob &job, AttentionKernel kind) {
  return job.attention->prefillKernel == kind || job.attention->decodeKernel == kind;
}

} // namespace

/// Hands out consecutive arrays, each on its own cache lines. Without memory it only measures them.
class AttentionWorkspace::Carver {
public:
  explicit Carver(std::byte *base) : base_(base) {}

  template <class T>
  T *take(int64_t count) {
    std::byte *start = base_ != nullptr ? base_ + used_ : nullptr;
    used_ += roundUp(count * int64_t{sizeof(T)}, 64);
    return reinterpret_cast<T *>(start);
  }

  int64_t used() const { return used_; }

private:
  std::byte *base_;
  int64_t used_ = 0;
};

StepSizes sizesOf(const Step &step) {
  StepSizes sizes;
  for (const StepSequence &sequence : step.sequences) {
    const int64_t length = sequence.firstPosition + sequence.tokenCount;
    sizes.longestChunk = greater(sizes.longestChunk, sequence.tokenCount);
    sizes.longestSequence = greater(sizes.longestSequence, length);
    if (sequence.tokenCount <= kShortChunk) {
      sizes.shortTokens += sequence.tokenCount;
      sizes.shortSegments += sequence.tokenCount * ceilDiv(length, kSegmentKeys);
    }
  }
  return sizes;
}

AttentionWorkspace::AttentionWorkspace(const AttentionJob &job, const StepSizes &sizes,
                                       int64_t threads, std::byte *memory)
    : job_(job), sizes_(sizes), threads_(threads), memory_(memory) {
  const kernel::Attention &attention = *job.attention;
  const CacheLayer &layer = attention.layer;
  const int64_t blocks =
      uses(job, AttentionKernel::Moba) ? ceilDiv(sizes.longestSequence, layer.summaryBlock) : 0;
  const int64_t topK = greater(attention.moba.prefill.topK, attention.moba.decode.topK);
  job_.page = pageLayout(layer);
  job_.keyDim = layer.scoredDim();
  job_.valueDim = layer.tied ? layer.keyDim : layer.valueDim;
  job_.valueStride = roundUp(job_.valueDim, kRowPadding);
  job_.queryStride = roundUp(job_.keyDim, kRowPadding) + kRowPadding;
  job_.rangeStride = lesser(topK, blocks) + 2;
  job_.scoreStride = roundUp(blocks, kPageEntries) + kRowPadding;
  job_.keyScoreStride = uses(job, AttentionKernel::Sketch)
                            ? roundUp(sizes.longestSequence, kPageEntries) + kRowPadding
                            : 0;
  job_.stateStride = job_.valueStride + int64_t{sizeof(SoftmaxTail) / sizeof(float)};
  job_.headGroups = chooseHeadGroups();
  job_.groupHeads = attention.queries->shape[1] / job_.headGroups;
  groupTokens_ = chooseGroupTokens();

  Carver carver(nullptr);
  threadArea(carver);
  threadBytes_ = carver.used();
  sketchArea(carver);
  sketchBytes_ = carver.used() - threadBytes_;
  splitStart_ = threads_ * threadBytes_ +
                (splitsSketches() ? sizes.shortTokens * job_.headGroups * sketchBytes_ : 0);
}

int64_t AttentionWorkspace::shortSegments() const {
  if (uses(job_, AttentionKernel::Sketch) && splitsSketches())
    return sizes_.shortSegments * (kSegmentKeys / segmentKeys(AttentionKernel::Sketch));
  if (job_.source != KeySource::Tied)
    return sizes_.shortSegments;
  const TiedKeys most = keysAt(*job_.tied, sizes_.longestSequence - 1);
  return sizes_.shortTokens * ceilDiv(most.count(), kSegmentKeys);
}

int64_t AttentionWorkspace::chooseHeadGroups() const {
  const kernel::Attention &attention = *job_.attention;
  const int64_t heads = attention.queries->shape[1];
  if (job_.source == KeySource::Pages)
    return attention.layer.heads;
  if (sizes_.longestChunk > 1 || uses(job_, AttentionKernel::Sketch) ||
      (uses(job_, AttentionKernel::Moba) && !attention.moba.perHead))
    return 1;
  // All heads share the latents, so they part only to occupy threads that the keys leave idle.
  int64_t tasks = shortSegments();
  if (uses(job_, AttentionKernel::Dsa))
    tasks =
        lesser(tasks, sizes_.shortTokens * ceilDiv(job_.latent->positions->shape[1], kSegmentKeys));
  int64_t groups = 1;
  while (tasks * groups < threads_ && heads % (2 * groups) == 0 &&
         heads / (2 * groups) >= kLeastLatentHeads)
    groups *= 2;
  return groups;
}

int64_t AttentionWorkspace::chooseGroupTokens() const {
  if (uses(job_, AttentionKernel::Dsa) ||
      job_.source == KeySource::Tied) // each token has its own tiles
    return 1;
  const int64_t rows = uses(job_, AttentionKernel::Moba) ? kMobaGroupRows : kDenseGroupRows;
  if (sizes_.longestChunk <= kShortChunk)
    return lesser(ceilDiv(rows, job_.groupHeads), sizes_.longestChunk);
  const int64_t sharedOut =
      ceilDiv(sizes_.longestChunk, ceilDiv(kGroupsPerThread * threads_, job_.headGroups));
  return lesser(ceilDiv(rows, job_.groupHeads), roundUp(sharedOut, kProductRows));
}

AttentionWorkspace::ThreadArea AttentionWorkspace::threadArea(Carver &carver) const {
  const int64_t rows = groupTokens_ * job_.groupHeads;
  const int64_t stagedTokens = job_.source == KeySource::Pages ? 0 : kStagedTokens;
  return {.scratch = {.states = carver.take<float>(rows * job_.stateStride),
                      .cursors = carver.take<RowCursor>(rows),
                      .nextKeys = carver.take<int32_t>(rows),
                      .active = carver.take<int32_t>(rows),
                      .widened = carver.take<float>((tileKeyRows(job_) + tileValueStride(job_)) *
                                                    kPageEntries),
                      .keyPairs = carver.take<float>(ceilDiv(job_.keyDim, 2) * kPageEntries),
                      .valuePairs = carver.take<float>(kPageEntries / 2 * tileValueStride(job_)),
                      .staged = carver.take<float>(stagedTokens * job_.page.keyStride),
                      .selectors = carver.take<float>(kProductRows * job_.queryStride),
                      .blockScores = carver.take<float>((kProductRows + 1) * job_.scoreStride),
                      .gathered = carver.take<std::byte>(
                          job_.page.keyRowBytes > 0 ? job_.page.headBytes + kGatherOvershoot : 0)},
          .queries = carver.take<float>(rows * job_.queryStride),
          .ranges = carver.take<KeyRange>(rows * job_.rangeStride),
          .totals = carver.take<float>(rows * job_.stateStride),
          .sketch = sketchArea(carver)};
}

SketchArea AttentionWorkspace::sketchArea(Carver &carver) const {
  if (job_.keyScoreStride == 0)
    return {};
  const int64_t heads = job_.groupHeads;
  return {.queries = carver.take<float>(heads * job_.page.sketch.width),
          .integers = carver.take<int8_t>(heads * job_.page.sketch.width),
          .units = carver.take<Affine>(heads),
          .tops = carver.take<float>(heads),
          .ranks = carver.take<float>(job_.keyScoreStride),
          .listed = carver.take<int32_t>(job_.keyScoreStride)};
}

bool AttentionWorkspace::splitsSketches() const {
  return sizes_.shortTokens * job_.headGroups < kGroupsPerThread * threads_;
}

SketchArea AttentionWorkspace::splitSketchArea(int64_t index) const {
  Carver carver(memory_ + threads_ * threadBytes_ + index * sketchBytes_);
  return sketchArea(carver);
}

AttentionWorkspace::SplitArea AttentionWorkspace::splitArea(Carver &carver) const {
  const int64_t heads = job_.headGroups * job_.groupHeads;
  return {.queries = carver.take<float>(sizes_.shortTokens * heads * job_.queryStride),
          .ranges = carver.take<KeyRange>(sizes_.shortTokens * heads * job_.rangeStride),
          .states = carver.take<float>(shortSegments() * heads * job_.stateStride)};
}

AttentionWorkspace::ThreadArea AttentionWorkspace::threadArea(int thread) const {
  Carver carver(memory_ + thread * threadBytes_);
  return threadArea(carver);
}

AttentionWorkspace::SplitArea AttentionWorkspace::splitArea() const {
  Carver carver(memory_ + splitStart_);
  return splitArea(carver);
}

int64_t AttentionWorkspace::bytes() const {
  Carver carver(nullptr);
  splitArea(carver);
  return splitStart_ + carver.used();
}

} // namespace attnrt::cpu
