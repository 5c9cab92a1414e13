#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

#include <llvm/Support/FormatVariadic.h>

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_SELECTKERNELS
#include "passes/passes.h.inc"

namespace {

using namespace attn;

std::string describeWindow(int64_t window, bool chunked) {
  if (chunked)
    return llvm::formatv("a query sees the keys of its own chunk of {0}", window);
  return llvm::formatv("a query sees its last {0} keys", window);
}

/// What the softmax has besides the keys that the kernel lists.
std::string describeOptions(Operation *op) {
  std::string text;
  auto plain = dyn_cast<AttentionOp>(op);
  auto tied = dyn_cast<TiedAttentionOp>(op);
  if (tied && tied.getPooled()) {
    CacheLayerOp pooled = tied.getPooled().getDefiningOp<CacheAppendOp>().getDeclaration();
    text +=
        llvm::formatv(", and entries that pool {0} tokens each", pooled.getStride().value_or(1));
  }
  if (tied && tied.getPositions())
    text += llvm::formatv(": the {0} that its indexer selects",
                          tied.getPositions().getType().getDim(1).factor);
  if (plain && plain.getSoftCap())
    text += llvm::formatv("; scores are capped at {0}", plain.getSoftCap().value_or(0));
  if ((plain && plain.getSinks()) || (tied && tied.getSinks()))
    text += "; each head has a sink";
  return text;
}

std::string describePositions(Value positions) {
  return llvm::formatv("a query sees the {0} keys that its indexer selects",
                       tensorTypeOf(positions).getDim(1).factor);
}

std::string describeSketch(SketchAttr sketch, Phase phase) {
  const int64_t keys = phase == Phase::Prefill ? sketch.getPrefillKeys() : sketch.getKeys();
  if (keys == 0)
    return "the sketch's prefill_keys is 0";
  const int64_t denseBelow =
      phase == Phase::Prefill ? sketch.getPrefillDenseBelow() : sketch.getDenseBelow();
  std::string reason = llvm::formatv("from position {0} on, a query scores every key by {1} bits a "
                                     "channel and reads the best {2}",
                                     std::max(denseBelow, keys), sketch.getBits(), keys);
  if (sketch.getOneIn() > 0)
    reason += llvm::formatv(", or one in {0} if that is more", sketch.getOneIn());
  return reason;
}

std::string explainChoice(const VisibleKeys &visible, CacheAppendOp append, Phase phase) {
  if (visible.window)
    return describeWindow(*visible.window, visible.chunked);
  if (visible.positions)
    return describePositions(visible.positions);
  if (visible.sketch)
    return describeSketch(visible.sketch, phase);
  const MobaAttr moba = visible.moba;
  if (!moba)
    return "the layer has no window and no MoBA";
  const bool isPrefill = phase == Phase::Prefill;
  const int64_t topK = isPrefill ? moba.getTopK() : moba.getDecodeTopK();
  const int64_t denseBelow = isPrefill ? moba.getDenseBelow() : moba.getDecodeDenseBelow();
  if (topK == 0)
    return isPrefill ? "MoBA's top_k is 0" : "MoBA's decode_top_k is 0";
  std::string reason =
      llvm::formatv("each {0} keeps {1} blocks of {2} keys, with the first {3} and the last {4}",
                    stringifyMobaShare(moba.getShare()), topK, moba.getBlockSize(),
                    moba.getKeepFirst(), moba.getKeepRecent());
  if (append.getGate())
    reason += ", by a learned gate";
  if (denseBelow > 0)
    reason += llvm::formatv(", from position {0} on", denseBelow);
  return reason;
}

struct SelectKernels : impl::SelectKernelsBase<SelectKernels> {
  void runOnOperation() override {
    for (const Attends attention : collectOps<Attends>(getOperation()))
      select(attention);
    for (MaskOp mask : collectOps<MaskOp>(getOperation())) {
      std::string message = "generic kernels score every key, as attention is not fused";
      if (std::optional<int64_t> window = mask.getWindow())
        message += "; by the mask, " + describeWindow(*window, mask.getChunked());
      if (mask.getSelection())
        message += mask.getSelection().getDefiningOp<SketchSelectOp>()
                       ? "; the mask applies the sketch's selection"
                       : "; the mask applies MoBA's selection";
      if (mask.getPositions())
        message += "; by the mask, " + describePositions(mask.getPositions());
      reportMissed(*this, mask, message);
    }
  }

  void select(Attends attention) {
    const VisibleKeys visible = attention.getVisibleKeys();
    auto append = attention.getCache().getDefiningOp<CacheAppendOp>();
    const auto choose = [&](Phase phase, StringRef name) {
      const AttentionKernel kernel = visible.fittingKernel(phase);
      reportApplied(*this, attention,
                    name + " kernel " + stringifyAttentionKernel(kernel) +
                        (append.isLatent() ? " on latents (MLA): " : ": ") +
                        explainChoice(visible, append, phase) + describeOptions(attention));
      return kernel;
    };
    const AttentionKernel prefill = choose(Phase::Prefill, "prefill");
    const AttentionKernel decode = choose(Phase::Decode, "decode");
    attention.setPrefillKernel(prefill);
    attention.setDecodeKernel(decode);
    if (prefill != AttentionKernel::Moba && decode != AttentionKernel::Moba)
      attention.removeMobaAttr();
  }
};

} // namespace
} // namespace attnc
