#include "passes/weight_roles.h"

#include "dialects/attn/names.h"

using namespace mlir;

namespace attnc {
namespace {

using namespace attn;

/// Looks back through the ops that keep the channels' order and relative size.
Value skipNeutralOps(Value value) {
  while (isa_and_present<KeepsChannels>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The checkpoint's matrix of that role among those that a weight is made of; else null.
WeightOp findPart(Value weight, WeightRole role) {
  for (WeightOp source : sourcesOf(weight))
    if (source.getRole() == role)
      return source;
  return nullptr;
}

WeightOp findPart(LinearOp linear, WeightRole role) { return findPart(linear.getMatrix(), role); }

/// The gain of the norm that makes an activation of that width, if one does.
SmallVector<Value, 2> gainsBefore(Value activation, int64_t width) {
  Operation *norm = skipNeutralOps(activation).getDefiningOp();
  if (!isa_and_present<RmsNormOp, LayerNormOp>(norm) ||
      weightTypeOf(norm->getOperand(1)).getRows() != width)
    return {};
  return {norm->getOperand(1)};
}

/// A tensor with all that adapters do to it, or the rows that its projection takes of that.
Value adapted(Value weight) {
  const auto user = llvm::find_if(weight.getUsers(), llvm::IsaPred<AdaptOp, TakeRowsOp>);
  return user == weight.getUsers().end() ? weight : adapted((*user)->getResult(0));
}

/// The gain of the norm that makes the projection's input, fused or not; else null.
Value findGain(LinearOp linear) {
  auto norm = skipNeutralOps(linear.getInput()).getDefiningOp<RmsNormOp>();
  return linear.getNormGain() || !norm ? linear.getNormGain() : norm.getGain();
}

} // namespace

WeightRoles::WeightRoles(func::FuncOp function) {
  function.walk([&](WeightOp weight) {
    if (weight.getRole() == WeightRole::Down && weight.getLayer()) {
      firstLayer_ = std::min(firstLayer_, *weight.getLayer());
      lastLayer_ = std::max(lastLayer_, *weight.getLayer());
    }
  });
  Value gate;
  Value up;
  function.walk([&](LinearOp linear) {
    for (const WeightRole role : {WeightRole::Value, WeightRole::Up})
      if (WeightOp reader = findPart(linear, role))
        linearReaders_.try_emplace({linear.getInput(), linear.getNormGain()}, adapted(reader));
    if (WeightOp part = findPart(linear, WeightRole::Gate))
      gate = adapted(part);
    if (WeightOp part = findPart(linear, WeightRole::Up))
      up = adapted(part);
    if (findPart(linear, WeightRole::Down) && gate && up)
      gatedProducts_[linear] = {std::exchange(gate, nullptr), std::exchange(up, nullptr)};
  });
}

bool WeightRoles::isOutputHead(LinearOp linear) {
  return findPart(linear, WeightRole::Head) || findPart(linear, WeightRole::Embedding);
}

bool WeightRoles::isOuterFeedForward(PackOp matrix) const {
  const std::optional<int64_t> layer = layerOf(matrix);
  if (findPart(matrix, WeightRole::Down))
    return layer == firstLayer_ || layer == lastLayer_;
  return (findPart(matrix, WeightRole::Gate) || findPart(matrix, WeightRole::Up)) &&
         lastLayer_ >= 0 && layer >= lastLayer_ - 1;
}

std::optional<ChannelEvidence> WeightRoles::findEvidence(ExpertsOp experts, PackOp stack) {
  auto gateUp = experts.getGateUp().getDefiningOp<PackOp>();
  auto both = gateUp ? gateUp.getInput().getDefiningOp<InterleaveRowsOp>() : nullptr;
  if (!both || both.getUp().getType().getRows() != experts.getDown().getType().getColumns())
    return std::nullopt;
  if (stack != gateUp)
    return ChannelEvidence{stack.getInput(), {both.getGate(), both.getUp()}};
  return ChannelEvidence{both.getUp(),
                         gainsBefore(experts.getInput(), stack.getType().getColumns())};
}

ChannelEvidence WeightRoles::findEvidence(SparseFfnOp ffn) {
  return {packOf(ffn.getUp() ? ffn.getUp() : ffn.getGate()).getInput(),
          gainsBefore(ffn.getInput(), ffn.getGate().getType().getColumns())};
}

std::optional<ChannelEvidence> WeightRoles::findEvidence(LinearOp linear) const {
  const Value gain = findGain(linear);
  ChannelEvidence evidence{.sources =
                               gain ? SmallVector<Value, 2>{gain} : gatedProducts_.lookup(linear),
                           .logits = isOutputHead(linear)};
  // A reshape on the way may have regrouped the channels.
  const int64_t channels = linear.getMatrix().getType().getColumns();
  if (llvm::any_of(evidence.sources,
                   [&](Value v) { return weightTypeOf(v).getRows() != channels; }))
    evidence.sources.clear();
  auto pack = linear.getMatrix().getDefiningOp<PackOp>();
  evidence.reader = pack && (evidence.logits || gatedProducts_.contains(linear))
                        ? pack.getInput()
                        : linearReaders_.lookup({linear.getInput(), linear.getNormGain()});
  return evidence.reader ? std::optional(evidence) : std::nullopt;
}

} // namespace attnc
