#include "passes/rewriting.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace attnc {

using namespace attn;

namespace {

bool isAttnOp(Operation *op) { return op && isa_and_present<AttnDialect>(op->getDialect()); }

/// Takes as long as the ops are apart, whereas isBeforeInBlock renumbers the block after each move.
bool comesAfter(Operation *op, Operation *anchor) {
  for (Operation *later = anchor, *earlier = anchor; later && earlier != op;) {
    later = later->getNextNode();
    if (later == op)
      return true;
    earlier = earlier ? earlier->getPrevNode() : nullptr;
  }
  return false;
}

} // namespace

ActivationType inferViewType(Operation *view, ActivationType input) {
  return llvm::TypeSwitch<Operation *, ActivationType>(view).Case<TransposeOp, ReshapeOp, SliceOp>(
      [&](auto op) { return op.inferType(input); });
}

void eraseIfDead(Operation *op) {
  llvm::SmallSetVector<Operation *, 8> candidates;
  candidates.insert(op);
  while (!candidates.empty()) {
    Operation *candidate = candidates.pop_back_val();
    if (!isAttnOp(candidate) || !candidate->use_empty())
      continue;
    for (Value operand : candidate->getOperands())
      candidates.insert(operand.getDefiningOp());
    candidate->erase();
  }
}

void replaceOp(Operation *op, Value replacement) {
  op->getResult(0).replaceAllUsesWith(replacement);
  eraseIfDead(op);
}

void replaceByProducer(Operation *last, Operation *producer) {
  // The other operands of `last` may be defined after the producer.
  producer->moveBefore(last);
  last->getResult(0).replaceAllUsesWith(producer->getResult(0));
  last->erase();
}

bool acceptsLayout(OpOperand &use, ActivationType type) {
  Operation *user = use.getOwner();
  if (isView(user))
    return inferViewType(user, type) != nullptr;
  if (isa<ContiguousOp, RepeatHeadsOp>(user))
    return true;
  if (isa<GemmOp>(user))
    return GemmOp::canRead(type);
  return isAttnOp(user) && type.hasContiguousRows();
}

Operation *findObjector(Value value, ActivationType type,
                        function_ref<bool(OpOperand &, ActivationType)> accepts) {
  SmallVector<std::pair<Value, ActivationType>> pending{{value, type}};
  while (!pending.empty()) {
    auto [current, newType] = pending.pop_back_val();
    if (current.getType() == newType)
      continue;
    for (OpOperand &use : current.getUses()) {
      Operation *user = use.getOwner();
      if (!accepts(use, newType))
        return user;
      if (isView(user))
        pending.emplace_back(user->getResult(0), inferViewType(user, newType));
    }
  }
  return nullptr;
}

void replaceOpWithLayout(Operation *op, Value replacement) {
  op->getResult(0).setType(replacement.getType());
  SmallVector<Value> changed{op->getResult(0)};
  while (!changed.empty()) {
    Value input = changed.pop_back_val();
    for (Operation *view : llvm::make_filter_range(input.getUsers(), isView)) {
      Value result = view->getResult(0);
      if (ActivationType type = inferViewType(view, tensorTypeOf(input));
          type != result.getType()) {
        result.setType(type);
        changed.push_back(result);
      }
    }
  }
  replaceOp(op, replacement);
}

void hoistWeights(ValueRange weights, Operation *anchor) {
  llvm::SetVector<Operation *> late;
  const auto addLate = [&](ValueRange values) {
    for (Value value : values)
      if (Operation *op = value.getDefiningOp(); op && comesAfter(op, anchor))
        late.insert(op);
  };
  addLate(weights);
  for (size_t visited = 0; visited < late.size();)
    addLate(late[visited++]->getOperands());
  size_t left = late.size();
  for (Operation &op : llvm::make_early_inc_range(
           llvm::make_range(anchor->getIterator(), anchor->getBlock()->end()))) {
    if (left == 0)
      break;
    if (late.contains(&op)) {
      op.moveBefore(anchor);
      --left;
    }
  }
}

StringRef whyNotMergeable(LinearOp first, LinearOp second) {
  if (first.getInput() != second.getInput())
    return "their inputs differ";
  for (LinearOp linear : {first, second}) {
    if (linear.getSwiglu() || linear.getResidual())
      return "one has a fused SwiGLU or residual";
    if (!packOf(linear) || !linear.getMatrix().hasOneUse())
      return "a matrix is shared, and would be stored twice";
  }
  if (packOf(first).getWeightType() != packOf(second).getWeightType())
    return "their weight types differ";
  if (packOf(first).getFixed() != packOf(second).getFixed())
    return "only one has a fixed weight type";
  if (packOf(first).getImportance() != packOf(second).getImportance())
    return "they are quantised with different importances";
  if (first.getAlpha() != second.getAlpha())
    return "their alphas differ";
  if (first.getNormGain() != second.getNormGain() ||
      first.getNormEpsilon() != second.getNormEpsilon())
    return "their norms differ";
  if (!first.getBias() != !second.getBias())
    return "only one has a bias";
  return {};
}

LinearOp cloneProjection(OpBuilder &builder, LinearOp model, Value matrix, Value bias) {
  auto packed = PackOp::create(builder, model.getLoc(), matrix, packOf(model).getWeightType());
  packed.setFixed(packOf(model).getFixed());
  if (Value importance = packOf(model).getImportance())
    packed.getImportanceMutable().assign(importance);
  auto linear = LinearOp::create(builder, model.getLoc(), model.getInput(), packed);
  linear.setAlphaAttr(model.getAlphaAttr());
  if (bias)
    linear.getBiasMutable().assign(bias);
  if (model.getNormGain()) {
    linear.getNormGainMutable().assign(model.getNormGain());
    linear.setNormEpsilonAttr(model.getNormEpsilonAttr());
  }
  return linear;
}

} // namespace attnc
