#include "runtime/cuda/attention/attend.h"

#include "runtime/backend/latent_form.h"
#include "runtime/cuda/attention/attention.h"
#include "runtime/cuda/attention/selection.h"

#include <numbers>

namespace attnrt::cuda::attention {
namespace {

AttentionPass passOf(const kernel::Attention &attention) {
  return {.attention = attention,
          .layer = viewOf(attention.layer),
          .heads = static_cast<int>(attention.queries->shape[1])};
}

MobaLayer mobaOf(const AttentionPass &pass) {
  return {pass.attention.layer, pass.attention.moba, pass.heads};
}

SketchLayer sketchOf(const AttentionPass &pass) {
  return {pass.attention.layer, pass.attention.sketch, pass.heads};
}

/// About the most keys that a tile of the task's queries has.
int mostKeys(const FlashTask &task) {
  const BlockLists &choice = task.choice;
  const bool hasOneList =
      choice.length > 0 && choice.selectors == task.layer.heads && task.batch.hasSingleTokens();
  const int64_t seen = hasOneList ? greater(choice.sparseFrom, choice.length << choice.shift)
                                  : int64_t{task.window} + task.batch.tokenCount;
  return static_cast<int>(lesser(seen, task.batch.longest >> task.layer.strideShift));
}

} // namespace

int64_t AttentionPass::tokenBytes(int64_t longest) const {
  const RowLayout &row = layer.row;
  const int64_t headBytes = row.scoredWidth() * 4 + (isQuantised(row.type) ? partialBytes(row) : 0);
  if (unpaged.rows != nullptr)
    return heads * headBytes;
  return heads * headBytes + (attention.layer.summaryBlock > 0
                                  ? mobaOf(*this).tokenBytes(longest)
                                  : sketchOf(*this).tokenBytes(longest));
}

int64_t AttentionPass::splitBytes(const StepLimits &limits, const Hardware &hardware) const {
  const int64_t splits = lesser(ceilDiv(limits.context, kTileKeys), kMaxSplits);
  return lesser(limits.tokens * heads * splits * partialBytes(layer.row), splitsBudget(hardware));
}

void AttentionPass::run(const Rows &rows, const Batch &strip, const StepView &step,
                        Queue &queue) const {
  FlashTask task = prepare(rows, strip, step, queue);
  if (task.plan.splits == 1 && !isQuantised(layer.row.type))
    return enqueue(task, queue);
  runAndMerge({&task, 1}, queue);
}

FlashTask AttentionPass::prepare(const Rows &rows, const Batch &strip, const StepView &step,
                                 Queue &queue) const {
  const QuerySource queries = {rows.queryLeads, rows.queryKeys, heads};
  const AttentionKernel kind = kernelFor(attention, strip.phase);
  FlashTask task = {.batch = strip,
                    .layer = layer,
                    .unpaged = unpaged,
                    .chunked = attention.chunked,
                    .softCap = attention.softCap * std::numbers::log2e_v<float>,
                    .sinks = attention.sinks,
                    .out = rows.out};
  // Latents are expanded only where nothing is left out but by a window.
  const bool isIndexed = kind == AttentionKernel::Dsa && unpaged.rows == nullptr;
  if (kind == AttentionKernel::Swa)
    task.window = static_cast<int>(attention.window);
  else if (kind == AttentionKernel::Moba && unpaged.rows == nullptr)
    task.choice = mobaOf(*this).select(queries, strip, step, queue);
  else if (kind == AttentionKernel::Sketch && unpaged.rows == nullptr)
    task.choice = sketchOf(*this).select(queries, strip, step, queue);
  else if (isIndexed)
    task.choice = listedPositions(positions, strip);
  const bool gathers = kind != AttentionKernel::Moba && task.choice.length > 0;

  task.plan = planFlash({layer, heads, mostKeys(task), gathers}, strip, queue.hardware);
  if (!gathers)
    task.united = unite(task.choice, task.plan.tiling, strip, queue);

  task.queries = {.source = queries,
                  .row = layer.row,
                  .tokens = strip.tokenCount,
                  .factor = attention.scale * std::numbers::log2e_v<float>,
                  .operand = task.plan.memory.operand,
                  .listed = isIndexed ? task.choice.lists : HeadRows()};
  if (!canPrepareQueries(task.plan, layer.row)) {
    task.queries = withOutput(task.queries, queue);
    enqueue(task.queries, queue);
  }
  return task;
}

void runAndMerge(std::span<FlashTask> tasks, Queue &queue) {
  const FlashTask &any = tasks.front();
  MergeTask merge = {.row = any.layer.row,
                     .tokens = any.batch.tokenCount,
                     .heads = any.plan.tiling.heads,
                     .out = any.out};
  for (FlashTask &task : tasks) {
    task.plan.splits = static_cast<int>(lesser(task.plan.splits, kMaxSplits / std::ssize(tasks)));
    merge.partials.splits += task.plan.splits;
  }
  const int64_t partials = int64_t{merge.tokens} * merge.heads * merge.partials.splits;
  merge.partials.values = queue.scratch<float>(partials * merge.row.valueWidth());
  merge.partials.softmax = queue.scratch<float>(partials * 2);
  Partials next = merge.partials;
  for (FlashTask &task : tasks) {
    task.partials = next;
    next.first += task.plan.splits;
    enqueue(task, queue);
  }
  enqueue(merge, queue);
}

int64_t scratchBytes(const kernel::Attention &attention, const StepLimits &limits,
                     const Hardware &hardware) {
  const AttentionPass pass = passOf(attention);
  return stripBytes(limits.tokens, pass.tokenBytes(limits.context), hardware) +
         pass.splitBytes(limits, hardware);
}

void run(const kernel::Attention &attention, const StepView &step, Queue &queue) {
  const AttentionPass pass = passOf(attention);
  const HeadSource queries =
      sourceOf(rowsOf(attention.queries), attention.norm, rotationOf(attention));
  forEachBatch(step, [&](const Batch &batch) {
    forEachStrip(step, batch, pass.tokenBytes(batch.longest), queue, [&](const Batch &strip) {
      pass.run({.queryKeys = queries.from(strip.firstToken),
                .out = rowsOf(attention.out).from(strip.firstToken)},
               strip, step, queue);
    });
  });
}

} // namespace attnrt::cuda::attention
