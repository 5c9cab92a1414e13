#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_FUSENORM
#include "passes/passes.h.inc"

namespace {

using namespace attn;

StringRef whyNotFusable(RmsNormOp norm, LinearOp linear) {
  if (!norm->hasOneUse())
    return "it has another user";
  if (linear.getNormGain())
    return "the projection already has a norm";
  return {};
}

struct FuseNorm : impl::FuseNormBase<FuseNorm> {
  void runOnOperation() override {
    for (LinearOp linear : collectOps<LinearOp>(getOperation())) {
      auto norm = linear.getInput().getDefiningOp<RmsNormOp>();
      if (!norm || norm.getResidual())
        continue;
      const std::string fusion = localName(norm) + " into " + localName(linear);
      if (StringRef reason = whyNotFusable(norm, linear); !reason.empty()) {
        reportMissed(*this, linear, "did not fuse " + fusion + ": " + reason);
        continue;
      }
      reportApplied(*this, linear, "fused " + fusion);
      linear.getNormGainMutable().assign(norm.getGain());
      linear.setNormEpsilonAttr(norm.getEpsilonAttr());
      linear.getInputMutable().set(norm.getInput());
      norm.erase();
    }
  }
};

} // namespace
} // namespace attnc
