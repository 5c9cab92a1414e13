#include "passes/shard/partial_sums.h"

#include "dialects/attn/names.h"

#include <map>

using namespace mlir;

namespace attnc::shard {
namespace {

using namespace attn;

constexpr size_t kMostSumsInLayer = 2;

bool isResidual(OpOperand &use) {
  auto adder = dyn_cast<InPlace>(use.getOwner());
  return adder && !adder.getResidualMutable().empty() && &adder.getResidualMutable()[0] == &use;
}

/// Whether the op's result is linear in that operand, but for terms that it adds.
bool isLinearIn(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto gate = dyn_cast<GateOp>(op)) {
    const Gating gating = Gating::of(gate);
    return &use == &gate.getUpMutable() && gating.limit == 0 && gating.offset == 0 &&
           gating.function != GateFunction::Drelu;
  }
  return isa<AddOp, BiasAddOp, ScaleOp, ScaleByOp, SelectRowsOp>(op);
}

int64_t countWeights(const PartialSums::Products &products) {
  int64_t count = 0;
  for (Operation *op : products)
    for (const Type type : op->getOperandTypes())
      if (auto weight = dyn_cast<ParameterType>(type))
        count += llvm::product_of(weight.getShape());
  return count;
}

/// A term that nothing else reads stays, times 0: all ranks must keep the same caches and sums.
void dropTerm(OpOperand &use, function_ref<void()> erase) {
  if (!use.get().hasOneUse())
    return erase();
  ImplicitLocOpBuilder builder(use.getOwner()->getLoc(), use.getOwner());
  use.set(ScaleOp::create(builder, use.get(), 0.0F));
}

} // namespace

PartialSums::PartialSums(Block &block, const Products &divided) : divided_(divided) {
  for (Operation &op : block) {
    Products sources;
    if (divided.contains(&op))
      sources.insert(&op);
    for (const Value operand : op.getOperands())
      if (isPartial(operand) && goesOn(operand))
        sources.insert_range(sources_.find(operand)->second);
    if (!sources.empty())
      sources_[op.getResult(0)] = std::move(sources);
  }
}

bool PartialSums::goesOn(Value value) const {
  if (!value.hasOneUse())
    return false;
  OpOperand &use = *value.use_begin();
  if (!isResidual(use))
    return isLinearIn(use);
  auto gate = dyn_cast<GateOp>(use.getOwner());
  return divided_.contains(use.getOwner()) ||
         (gate && isPartial(gate.getUp()) && goesOn(gate.getUp()));
}

PartialSums::Products PartialSums::excess() const {
  std::map<int64_t, SmallVector<Products>> sumsByLayer;
  for (const auto &[value, products] : sources_)
    if (Operation *last = products.front(); !goesOn(value) && !isa<EmbedOp>(last))
      sumsByLayer[layerOf(last).value_or(-1)].push_back(products);
  Products repeated;
  for (SmallVector<Products> &sums : llvm::make_second_range(sumsByLayer)) {
    while (sums.size() > kMostSumsInLayer) {
      const Products *lightest = std::ranges::min_element(sums, {}, countWeights);
      repeated.insert_range(*lightest);
      sums.erase(lightest);
    }
  }
  return repeated;
}

void PartialSums::dropWholeTerms(Operation *op) const {
  const auto bypass = [&](Value kept) {
    op->getResult(0).replaceAllUsesWith(kept);
    op->dropAllReferences(); // it is erased with all that is dead
  };
  if (auto add = dyn_cast<BiasAddOp>(op))
    return bypass(add.getInput());
  if (auto linear = dyn_cast<LinearOp>(op))
    linear.getBiasMutable().clear();
  if (auto experts = dyn_cast<ExpertsOp>(op); experts && !experts.getAllExperts())
    experts.getDownBiasMutable().clear();
  for (OpOperand &use : op->getOpOperands()) {
    if (isPartial(use.get()))
      continue;
    if (isResidual(use))
      return dropTerm(use, [&] { cast<InPlace>(op).getResidualMutable().clear(); });
    if (isa<AddOp>(op))
      return dropTerm(use, [&] { bypass(op->getOperand(1 - use.getOperandNumber())); });
  }
}

void PartialSums::complete(bool isFirstRank) const {
  SmallVector<Value> ends;
  for (const Value value : llvm::make_first_range(sources_))
    if (!goesOn(value))
      ends.push_back(value);
  for (Value value : ends) {
    ImplicitLocOpBuilder builder(value.getLoc(), value.getDefiningOp()->getNextNode());
    auto sum = AllReduceOp::create(builder, value);
    value.replaceAllUsesExcept(sum, sum);
  }
  if (!isFirstRank)
    for (const Value value : llvm::make_first_range(sources_))
      dropWholeTerms(value.getDefiningOp());
}

} // namespace attnc::shard
