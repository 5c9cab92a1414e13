#include "passes/passes.h"
#include "passes/rewriting.h"
#include "passes/shard/division.h"
#include "passes/shard/partial_sums.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_SHARD
#include "passes/passes.h.inc"

namespace {

using namespace attn;
using namespace shard;

/// Cuts a block's ops where they stand, in order.
class Cutter {
public:
  Cutter(Block &block, const Cuts &cuts) : block_(block), cuts_(cuts) {}

  void run() {
    for (Operation &op : llvm::make_early_inc_range(block_))
      if (const auto cut = cuts_.find(&op); cut != cuts_.end())
        apply(&op, cut->second);
  }

private:
  static SmallVector<Extent, 3> shapeWith(Value value, int64_t columns) {
    SmallVector<Extent, 3> shape(tensorTypeOf(value).getShape());
    shape[1] = shape.size() == 3 ? columns / shape[2].factor : columns;
    return shape;
  }

  /// A view of what is needed, among the columns that the value has been left.
  Value view(ImplicitLocOpBuilder &builder, Value value, const Columns &needed) const {
    const Columns held = held_.lookup_or(value, allOf(value));
    if (held == needed)
      return value;
    const ActivationType type = tensorTypeOf(value);
    const SmallVector<Extent, 3> shape = shapeWith(value, needed.size());
    const Extent flat[] = {type.getDim(0), held.size()};
    if (!reshapeStrides(type.getShape(), type.getStrides(), flat))
      value = ContiguousOp::create(builder, value);
    value = builder.createOrFold<ReshapeOp>(value, flat);
    value = SliceOp::create(builder, value, *held.find(needed), needed.size());
    return builder.createOrFold<ReshapeOp>(value, shape);
  }

  Value part(Value weight, int64_t axis, const Columns &indices) {
    if (indices.size() == weightTypeOf(weight).getShape()[axis])
      return weight;
    for (Operation *user : weight.getUsers())
      if (auto known = dyn_cast<PartOp>(user);
          known && known.getAxis() == axis && known.getBounds() == indices.bounds())
        return known;
    ImplicitLocOpBuilder builder(weight.getLoc(), weight.getDefiningOp()->getNextNode());
    return PartOp::create(builder, weight, axis, indices.bounds());
  }

  /// Says where the op's table or stacks begin in the whole, before they are cut.
  static void notePart(Operation *op, const Cut &cut) {
    if (cut.operands.empty() || cut.operands.front().axis != 0)
      return;
    const int64_t first = cut.operands.front().columns.bounds().front();
    if (auto embed = dyn_cast<EmbedOp>(op)) {
      embed.setFirstToken(first);
      embed.setAllTokens(embed.getTable().getType().getRows());
    } else if (auto experts = dyn_cast<ExpertsOp>(op)) {
      experts.setFirstExpert(first);
      experts.setAllExperts(experts.getDown().getType().getCount());
    }
  }

  void apply(Operation *op, const Cut &cut) {
    notePart(op, cut);
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    for (const auto &[index, columns, axis] : cut.operands) {
      const Value operand = op->getOperand(index);
      if (isa<ParameterType>(operand.getType()))
        op->setOperand(index, part(operand, axis, columns));
      else if (isPerToken(operand))
        op->setOperand(index, view(builder, operand, columns));
    }
    if (auto append = dyn_cast<CacheAppendOp>(op))
      return append.getDeclaration().setHeads(cut.result.size());
    if (op->getNumResults() == 0)
      return;

    Value result = op->getResult(0);
    if (auto slice = dyn_cast<SliceOp>(op);
        slice && !cut.operands.empty() && slice.getType().getRank() == 2)
      slice.setStart(0);
    if (isPerToken(result) && cut.result != allOf(result)) {
      result.setType(ActivationType::get(op->getContext(), shapeWith(result, cut.result.size())));
      held_[result] = cut.result;
    }
    if (isView(op))
      result.setType(inferViewType(op, tensorTypeOf(op->getOperand(0))));
  }

  Block &block_;
  const Cuts &cuts_;
  DenseMap<Value, Columns> held_;
};

/// Also the views that have come to change nothing.
void eraseNeedless(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isView(&op) && !isa<TransposeOp>(op) &&
        op.getOperand(0).getType() == op.getResult(0).getType())
      op.replaceAllUsesWith(op.getOperands().take_front());
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
  }
}

void shardBlock(Block &block, Rank rank, bool givesLogits) {
  eraseNeedless(block);
  Cuts given;
  PartialSums::Products divided;
  for (Operation &op : block)
    if (std::optional<Cut> cut = divide(&op, rank)) {
      given[&op] = *std::move(cut);
      divided.insert(&op);
    }
  for (Operation *repeated : PartialSums(block, divided).excess()) {
    divided.remove(repeated);
    given.erase(repeated);
  }

  Operation *results = block.getTerminator();
  const int64_t vocabulary = allOf(results->getOperand(0)).size();
  const auto logits = givesLogits ? shareOf(vocabulary, kVocabularyUnit, rank) : std::nullopt;
  Cut &returned = given[results];
  if (logits)
    returned.operands.push_back({0, *logits});
  Cutter(block, followDemand(block, given)).run();
  if (logits) {
    ImplicitLocOpBuilder builder(results->getLoc(), results);
    const Value own = builder.createOrFold<ContiguousOp>(results->getOperand(0));
    results->setOperand(0, GatherOp::create(builder, own, kVocabularyUnit, vocabulary));
  }
  PartialSums(block, divided).complete(rank.index == 0);
  eraseNeedless(block);
}

struct Shard : impl::ShardBase<Shard> {
  using Base::Base;

  void runOnOperation() override {
    ModelOp model = ModelOp::find(getOperation());
    if (!model || rank < 0 || rank >= ranks) {
      getOperation().emitError("expected an attn.model, and a rank from 0 to ranks - 1");
      return signalPassFailure();
    }
    if (ranks > 1)
      for (func::FuncOp function : model.getFunctions())
        shardBlock(function.front(), {rank, ranks}, !model.getEmbeds());
  }
};

} // namespace
} // namespace attnc
