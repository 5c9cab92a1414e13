#include "passes/attention_pattern.h"
#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_FUSEATTENTION
#include "passes/passes.h.inc"

namespace {

using namespace attn;

/// The product behind the masked scores and their cap, if they have one; else null.
GemmOp scoresOf(MaskOp mask) {
  auto cap = mask.getInput().getDefiningOp<SoftCapOp>();
  return (cap ? cap.getInput() : mask.getInput()).getDefiningOp<GemmOp>();
}

StringRef whyNotFusable(AttentionPattern &pattern) {
  MaskOp mask = pattern.mask;
  if (!mask)
    return "the softmax is not of masked scores";
  GemmOp scores = scoresOf(mask);
  if (!scores)
    return "the masked scores are not a GEMM's";
  if (const StringRef reason = pattern.whyMaskStays(); !reason.empty())
    return reason;
  if (!scores->hasOneUse())
    return "the scores have another user before their cap";
  const Value cache = cacheBehind(scores, CacheStream::Keys);
  if (!cache || cache != cacheBehind(pattern.output, CacheStream::Values) ||
      cache.getDefiningOp<CacheAppendOp>().getSequence() != mask.getSequence())
    return "the GEMMs do not read the keys and values of one cache";
  if (cache.getDefiningOp<CacheAppendOp>().isLatent() || mask.getPositions())
    return "only latent attention reads a latent layer, or takes positions";
  if (!mask.getSelection())
    return {};
  const KeySelection selection = KeySelection::of(mask);
  if (selection.cache != cache ||
      selection.queries != beforeTranspose(scores.getA(), kSwapHeadsAndTokens))
    return "the selection is not made for these queries and keys";
  return {};
}

void fuse(AttentionPattern &pattern) {
  MaskOp mask = pattern.mask;
  GemmOp scores = scoresOf(mask);
  ImplicitLocOpBuilder builder(pattern.softmax.getLoc(), pattern.output);
  auto attention = AttentionOp::create(builder, queriesOf(builder, scores),
                                       cacheBehind(scores, CacheStream::Keys), scores.getAlpha());
  attention.setWindowAttr(mask.getWindowAttr());
  attention.setChunked(mask.getChunked());
  if (auto cap = mask.getInput().getDefiningOp<SoftCapOp>())
    attention.setSoftCapAttr(cap.getFactorAttr());
  if (const Value sinks = pattern.softmax.getSinks())
    attention.getSinksMutable().assign(sinks);
  KeySelection::of(mask).giveTo(attention);
  pattern.replaceBy(builder, attention);
}

struct FuseAttention : impl::FuseAttentionBase<FuseAttention> {
  void runOnOperation() override {
    for (GemmOp gemm : collectOps<GemmOp>(getOperation())) {
      AttentionPattern pattern{gemm};
      if (!pattern.softmax)
        continue;
      if (StringRef reason = whyNotFusable(pattern); !reason.empty()) {
        reportMissed(*this, gemm, "did not fuse attention: " + reason);
        continue;
      }
      reportApplied(*this, gemm, "fused GEMM, mask, softmax and GEMM into attention");
      fuse(pattern);
    }
  }
};

} // namespace
} // namespace attnc
