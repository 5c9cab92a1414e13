#include "compiler/emit/limits.h"

#include "dialects/attn/constraints.h"
#include "dialects/attn/names.h"
#include "runtime/plan/limits.h"

namespace attnc::emit {
namespace {

namespace limits = attnrt::limits;
using attn::Extent;
using attn::tensorTypeOf;

/// Reports only the first excess.
class LimitChecker {
public:
  bool passed() const { return passed_; }

  void atMost(mlir::Operation *op, llvm::StringRef what, int64_t value, int64_t limit) {
    if (passed_ && value > limit) {
      op->emitError() << what << " is " << value << ", but the runtime takes at most " << limit;
      passed_ = false;
    }
  }

  void name(mlir::Operation *op, llvm::StringRef text) {
    atMost(op, "the length of a name", std::ssize(text), limits::kNameBytes);
    if (passed_ && !plan::isPrintable(text)) {
      op->emitError("expected no control characters in a name");
      passed_ = false;
    }
  }

  void layer(attn::CacheLayerOp op) {
    atMost(op, "the number of heads", op.getHeads(), limits::kHeads);
    atMost(op, "the head size", std::max(op.getSummaryDim(), op.getValueDim()), limits::kHeadDim);
  }

  void launch(plan::Launch op) {
    name(op, op.getLaunchName());
    for (const mlir::Value operand : op->getOperands())
      value(op, operand);
    for (const mlir::Value result : op->getResults())
      value(op, result);

    const auto resultDim = [&](int64_t index) {
      return tensorTypeOf(op->getResult(0)).getDim(index).factor;
    };
    if (llvm::isa<plan::AttentionOp, plan::LatentAttentionOp, plan::DsaSelectOp,
                  plan::TiedAttentionOp, plan::HeadLinearOp, plan::RopeOp>(op)) {
      const attn::ActivationType heads = tensorTypeOf(op->getOperand(0));
      atMost(op, "the number of heads", heads.getDim(1).factor, limits::kHeads);
      if (!llvm::isa<plan::HeadLinearOp>(op))
        atMost(op, "the head size", heads.getDim(2).factor, limits::kHeadDim);
    }
    if (llvm::isa<plan::MaskOp, plan::MobaSelectOp, plan::SketchSelectOp>(op))
      atMost(op, "the number of heads", resultDim(0), limits::kHeads);
    if (llvm::isa<plan::LatentAttentionOp>(op))
      atMost(op, "the head size", resultDim(2), limits::kHeadDim);
    if (llvm::isa<plan::RouteOp, plan::ExpertsOp>(op))
      experts(op);
    if (auto conv = llvm::dyn_cast<plan::CausalConvOp>(*op))
      atMost(op, "the number of taps", conv.getFilter().getType().getRows(), limits::kTaps);
    if (auto rule = llvm::dyn_cast<plan::DeltaRuleOp>(*op)) {
      atMost(op, "the number of heads", resultDim(1), limits::kHeads);
      atMost(op, "the head size", std::max(rule.getKeys().getType().getDim(2).factor, resultDim(2)),
             limits::kRecurrentDim);
    }
    if (llvm::isa<plan::RopeTableOp>(op))
      atMost(op, "the head size", resultDim(1), limits::kHeadDim);
  }

  void value(mlir::Operation *op, mlir::Value value) {
    if (auto slot = value.getDefiningOp<plan::SlotOp>())
      return extents(op, "the size of a slot", slot.getSizes().getExtents(), limits::kElements);
    extents(op, "a dimension", attn::shapeOf(value), limits::kDimension);
    if (auto tensor = llvm::dyn_cast<attn::ActivationType>(value.getType()))
      extents(op, "a stride", tensor.getStrides(), limits::kElements);
    else
      name(op, attn::weightName(value));
  }

private:
  void experts(mlir::Operation *op) {
    auto experts = llvm::dyn_cast<plan::ExpertsOp>(op);
    atMost(op, "the number of experts",
           experts ? experts.getDown().getType().getCount()
                   : tensorTypeOf(op->getOperand(0)).getDim(1).factor,
           limits::kExperts);
    const mlir::Value routes = experts ? op->getOperand(1) : op->getResult(0);
    atMost(op, "the number of active experts", tensorTypeOf(routes).getDim(2).factor,
           limits::kActiveExperts);
  }

  void extents(mlir::Operation *op, llvm::StringRef what, llvm::ArrayRef<Extent> all,
               int64_t limit) {
    for (const Extent extent : all) {
      atMost(op, what, extent.factor, limit);
      atMost(op, "the degree in T, R and S", extent.tokens + extent.outputs + extent.keys,
             limits::kDegree);
    }
  }

  bool passed_ = true;
};

} // namespace

mlir::LogicalResult checkLimits(plan::ProgramOp program) {
  LimitChecker check;
  check.name(program, program.getModelType());
  check.atMost(program, "context_length", program.getContextLength(), limits::kContextLength);
  check.atMost(program, "the number of prediction layers",
               llvm::range_size(program->getBlock()->getOps<plan::ProgramOp>()) - 1,
               limits::kPredictors);
  check.atMost(program, "the number of cache layers",
               llvm::range_size(program.getOps<attn::WritesState>()), limits::kCacheLayers);
  check.atMost(program, "the number of slots", llvm::range_size(program.getOps<plan::SlotOp>()),
               limits::kSlots);
  for (const attn::CacheLayerOp layer : program->getBlock()->getOps<attn::CacheLayerOp>())
    check.layer(layer);
  for (const plan::Launch launch : program.getOps<plan::Launch>())
    check.launch(launch);
  for (plan::EmbedOp embed : program.getOps<plan::EmbedOp>())
    check.atMost(embed, "the number of embedding rows (one for each logit)",
                 attn::weightTypeOf(embed.getTable()).getRows(), program.getVocabSize());
  return mlir::success(check.passed());
}

} // namespace attnc::emit
