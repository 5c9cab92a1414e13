#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

#include <llvm/ADT/MapVector.h>

#include <cmath>

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_FOLDSCALE
#include "passes/passes.h.inc"

namespace {

using namespace attn;

/// The new alpha of each product that takes the factor. Empty if they cannot.
using Alphas = llvm::SmallMapVector<Operation *, float, 4>;

/// Whether f(c * x) = c * f(x) for the op's first operand.
bool passesFactor(Operation *op) {
  return isView(op) || isa<ContiguousOp, RepeatHeadsOp, ScaleOp>(op);
}

float alphaOf(Operation *product) {
  return product->getAttrOfType<FloatAttr>("alpha").getValue().convertToFloat();
}

/// False if the new alpha would overflow or lose precision.
bool multiplyAlpha(Alphas &alphas, Operation *product, float factor) {
  float &alpha = alphas.try_emplace(product, alphaOf(product)).first->second;
  const bool isZero = alpha == 0 || factor == 0;
  alpha *= factor;
  return isZero || std::isnormal(alpha);
}

bool endsInProduct(Operation *op) {
  auto linear = dyn_cast<LinearOp>(op);
  return linear ? !linear.getBias() && !linear.getSwiglu() && !linear.getResidual()
                : isa<GemmOp, EmbedOp>(op);
}

Alphas foldIntoProducers(ScaleOp scale) {
  const float factor = scale.getFactor();
  Alphas alphas;
  SmallVector<Value> pending{scale.getInput()};
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (!op || !op->hasOneUse())
      return {};
    // Masked scores stay -infinity only under a positive factor.
    if (passesFactor(op) || (isa<MaskOp>(op) && factor > 0))
      pending.push_back(op->getOperand(0));
    else if (isa<AddOp>(op))
      pending.append({op->getOperand(1), op->getOperand(0)});
    else if (!endsInProduct(op) || !multiplyAlpha(alphas, op, factor))
      return {};
  }
  return alphas;
}

Alphas foldIntoConsumers(ScaleOp scale) {
  Alphas alphas;
  SmallVector<Operation *> pending{scale};
  while (!pending.empty())
    for (OpOperand &use : pending.pop_back_val()->getUses()) {
      Operation *user = use.getOwner();
      auto linear = dyn_cast<LinearOp>(user);
      const bool startsWithProduct =
          linear ? &use == &linear.getInputMutable() && !linear.getNormGain() : isa<GemmOp>(user);
      if (passesFactor(user))
        pending.push_back(user);
      else if (!startsWithProduct || !multiplyAlpha(alphas, user, scale.getFactor()))
        return {};
    }
  return alphas;
}

struct FoldScale : impl::FoldScaleBase<FoldScale> {
  void runOnOperation() override {
    for (ScaleOp scale : collectOps<ScaleOp>(getOperation()))
      fold(scale);
  }

  void fold(ScaleOp scale) {
    Alphas alphas = foldIntoProducers(scale);
    if (alphas.empty())
      alphas = foldIntoConsumers(scale);
    if (alphas.empty())
      return reportMissed(*this, scale,
                          "kept a scale: no product's alpha can take it without changing another "
                          "value or leaving f32's range");

    OpBuilder builder(scale);
    for (auto [product, alpha] : alphas) {
      product->setAttr("alpha", builder.getF32FloatAttr(alpha));
      reportApplied(*this, product, "folded a scale into the alpha of " + localName(product));
    }
    // Users may rely on the scale's result being contiguous.
    replaceOp(scale, builder.createOrFold<ContiguousOp>(scale.getLoc(), scale.getInput()));
  }
};

} // namespace
} // namespace attnc
