#include "compiler/quantise/widths.h"
#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"
#include "passes/weight_roles.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_QUANTISEWEIGHTS
#include "passes/passes.h.inc"

namespace {

using namespace attn;

struct Choice {
  WeightType type;
  /// Why it is not the type that was asked for; else empty.
  StringRef reason;
};

/// The recipe for every width. docs/quantiser.md has the measurements behind it.
Choice chooseType(int bits, PackOp pack, ArrayRef<LinearOp> projections, const WeightRoles &roles) {
  const auto widenTo = [&](int wanted, StringRef reason) {
    const attnrt::WeightType type = typeWithBits(std::max(wanted, bits));
    return Choice{static_cast<WeightType>(type), type == typeWithBits(bits) ? "" : reason};
  };
  // From 6 bits on, the next type would cost two.
  const int oneMore = std::min(bits + 1, 6);
  if (llvm::any_of(pack->getUsers(), llvm::IsaPred<LatentAttentionOp>))
    return widenTo(8, "its rounding makes MLA's two forms differ");
  const bool isOfNeurons = llvm::any_of(pack->getUsers(), llvm::IsaPred<SparseFfnOp>);
  if (projections.empty() && !pack.getType().isStack() && !isOfNeurons)
    return widenTo(std::min(bits + 2, 6), "a step reads only its tokens' rows");
  if (llvm::any_of(projections, WeightRoles::isOutputHead))
    return widenTo(oneMore, "its errors go straight into the logits");
  if ((isOfNeurons || !projections.empty()) && roles.isOuterFeedForward(pack))
    return widenTo(oneMore, "the first and last feed-forward networks are the most sensitive");
  return widenTo(bits, "");
}

/// Projections of one input share an op, so that they can still be merged.
Value importanceBefore(PackOp pack, const ChannelEvidence &evidence) {
  for (Operation *user : evidence.reader.getUsers())
    if (auto known = dyn_cast<ImportanceOp>(user);
        known && known.getReader() == evidence.reader && known.getLogits() == evidence.logits &&
        llvm::equal(known.getSources(), evidence.sources) && known->isBeforeInBlock(pack))
      return known;
  hoistWeights(evidence.reader, pack);
  hoistWeights(evidence.sources, pack);
  ImplicitLocOpBuilder builder(pack.getLoc(), pack);
  return ImportanceOp::create(builder, evidence.reader, evidence.sources, evidence.logits);
}

struct QuantiseWeights : impl::QuantiseWeightsBase<QuantiseWeights> {
  using Base::Base;

  void runOnOperation() override {
    if (attnrt::format::bitsOf(typeWithBits(bits)) != bits) {
      getOperation().emitError() << "expected bits=3, 4, 5, 6 or 8, not " << bits.getValue();
      return signalPassFailure();
    }
    llvm::DenseMap<Value, SmallVector<LinearOp, 1>> projections;
    for (LinearOp linear : collectOps<LinearOp>(getOperation()))
      projections[linear.getMatrix()].push_back(linear);

    const WeightRoles roles(getOperation());
    for (PackOp pack : collectOps<PackOp>(getOperation()))
      quantise(pack, projections[pack], roles);
  }

  void quantise(PackOp pack, ArrayRef<LinearOp> projections, const WeightRoles &roles) {
    if (pack.getFixed())
      return reportMissed(*this, pack,
                          "kept " + localName(pack) + " as " +
                              stringifyWeightType(pack.getWeightType()) + ": its type is fixed");
    const Choice choice = chooseType(bits, pack, projections, roles);
    pack.setWeightType(choice.type);
    reportApplied(*this, pack,
                  "stored " + localName(pack) + " as " + stringifyWeightType(choice.type) +
                      (choice.reason.empty() ? "" : ": ") + choice.reason);
    if (pack.getImportance())
      return;
    if (auto experts = pack->hasOneUse() ? dyn_cast<ExpertsOp>(*pack->user_begin()) : nullptr)
      if (const auto evidence = WeightRoles::findEvidence(experts, pack))
        pack.getImportanceMutable().assign(importanceBefore(pack, *evidence));
    if (auto ffn = pack->hasOneUse() ? dyn_cast<SparseFfnOp>(*pack->user_begin()) : nullptr;
        ffn && ffn.getDown() != pack.getResult())
      pack.getImportanceMutable().assign(importanceBefore(pack, WeightRoles::findEvidence(ffn)));
    if (projections.empty())
      return;

    const auto evidence =
        projections.size() == 1 ? roles.findEvidence(projections.front()) : std::nullopt;
    if (!evidence) {
      reportMissed(*this, pack,
                   "rounded all columns of " + localName(pack) + " alike: " +
                       (projections.size() == 1 ? "no weight reveals its input's large channels"
                                                : "several projections share it"));
      return;
    }
    pack.getImportanceMutable().assign(importanceBefore(pack, *evidence));
  }
};

} // namespace
} // namespace attnc
