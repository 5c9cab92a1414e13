#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_FUSERESIDUAL
#include "passes/passes.h.inc"

namespace {

using namespace attn;

StringRef whyNotFusable(InPlace op) {
  if (!op->hasOneUse())
    return "it has another user";
  if (!op.getResidualMutable().empty())
    return "it already has one";
  return {};
}

struct FuseResidual : impl::FuseResidualBase<FuseResidual> {
  void runOnOperation() override {
    for (AddOp add : collectOps<AddOp>(getOperation()))
      fuse(add);
  }

  void fuse(AddOp add) {
    InPlace refused;
    for (auto [summand, residual] :
         {std::pair{add.getRhs(), add.getLhs()}, std::pair{add.getLhs(), add.getRhs()}}) {
      auto producer = summand.getDefiningOp<InPlace>();
      if (!producer)
        continue;
      if (whyNotFusable(producer).empty()) {
        reportApplied(*this, producer, "fused the residual into " + localName(producer));
        producer.getResidualMutable().assign(residual);
        return replaceByProducer(add, producer);
      }
      if (!refused)
        refused = producer;
    }
    if (refused)
      reportMissed(*this, refused,
                   "did not fuse the residual into " + localName(refused) + ": " +
                       whyNotFusable(refused));
  }
};

} // namespace
} // namespace attnc
