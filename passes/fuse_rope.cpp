#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_FUSEROPE
#include "passes/passes.h.inc"

namespace {

using namespace attn;

/// Where a fused op takes a rotation and a norm. Operands are numbers, since adding some moves
/// them.
struct Site {
  unsigned rotated = 0;
  unsigned normalised = 0;
  StringRef rotatedName;
  StringRef normalisedName;
  bool onlyAdjacent = false;
};

Site siteOf(CacheAppendOp append) {
  const unsigned keys = append.getKeysMutable().getOperandNumber();
  if (append.isLatent())
    return {keys, keys + 1, "keys", "latents", /*onlyAdjacent=*/true};
  return {keys, keys, "keys", "keys"};
}

template <typename Op>
Site siteOf(Op attention) {
  const unsigned queries = attention.getQueriesMutable().getOperandNumber();
  return {queries, queries, "queries", "queries"};
}

constexpr StringRef kTaken = "what is already fused comes after it";

struct FuseRope : impl::FuseRopeBase<FuseRope> {
  void runOnOperation() override {
    for (CacheAppendOp append : collectOps<CacheAppendOp>(getOperation()))
      fuse(append, siteOf(append));
    for (AttentionOp attention : collectOps<AttentionOp>(getOperation()))
      fuse(attention, siteOf(attention));
    for (TiedAttentionOp attention : collectOps<TiedAttentionOp>(getOperation()))
      fuse(attention, siteOf(attention));
  }

  /// The fused op normalises and then rotates, so it absorbs its producers in the opposite order.
  template <typename Op>
  void fuse(Op op, const Site &site) {
    if (auto rope = op->getOperand(site.rotated).template getDefiningOp<RopeOp>()) {
      const bool taken = op.getAngles() || (op.getNormGain() && site.normalised == site.rotated);
      const bool samePairs = !rope.getInverse() && (rope.getAdjacent() || !site.onlyAdjacent);
      const StringRef obstacle = taken ? kTaken : samePairs ? "" : "it rotates other pairs";
      if (decide(op, rope, "RoPE of the " + site.rotatedName, obstacle)) {
        op.getAnglesMutable().assign(rope.getAngles());
        op.setAdjacent(rope.getAdjacent() && !site.onlyAdjacent);
        op.setTrailing(rope.getTrailing());
        op->setOperand(site.rotated, rope.getInput());
        rope.erase();
      }
    }
    if (auto norm = op->getOperand(site.normalised).template getDefiningOp<RmsNormOp>();
        norm && !norm.getResidual() &&
        decide(op, norm, "the norm of the " + site.normalisedName,
               op.getNormGain() ? kTaken : "")) {
      op.getNormGainMutable().assign(norm.getGain());
      op.setNormEpsilonAttr(norm.getEpsilonAttr());
      op->setOperand(site.normalised, norm.getInput());
      norm.erase();
    }
  }

  bool decide(Operation *op, Operation *producer, const Twine &what, StringRef obstacle) {
    const std::string fusion = (what + " into " + localName(op)).str();
    if (obstacle.empty() && !producer->hasOneUse())
      obstacle = "it has another user";
    if (obstacle.empty())
      reportApplied(*this, op, "fused " + fusion);
    else
      reportMissed(*this, op, "did not fuse " + fusion + ": " + obstacle);
    return obstacle.empty();
  }
};

} // namespace
} // namespace attnc
