#include "runtime/cuda/attention/selection.h"

#include "runtime/cuda/attention/attention.h"

#include <bit>

namespace attnrt::cuda::attention {
namespace {

int scoreStride(int64_t longest, int shift) {
  return static_cast<int>(roundUp(((longest - 1) >> shift) + 1, 4));
}

/// A row adds its own blocks to a union or, while it is dense, at most those before `sparseFrom`.
int rowCapacity(const BlockLists &choice) { return ((choice.sparseFrom - 1) >> choice.shift) + 1; }

MobaLayer mobaOf(const kernel::MobaSelect &select) {
  return {select.layer, select.moba, static_cast<int>(select.queries->shape[1])};
}

SketchLayer sketchOf(const kernel::SketchSelect &select) {
  return {select.layer, select.sketch, static_cast<int>(select.queries->shape[1])};
}

template <class Select, class Layer>
void writeMask(const Select &select, const Layer &layer, const StepView &step, Queue &queue) {
  const QuerySource queries = {rowsOf(select.latentQueries), {rowsOf(select.queries)}, layer.heads};
  const Batch batch = batchOf(step, 0, 1);
  forEachStrip(step, batch, layer.tokenBytes(batch.longest), queue, [&](const Batch &strip) {
    const BlockLists choice = layer.select(queries.from(strip.firstToken), strip, step, queue);
    enqueue(BlockMaskTask{.positions = step.device.positions + strip.firstToken,
                          .tokens = strip.tokenCount,
                          .heads = layer.heads,
                          .keys = static_cast<int>(select.out->shape[2]),
                          .choice = choice,
                          .out = rowsOfHeadMajor(select.out).from(strip.firstToken)},
            queue);
  });
}

int64_t tokenBytes(const kernel::DsaSelect &select, int64_t longest) {
  return (select.queries->shape[1] * padded(select.layer.keyDim) +
          scoreStride(longest, viewOf(select.layer).strideShift)) *
         4;
}

/// Fills in the task's scores.
void scoreKeys(const kernel::DsaSelect &select, const Batch &batch, TopKTask &task, Queue &queue) {
  const LayerView layer = viewOf(select.layer);
  const auto heads = static_cast<int>(select.queries->shape[1]);
  const IndexerPlan plan = planIndexer(layer.row, heads, batch, queue.hardware);
  const QuerySource source = {.key = {.rows = rowsOf(select.queries)}, .heads = heads};
  const QueriesTask queries = withOutput({.source = source.from(batch.firstToken),
                                          .row = layer.row,
                                          .tokens = batch.tokenCount,
                                          .operand = plan.memory.operand},
                                         queue);
  enqueue(queries, queue);
  task.stride = scoreStride(batch.longest, layer.strideShift);
  auto *scores = queue.scratch<float>(int64_t{batch.tokenCount} * task.stride);
  enqueue(IndexerTask{.batch = batch,
                      .layer = layer,
                      .plan = plan,
                      .queries = queries.out,
                      .weights = rowsOf(select.weights).from(batch.firstToken),
                      .topK = task.out.length,
                      .scores = scores,
                      .stride = task.stride},
          queue);
  task.scores = scores;
}

} // namespace

BlockLists MobaLayer::lists(Phase phase, int64_t longest) const {
  const MobaBudget &budget = phase == Phase::Decode ? moba.decode : moba.prefill;
  const int64_t sparseFrom = greater(budget.denseBelow, budget.topK * layer.summaryBlock);
  if (budget.topK == 0 || longest <= sparseFrom)
    return {};
  return {.length = static_cast<int>(budget.topK),
          .selectors = moba.perHead ? heads : static_cast<int>(layer.heads),
          .shift = std::countr_zero(static_cast<uint64_t>(layer.summaryBlock)),
          .sparseFrom = static_cast<int>(sparseFrom)};
}

int64_t MobaLayer::tokenBytes(int64_t longest) const {
  const auto bytesIn = [&](Phase phase) -> int64_t {
    const BlockLists choice = lists(phase, longest);
    if (choice.length == 0)
      return 0;
    const int64_t selectorWords =
        viewOf(layer).row.scoredWidth() + scoreStride(longest, choice.shift) + choice.length;
    const int64_t unitedWords = 1 + int64_t{rowCapacity(choice)} * (1 + UnitedLists::kMaskWords);
    return (choice.selectors * selectorWords + heads * unitedWords) * 4;
  };
  return greater(bytesIn(Phase::Prefill), bytesIn(Phase::Decode));
}

BlockLists MobaLayer::select(const QuerySource &queries, const Batch &batch, const StepView &step,
                             Queue &queue) const {
  BlockLists choice = lists(batch.phase, batch.longest);
  if (choice.length == 0)
    return choice;
  const LayerView view = viewOf(layer);
  const int64_t rows = int64_t{batch.tokenCount} * choice.selectors;
  const int stride = scoreStride(batch.longest, choice.shift);
  choice.lists = scratchRows(batch.tokenCount, choice.selectors, choice.length, queue);
  auto *selectors = queue.scratch<float>(rows * view.row.scoredWidth());
  auto *scores = queue.scratch<float>(rows * stride);
  enqueue(SelectorsTask{queries, view.row, batch.tokenCount, choice.selectors, selectors}, queue);
  enqueue(BlockScoresTask{batch, view, choice, selectors, scores, stride}, queue);
  enqueue(TopKTask{.positions = step.device.positions + batch.firstToken,
                   .tokens = batch.tokenCount,
                   .scores = scores,
                   .stride = stride,
                   .keepFirst = static_cast<int>(moba.keepFirst),
                   .keepRecent = static_cast<int>(moba.keepRecent),
                   .out = choice},
          queue);
  return choice;
}

BlockLists SketchLayer::lists(Phase phase, int64_t longest) const {
  const SketchBudget budget = budgetOf(sketch, phase);
  if (longest <= budget.firstSparse)
    return {};
  return {.length = static_cast<int>(budget.keysAt(longest - 1)),
          .selectors = static_cast<int>(layer.heads),
          .sparseFrom = static_cast<int>(budget.firstSparse),
          .growth = budget};
}

int64_t SketchLayer::tokenBytes(int64_t longest) const {
  const int64_t length =
      greater(lists(Phase::Prefill, longest).length, lists(Phase::Decode, longest).length);
  if (length == 0)
    return 0;
  const int64_t stride = roundUp(longest, kPageRows);
  const int64_t queryBytes = int64_t{5} * viewOf(layer).sketch.width;
  return heads * (queryBytes + 3 * int64_t{sizeof(float)}) + layer.heads * (stride + length) * 4;
}

BlockLists SketchLayer::select(const QuerySource &queries, const Batch &batch, const StepView &step,
                               Queue &queue) const {
  BlockLists choice = lists(batch.phase, batch.longest);
  if (choice.length == 0)
    return choice;
  choice.lists = scratchRows(batch.tokenCount, choice.selectors, choice.length, queue);
  const LayerView view = viewOf(layer);
  const int64_t rows = int64_t{batch.tokenCount} * heads;
  const int64_t stride = roundUp(batch.longest, kPageRows);
  const SketchRanksTask task = {.batch = batch,
                                .layer = view,
                                .source = queries,
                                .budget = choice.growth,
                                .stride = static_cast<int>(stride),
                                .queries = queue.scratch<float>(rows * view.sketch.width),
                                .integers = queue.scratch<int8_t>(rows * view.sketch.width),
                                .units = queue.scratch<float>(rows * 2),
                                .tops = queue.scratch<float>(rows),
                                .ranks =
                                    queue.scratch<float>(batch.tokenCount * layer.heads * stride)};
  enqueue(task, queue);
  enqueue(TopKTask{.positions = step.device.positions + batch.firstToken,
                   .tokens = batch.tokenCount,
                   .scores = task.ranks,
                   .stride = task.stride,
                   .out = choice},
          queue);
  return choice;
}

UnitedLists unite(const BlockLists &choice, const Tiling &tiling, const Batch &batch,
                  Queue &queue) {
  const bool headsDiffer = choice.selectors == tiling.heads && tiling.tileHeads > 1;
  if (choice.length == 0 || (tiling.tileTokens == 1 && !headsDiffer))
    return {};
  const int64_t rows = int64_t{batch.tokenCount} * tiling.heads;
  const int64_t entries = rows * rowCapacity(choice);
  const UnitedLists united = {.counts = queue.scratch<int>(rows),
                              .blocks = queue.scratch<float>(entries),
                              .wanted = queue.scratch<uint32_t>(entries * UnitedLists::kMaskWords),
                              .rowCapacity = rowCapacity(choice)};
  enqueue(UniteTask{batch, tiling, choice, united}, queue);
  return united;
}

int64_t scratchBytes(const kernel::MobaSelect &select, const StepLimits &limits,
                     const Hardware &hardware) {
  return stripBytes(limits.tokens, mobaOf(select).tokenBytes(limits.context), hardware);
}

void run(const kernel::MobaSelect &select, const StepView &step, Queue &queue) {
  writeMask(select, mobaOf(select), step, queue);
}

int64_t scratchBytes(const kernel::SketchSelect &select, const StepLimits &limits,
                     const Hardware &hardware) {
  return stripBytes(limits.tokens, sketchOf(select).tokenBytes(limits.context), hardware);
}

void run(const kernel::SketchSelect &select, const StepView &step, Queue &queue) {
  writeMask(select, sketchOf(select), step, queue);
}

int64_t scratchBytes(const kernel::DsaSelect &select, const StepLimits &limits,
                     const Hardware &hardware) {
  return stripBytes(limits.tokens, tokenBytes(select, limits.context), hardware);
}

void run(const kernel::DsaSelect &select, const StepView &step, Queue &queue) {
  const auto selectStrip = [&](const Batch &strip) {
    TopKTask task = {.positions = step.device.positions + strip.firstToken,
                     .tokens = strip.tokenCount,
                     .marksOverflow = true,
                     .strideShift = viewOf(select.layer).strideShift,
                     .out = listedPositions(select.out, strip)};
    if (strip.longest >> task.strideShift > task.out.length)
      scoreKeys(select, strip, task, queue);
    enqueue(task, queue);
  };
  forEachBatch(step, [&](const Batch &batch) {
    forEachStrip(step, batch, tokenBytes(select, batch.longest), queue, selectStrip);
  });
}

} // namespace attnrt::cuda::attention
