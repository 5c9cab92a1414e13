#include "runtime/cpu/attention_runner.h"

#include "runtime/backend/latent_form.h"
#include "runtime/backend/rows.h"
#include "runtime/cpu/strided_kernels.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <bit>

namespace attnrt::cpu {
namespace {

/// A selection is the first stage of an attention.
kernel::Attention asAttention(const kernel::MobaSelect &select) {
  return {.layer = select.layer,
          .queries = select.queries,
          .prefillKernel = AttentionKernel::Moba,
          .decodeKernel = AttentionKernel::Moba,
          .moba = select.moba};
}

kernel::Attention asAttention(const kernel::SketchSelect &select) {
  return {.layer = select.layer,
          .queries = select.queries,
          .prefillKernel = AttentionKernel::Sketch,
          .decodeKernel = AttentionKernel::Sketch,
          .sketch = select.sketch};
}

AttentionJob selectionJob(const auto &select, const kernel::Attention &attention) {
  return {.attention = &attention,
          .source = select.layer.latent ? KeySource::Latents : KeySource::Pages,
          .absorbed = select.latentQueries};
}

Tensor absorbedShape(const kernel::LatentAttention &latent) {
  const int64_t heads = latent.queryDown.count;
  const int64_t rank = latent.attention.layer.valueDim;
  return {nullptr, 3, {latent.attention.queries->shape[0], heads, rank}, {heads * rank, rank, 1}};
}

int64_t stretchesOf(const QueryGroup &group, const AttentionJob &job) {
  return group.kind == AttentionKernel::Sketch ? ceilDiv(sketchedKeys(job, group), kScanKeys) : 0;
}

/// The most of any row.
int64_t segmentsOf(const QueryGroup &group, const AttentionJob &job) {
  const int64_t tile = tileKeys(job.attention->layer, group.kind);
  int64_t most = 0;
  // A token's heads have as many tiles, even where they select different blocks.
  for (int64_t row = 0; row < group.rows; row += job.groupHeads) {
    int64_t tiles = 0;
    for (const KeyRange *range = group.ranges + row * job.rangeStride; range->begin != kNoKey;
         ++range)
      tiles += tilesIn(*range, tile);
    most = greater(most, tiles);
  }
  return ceilDiv(most * tile, segmentKeys(group.kind));
}

} // namespace

AttentionWorkspace AttentionRunner::workspaceFor(const AttentionJob &job) const {
  return {job, sizes_, workers_.pool.threads(), memory_.data()};
}

Status AttentionRunner::begin(std::span<const Kernel> program, const Step &step) {
  step_ = step;
  sizes_ = sizesOf(step);
  int64_t bytes = 0;
  int64_t heads = 0;
  int64_t segments = 0;
  const auto include = [&](const AttentionJob &job) {
    const AttentionWorkspace workspace = workspaceFor(job);
    bytes = greater(bytes, workspace.bytes());
    heads = greater(heads, workspace.job().headGroups);
    segments = greater(segments, workspace.shortSegments() * workspace.job().headGroups);
  };
  for (const Kernel &kernel : program) {
    if (const auto *attention = std::get_if<kernel::Attention>(&kernel))
      include({.attention = attention});
    if (const auto *select = std::get_if<kernel::MobaSelect>(&kernel))
      include(selectionJob(*select, asAttention(*select)));
    if (const auto *select = std::get_if<kernel::SketchSelect>(&kernel))
      include(selectionJob(*select, asAttention(*select)));
    if (const auto *tied = std::get_if<kernel::TiedAttention>(&kernel))
      include({.attention = &tied->attention, .source = KeySource::Tied, .tied = tied});
    if (const auto *latent = std::get_if<kernel::LatentAttention>(&kernel)) {
      include({.attention = &latent->attention, .source = KeySource::Latents, .latent = latent});
      const Tensor absorbed = absorbedShape(*latent);
      ATTN_TRY(absorbed_.reserve(absorbed.shape[0] * absorbed.strides[0] * int64_t{sizeof(float)}));
    }
  }
  // Doubling keeps a growing sequence from allocating at every segment.
  const auto doubled = [](int64_t size) { return std::bit_ceil(static_cast<uint64_t>(size)); };
  stretches_.reserve(step.tokens.size());
  groups_.reserve(step.tokens.size() * heads);
  splits_.reserve(sizes_.shortTokens * heads);
  segments_.reserve(doubled(segments));
  return memory_.reserve(static_cast<int64_t>(doubled(bytes)));
}

void AttentionRunner::run(const kernel::CacheAppend &append) {
  // No two tasks share a page or a summary.
  const int64_t length = greater(kPageEntries, append.layer.summaryBlock);
  stretches_.clear();
  for (const StepSequence &sequence : step_.sequences)
    for (int64_t i = 0; i < sequence.tokenCount; i = stretches_.back().tokens.end) {
      const int64_t room = length - (sequence.firstPosition + i) % length;
      stretches_.push_back({&sequence, {i, lesser(i + room, sequence.tokenCount)}});
    }
  const int64_t heads = append.layer.heads;
  const auto count = std::ssize(stretches_);
  workers_.pool.run(count * heads, [&](int64_t task, int) {
    const Stretch &stretch = stretches_[task / heads];
    workers_.kernels.appendTokens(append, *stretch.sequence, task % heads, stretch.tokens);
  });
}

void AttentionRunner::run(const kernel::CacheRead &read) {
  const int64_t length = read.out->shape[1];
  const int64_t pages = ceilDiv(length, kPageEntries);
  workers_.pool.run(read.layer.heads * pages, [&](int64_t task, int) {
    workers_.kernels.readTokens(read, step_.sequences.front(), task / pages,
                                Workers::part(task % pages, kPageEntries, length));
  });
}

void AttentionRunner::listGroups(const AttentionWorkspace &workspace, bool splitsShort) {
  const AttentionJob &job = workspace.job();
  groups_.clear();
  splits_.clear();
  for (const StepSequence &sequence : step_.sequences) {
    const bool isShort = splitsShort && sequence.firstPosition >= kSegmentKeys &&
                         sequence.tokenCount <= lesser(kShortChunk, workspace.groupTokens());
    const auto add = [&](AttentionKernel kind, int64_t head, Range tokens) {
      const QueryGroup group = {.sequence = &sequence,
                                .kind = kind,
                                .head = head,
                                .tokens = tokens,
                                .rows = (tokens.end - tokens.begin) * job.groupHeads};
      if (isShort && (kind != AttentionKernel::Sketch || workspace.splitsSketches()))
        splits_.push_back({.group = group});
      else
        groups_.push_back(group);
    };
    AttentionKernel kind = kernelFor(*job.attention, sequence.phase);
    int64_t grouped = sequence.tokenCount;
    if (kind == AttentionKernel::Sketch) {
      kind = AttentionKernel::Dense;
      const int64_t firstSparse = budgetOf(job.attention->sketch, sequence.phase).firstSparse;
      grouped = std::clamp<int64_t>(firstSparse - sequence.firstPosition, 0, grouped);
    }
    // In the order of tokens, so that a thread keeps those that it had in the launches before.
    for (int64_t i = 0; i * workspace.groupTokens() < grouped; ++i)
      for (int64_t head = 0; head < job.headGroups; ++head)
        add(kind, head, Workers::part(i, workspace.groupTokens(), grouped));
    // These by head, whose sketches then stay in a thread's cache.
    for (int64_t head = 0; head < job.headGroups; ++head)
      for (int64_t i = grouped; i < sequence.tokenCount; ++i)
        add(AttentionKernel::Sketch, head, {i, i + 1});
  }
}

void AttentionRunner::prepare(const AttentionJob &job, const QueryGroup &group,
                              const AttentionScratch &scratch) const {
  workers_.kernels.prepareQueries(job, group, scratch);
  if (group.kind != AttentionKernel::Sketch)
    return;
  workers_.kernels.scanSketches(job, group, {0, stretchesOf(group, job)});
  workers_.kernels.listSketchedKeys(job, group);
}

void AttentionRunner::run(const kernel::MobaSelect &select) {
  markKeys(selectionJob(select, asAttention(select)), *select.out);
}

void AttentionRunner::run(const kernel::SketchSelect &select) {
  markKeys(selectionJob(select, asAttention(select)), *select.out);
}

void AttentionRunner::markKeys(const AttentionJob &wanted, const Tensor &mask) {
  const AttentionWorkspace workspace = workspaceFor(wanted);
  const AttentionJob &job = workspace.job();
  listGroups(workspace, false);
  workers_.pool.run(std::ssize(groups_), [&](int64_t task, int thread) {
    const auto area = workspace.threadArea(thread);
    const QueryGroup group = area.adopt(groups_[task]);
    prepare(job, group, area.scratch);
    for (int64_t row = 0; row < group.rows; ++row) {
      float *out = rowAt(mask, group.head * job.groupHeads + row % job.groupHeads,
                         group.sequence->firstToken + group.tokens.begin + row / job.groupHeads);
      std::fill_n(out, rowLength(mask), 0);
      for (const KeyRange *keys = group.ranges + row * job.rangeStride; keys->begin != kNoKey;
           ++keys)
        for (int32_t key = keys->begin; key < keys->end; ++key)
          out[group.kind == AttentionKernel::Sketch ? group.sketch.listed[key] : key] = 1;
    }
  });
}

bool AttentionRunner::fillsWholeBlocks(const kernel::Attention &attention) {
  const Tensor &out = *attention.out;
  return out.shape[1] / attention.layer.heads * out.shape[2] % format::kBlockColumns == 0;
}

void AttentionRunner::run(const kernel::Attention &attention, const Operand *sink) {
  attend({.attention = &attention, .sink = sink});
}

/// Always in the absorbed form. Expanding is cheaper for long chunks, but rounds differently, so a
/// token's logits would depend on the chunk that it is in.
void AttentionRunner::run(const kernel::LatentAttention &latent) {
  const kernel::Attention &attention = latent.attention;
  Tensor absorbed = absorbedShape(latent);
  absorbed.data = reinterpret_cast<float *>(absorbed_.data());
  cpu::run(kernel::HeadLinear{attention.queries, latent.queryDown, &absorbed}, step_, workers_);
  attend({.attention = &attention,
          .source = KeySource::Latents,
          .latent = &latent,
          .absorbed = &absorbed});
  cpu::run(kernel::HeadLinear{&absorbed, latent.valueUp, attention.out}, step_, workers_);
}

void AttentionRunner::run(const kernel::TiedAttention &tied) {
  attend({.attention = &tied.attention, .source = KeySource::Tied, .tied = &tied});
}

void AttentionRunner::run(const kernel::Pool &pool) {
  workers_.forRows(rowCount(*pool.out), pool.layer.heads * pool.layer.keyDim, [&](Range rows) {
    for (const StepSequence &sequence : step_.sequences)
      for (int64_t i = greater(rows.begin - sequence.firstToken, 0);
           i < lesser(rows.end - sequence.firstToken, sequence.tokenCount); ++i)
        workers_.kernels.poolTokens(pool, sequence, i);
  });
}

void AttentionRunner::attend(const AttentionJob &wanted) {
  const AttentionWorkspace workspace = workspaceFor(wanted);
  const AttentionJob &job = workspace.job();
  const VectorKernels &kernels = workers_.kernels;
  listGroups(workspace, true);
  workers_.pool.run(std::ssize(groups_), [&](int64_t task, int thread) {
    const auto area = workspace.threadArea(thread);
    const QueryGroup group = area.adopt(groups_[task]);
    prepare(job, group, area.scratch);
    kernels.attend(job, group, {0, kNoKey / kSegmentKeys}, area.scratch, area.totals);
    kernels.finishQueries(job, group, area.totals, 1);
  });
  runSplitGroups(workspace);
}

void AttentionRunner::shareScans(const AttentionJob &job) {
  segments_.clear();
  for (const SplitGroup &split : splits_)
    for (int64_t index = 0; index < stretchesOf(split.group, job); ++index)
      segments_.push_back({&split, index});
  workers_.pool.run(std::ssize(segments_), [&](int64_t task, int) {
    const auto [split, index] = segments_[task];
    workers_.kernels.scanSketches(job, split->group, {index, index + 1});
  });
  workers_.pool.run(std::ssize(splits_), [&](int64_t task, int) {
    if (splits_[task].group.kind == AttentionKernel::Sketch)
      workers_.kernels.listSketchedKeys(job, splits_[task].group);
  });
}

void AttentionRunner::runSplitGroups(const AttentionWorkspace &workspace) {
  const AttentionJob &job = workspace.job();
  const VectorKernels &kernels = workers_.kernels;
  const auto area = workspace.splitArea();
  int64_t rows = 0;
  int64_t sketches = 0;
  for (SplitGroup &split : splits_) {
    if (split.group.kind == AttentionKernel::Sketch)
      split.group.sketch = workspace.splitSketchArea(sketches++);
    split.group.queries = area.queries + rows * job.queryStride;
    split.group.ranges = area.ranges + rows * job.rangeStride;
    rows += split.group.rows;
  }
  workers_.pool.run(std::ssize(splits_), [&](int64_t task, int thread) {
    kernels.prepareQueries(job, splits_[task].group, workspace.threadArea(thread).scratch);
  });
  if (sketches > 0)
    shareScans(job);

  float *states = area.states;
  segments_.clear();
  for (SplitGroup &split : splits_) {
    split.states = states;
    split.segments = segmentsOf(split.group, job);
    states += split.segments * split.group.rows * job.stateStride;
    for (int64_t index = 0; index < split.segments; ++index)
      segments_.push_back({&split, index});
  }
  workers_.pool.run(std::ssize(segments_), [&](int64_t task, int thread) {
    const auto [split, index] = segments_[task];
    kernels.attend(job, split->group, {index, index + 1}, workspace.threadArea(thread).scratch,
                   split->states + index * split->group.rows * job.stateStride);
  });

  workers_.pool.run(std::ssize(splits_), [&](int64_t task, int) {
    kernels.finishQueries(job, splits_[task].group, splits_[task].states, splits_[task].segments);
  });
}

} // namespace attnrt::cpu
