#include "dialects/attn/names.h"
#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"
#include "runtime/format/panels.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_SKIPNEURONS
#include "passes/passes.h.inc"

namespace {

using namespace attn;

/// What makes the neurons' values. `up` may be null.
struct Neurons {
  Value gate;
  Value up;
  Gating gating;
};

std::optional<Neurons> matchNeurons(Value values) {
  if (auto relu = values.getDefiningOp<ReluOp>())
    return Neurons{relu.getInput(), {}, {GateFunction::Relu}};
  if (auto gate = values.getDefiningOp<GateOp>();
      gate && !gate.getResidual() && gate.getGateFunction() != GateFunction::Sigmoid)
    return Neurons{gate.getGate(), gate.getUp(), Gating::of(gate)};
  if (auto product = values.getDefiningOp<MulOp>())
    if (auto silu = product.getLhs().getDefiningOp<SiluOp>(); silu && silu->hasOneUse())
      return Neurons{silu.getInput(), product.getRhs(), {}};
  return std::nullopt;
}

bool isPlain(LinearOp linear) {
  return packOf(linear) && linear.getMatrix().hasOneUse() && !linear.getNormGain() &&
         !linear.getSwiglu() && !linear.getResidual() && !packOf(linear).getImportance();
}

bool isDown(LinearOp linear) {
  return llvm::any_of(sourcesOf(linear.getMatrix()),
                      [](WeightOp source) { return source.getRole() == WeightRole::Down; });
}

struct SkipNeurons : impl::SkipNeuronsBase<SkipNeurons> {
  using Base::Base;

  void runOnOperation() override {
    // Nothing measures floors for a prediction layer.
    const bool takesSmooth = smooth && getOperation().getNumArguments() == 1;
    for (LinearOp down : collectOps<LinearOp>(getOperation()))
      if (const std::optional<Neurons> neurons = matchNeurons(down.getInput());
          neurons && (neurons->gating.rectifies() || (takesSmooth && isDown(down))))
        fuse(down, *neurons);
  }

  void fuse(LinearOp down, const Neurons &neurons) {
    auto gate = neurons.gate.getDefiningOp<LinearOp>();
    auto up = neurons.up ? neurons.up.getDefiningOp<LinearOp>() : gate;
    const auto feedsOnlyIt = [&](LinearOp linear) {
      return isPlain(linear) && linear->hasOneUse() && linear.getAlpha() == 1 &&
             linear.getInput() == gate.getInput() && linear.getType() == gate.getType();
    };
    if (!gate || !up || !feedsOnlyIt(gate) || !feedsOnlyIt(up) || !isPlain(down) ||
        !down.getInput().hasOneUse() || gate.getInput().getType().getContiguous() != down.getType())
      return reportMissed(*this, down,
                          localName(down) + " reads every neuron: its network is not made of "
                                            "plain projections that only it uses");
    if (!smooth &&
        attnrt::format::isUnrotated(static_cast<attnrt::WeightType>(packOf(down).getWeightType())))
      return reportMissed(*this, down,
                          localName(down) + " reads every neuron: transposed, it could not keep "
                                            "the checkpoint's codes");

    ImplicitLocOpBuilder builder(down.getLoc(), down);
    auto byNeuron = PackOp::create(builder, TransposedOp::create(builder, packOf(down).getInput()),
                                   packOf(down).getWeightType());
    byNeuron.setByRows(true);
    byNeuron.setFixed(packOf(down).getFixed());
    auto ffn = SparseFfnOp::create(
        builder, gate.getInput(),
        NeuronMatrices{gate.getMatrix(), neurons.up ? up.getMatrix() : Value(), byNeuron});
    neurons.gating.setIn(ffn);
    if (gate.getBias())
      ffn.getGateBiasMutable().assign(gate.getBias());
    if (neurons.up) {
      packOf(up).setByRows(true);
      if (up.getBias())
        ffn.getUpBiasMutable().assign(up.getBias());
    }
    Value result = builder.createOrFold<ScaleOp>(ffn, down.getAlpha());
    if (down.getBias())
      result = BiasAddOp::create(builder, result, down.getBias());
    reportApplied(*this, ffn, localName(ffn) + " reads only the neurons that fire");
    replaceOp(down, result);
  }
};

} // namespace
} // namespace attnc
