// TiedAttention: a pass of the attention loop over the window, another over the pooled entries, and
// one merge of both.

#include "runtime/cuda/attention/attend.h"
#include "runtime/cuda/attention/attention.h"

namespace attnrt::cuda::attention {
namespace {

class TiedPasses {
public:
  explicit TiedPasses(const kernel::TiedAttention &tied)
      : tied_(tied), heads_(static_cast<int>(tied.attention.queries->shape[1])) {
    const AttentionKernel kind =
        tied.positions != nullptr ? AttentionKernel::Dsa : AttentionKernel::Dense;
    overPools_ = {.layer = tied.pooled,
                  .scale = tied.attention.scale,
                  .prefillKernel = kind,
                  .decodeKernel = kind};
  }

  int64_t scratchBytes(const StepLimits &limits, const Hardware &hardware) const {
    return stripBytes(limits.tokens, tokenBytes(), hardware) +
           passes() * recent().splitBytes(limits, hardware);
  }

  void run(const Batch &batch, const StepView &step, Queue &queue) const {
    const kernel::Attention &attention = tied_.attention;
    const HeadSource queries =
        sourceOf(rowsOf(attention.queries), attention.norm, rotationOf(attention));
    forEachStrip(step, batch, tokenBytes(), queue, [&](const Batch &strip) {
      const AttentionPass::Rows rows = {.queryKeys = queries.from(strip.firstToken),
                                        .out = rowsOf(attention.out).from(strip.firstToken)};
      if (passes() == 1)
        return recent().run(rows, strip, step, queue);
      FlashTask tasks[] = {recent().prepare(rows, strip, step, queue),
                           pooled().prepare(rows, strip, step, queue)};
      runAndMerge(tasks, queue);
    });
  }

private:
  int passes() const { return tied_.pooled.heads > 0 ? 2 : 1; }

  AttentionPass recent() const {
    return {
        .attention = tied_.attention, .layer = tiedViewOf(tied_.attention.layer), .heads = heads_};
  }
  AttentionPass pooled() const {
    return {.attention = overPools_,
            .positions = tied_.positions,
            .layer = tiedViewOf(tied_.pooled),
            .heads = heads_};
  }

  /// Each pass has its queries and a result to merge.
  int64_t tokenBytes() const {
    const RowLayout row = recent().layer.row;
    return int64_t{passes()} * heads_ * (row.scoredWidth() * int64_t{4} + partialBytes(row));
  }

  const kernel::TiedAttention &tied_;
  int heads_;
  kernel::Attention overPools_;
};

} // namespace

int64_t scratchBytes(const kernel::TiedAttention &tied, const StepLimits &limits,
                     const Hardware &hardware) {
  return TiedPasses(tied).scratchBytes(limits, hardware);
}

void run(const kernel::TiedAttention &tied, const StepView &step, Queue &queue) {
  const TiedPasses passes(tied);
  forEachBatch(step, [&](const Batch &batch) { passes.run(batch, step, queue); });
}

} // namespace attnrt::cuda::attention
