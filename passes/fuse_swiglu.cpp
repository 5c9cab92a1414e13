#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_FUSESWIGLU
#include "passes/passes.h.inc"

namespace {

using namespace attn;

struct FuseSwiglu : impl::FuseSwigluBase<FuseSwiglu> {
  void runOnOperation() override {
    for (MulOp product : collectOps<MulOp>(getOperation())) {
      Value activated = product.getLhs();
      Value other = product.getRhs();
      if (!activated.getDefiningOp<SiluOp>())
        std::swap(activated, other);
      if (auto silu = activated.getDefiningOp<SiluOp>())
        fuse(product, silu.getInput(), other, Gating(), !silu->hasOneUse());
    }
    for (GateOp op : collectOps<GateOp>(getOperation()))
      if (!op.getResidual() && op.getGate().getType() == op.getUp().getType())
        fuse(op, op.getGate(), op.getUp(), Gating::of(op), false);
  }

  void fuse(Operation *product, Value gates, Value ups, const Gating &gating, bool hasOtherUser) {
    auto gate = gates.getDefiningOp<LinearOp>();
    auto up = ups.getDefiningOp<LinearOp>();
    if (!gate || !up)
      return;
    const StringRef reason = gate->hasOneUse() && up->hasOneUse() && !hasOtherUser
                                 ? whyNotMergeable(gate, up)
                                 : "an intermediate has another user";
    const std::string fusion = localName(gate) + ", " + localName(up) + " and " +
                               (gating == Gating() ? "SwiGLU" : "their gate");
    if (!reason.empty())
      return reportMissed(*this, gate, "did not fuse " + fusion + ": " + reason);
    reportApplied(*this, gate, "fused " + fusion + " into one projection");

    ImplicitLocOpBuilder builder(product->getLoc(), product);
    Value matrix =
        InterleaveRowsOp::create(builder, packOf(gate).getInput(), packOf(up).getInput());
    Value bias;
    if (gate.getBias())
      bias = InterleaveRowsOp::create(builder, gate.getBias(), up.getBias());
    LinearOp fused = cloneProjection(builder, gate, matrix, bias);
    fused.setSwiglu(true);
    gating.setIn(fused);
    fused.getResult().setType(tensorTypeOf(product->getResult(0)));
    replaceOp(product, fused);
  }
};

} // namespace
} // namespace attnc
