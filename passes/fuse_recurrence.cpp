#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_FUSERECURRENCE
#include "passes/passes.h.inc"

namespace {

using namespace attn;

constexpr StringRef kTaken = "what is already fused would have to come after it";

struct FuseRecurrence : impl::FuseRecurrenceBase<FuseRecurrence> {
  void runOnOperation() override {
    for (SiluOp silu : collectOps<SiluOp>(getOperation()))
      if (auto conv = silu.getInput().getDefiningOp<CausalConvOp>();
          conv && decide(conv, "SiLU", conv.getSilu() ? kTaken : "")) {
        conv.setSilu(true);
        replaceByProducer(silu, conv);
      }
    for (RmsNormOp norm : collectOps<RmsNormOp>(getOperation()))
      if (auto rule = norm.getInput().getDefiningOp<DeltaRuleOp>();
          rule && !norm.getResidual() &&
          decide(rule, localName(norm), rule.getNormGain() || rule.getGate() ? kTaken : "")) {
        rule.getNormGainMutable().assign(norm.getGain());
        rule.setNormEpsilonAttr(norm.getEpsilonAttr());
        replaceByProducer(norm, rule);
      }
    for (GateOp gate : collectOps<GateOp>(getOperation()))
      if (auto rule = gate.getUp().getDefiningOp<DeltaRuleOp>();
          rule && decide(rule, "the gate", whyNotFusable(gate, rule))) {
        rule.getGateMutable().assign(gate.getGate());
        replaceByProducer(gate, rule);
      }
  }

  static StringRef whyNotFusable(GateOp gate, DeltaRuleOp rule) {
    if (rule.getGate())
      return kTaken;
    const bool isPlain = Gating::of(gate) == Gating() && !gate.getResidual() &&
                         gate.getGate().getType().getShape() == rule.getType().getShape();
    return isPlain ? "" : "it is not a plain SiLU of each value";
  }

  bool decide(Operation *producer, const Twine &what, StringRef obstacle) {
    const std::string fusion = (what + " into " + localName(producer)).str();
    if (obstacle.empty() && !producer->hasOneUse())
      obstacle = "it has another user";
    if (obstacle.empty())
      reportApplied(*this, producer, "fused " + fusion);
    else
      reportMissed(*this, producer, "did not fuse " + fusion + ": " + obstacle);
    return obstacle.empty();
  }
};

} // namespace
} // namespace attnc
