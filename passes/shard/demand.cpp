// For each op that treats heads or channels alone: what it needs of its operands, to give some
// columns of its result.

#include "passes/shard/demand.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/TypeSwitch.h>

#include <numeric>

using namespace mlir;

namespace attnc::shard {
namespace {

using namespace attn;

bool isWeight(Value value) { return isa<ParameterType>(value.getType()); }

int64_t headCount(Value heads) { return tensorTypeOf(heads).getDim(1).factor; }

/// The columns that are cut as one: a head's, or a single one of a plain row.
int64_t unitOf(Value value) {
  const ActivationType type = tensorTypeOf(value);
  return type.getRank() == 3 ? type.getDim(2).factor : 1;
}

/// A kernel gives each KV head as many queries, so the heads are within one group or whole groups.
Columns evenGroups(const Columns &heads, int64_t group, bool selectsTogether) {
  const Columns groups = heads.hull().runs(group);
  return groups.size() == 1 && !selectsTogether ? heads.hull() : groups.times(group);
}

bool selectsTogether(Attends op) {
  const VisibleKeys keys = op.getVisibleKeys();
  return keys.sketch || (keys.moba && keys.moba.getShare() == MobaShare::Group);
}

class Rule {
public:
  Rule(Operation *op, const Columns &demand) : op_(op), demand_(demand) {
    cut_.result = allOf(op->getResult(0));
    if (isPerToken(op->getResult(0)) || isa<CacheAppendOp>(op))
      llvm::TypeSwitch<Operation *>(op)
          .Case<LinearOp, HeadLinearOp, SliceOp, ReshapeOp, RmsNormOp, LayerNormOp, RopeOp, GateOp,
                BiasAddOp, CausalConvOp, CacheAppendOp, AttentionOp, LatentAttentionOp,
                TiedAttentionOp, DeltaRuleOp>([&](auto each) { apply(each); })
          .Case<ScaleOp, SiluOp, ReluOp, GeluOp, SoftCapOp, AddOp, MulOp, ScaleByOp,
                ScaleByPositionOp, SelectRowsOp, ContiguousOp>([&](auto) { elementwise(); });
  }

  Cut take() { return std::move(cut_); }

private:
  Columns demandedHeads() const { return demand_.runs(unitOf(op_->getResult(0))); }

  void keep(Value value, const Columns &columns, int64_t axis = 0) {
    cut_.keep(op_, value, columns, axis);
  }

  /// The result, and those tensors, are cut to the same heads.
  void giveHeads(const Columns &heads, std::initializer_list<Value> tensors) {
    cut_.result = heads.times(unitOf(op_->getResult(0)));
    for (const Value tensor : tensors)
      if (tensor)
        keep(tensor, heads.times(unitOf(tensor)));
  }

  void elementwise() {
    const auto tensors = llvm::make_filter_range(
        op_->getOperands(), [](Value operand) { return isa<ActivationType>(operand.getType()); });
    if (llvm::all_of(tensors, isPerToken))
      for (const Value tensor : tensors)
        giveHeads(demandedHeads(), {tensor});
  }

  void apply(LinearOp op) {
    const Columns rows = op.getSwiglu() ? interleavedRows(demand_) : demand_;
    Columns given = demand_;
    if (op.getSwiglu()) {
      constexpr int64_t kRun = InterleaveRowsOp::kRunRows;
      const Columns runs = demand_.hull().runs(kRun).times(kRun);
      given = {runs.bounds().front(), std::min(runs.bounds().back(), cut_.result.size())};
    }
    giveHeads(given, {op.getResidual()});
    keep(op.getMatrix(), op.getSwiglu() ? rows.hull() : rows);
    keep(op.getBias(), op.getSwiglu() ? rows.hull() : rows);
  }

  void apply(HeadLinearOp op) {
    giveHeads(demandedHeads(), {op.getInput()});
    keep(op.getMatrices(), demandedHeads());
  }

  void apply(SliceOp op) {
    if (op.getType().getRank() == 3)
      return giveHeads(demandedHeads(), {op.getInput()});
    cut_.result = demand_;
    keep(op.getInput(), demand_.shifted(op.getStart()));
  }

  void apply(ReshapeOp op) {
    if (!isPerToken(op.getInput()))
      return;
    const int64_t unit = std::lcm(unitOf(op.getInput()), unitOf(op));
    keep(op.getInput(), cut_.result = demand_.runs(unit).times(unit));
  }

  void apply(RmsNormOp op) {
    if (op.getType().getRank() == 3)
      elementwise();
  }

  void apply(LayerNormOp op) {
    if (op.getType().getRank() == 3)
      elementwise();
  }

  void apply(RopeOp op) { giveHeads(demandedHeads(), {op.getInput()}); }

  void apply(GateOp op) {
    // One value may gate a whole plain row.
    const bool isShared = op.getType().getRank() == 2 && allOf(op.getGate()) != cut_.result;
    giveHeads(demandedHeads(), {isShared ? Value() : op.getGate(), op.getUp(), op.getResidual()});
  }

  void apply(BiasAddOp op) {
    elementwise();
    keep(op.getBias(), demand_);
  }

  void apply(CausalConvOp op) {
    elementwise();
    keep(op.getFilter(), demand_, 1);
  }

  void apply(CacheAppendOp op) {
    cut_.result = demand_;
    for (const Value tensor : {Value(op.getKeys()), Value(op.getValues())})
      if (tensor)
        keep(tensor, demand_.times(unitOf(tensor)));
    keep(op.getGate(), demand_);
  }

  void apply(AttentionOp op) {
    const int64_t group = headCount(op) / allOf(op.getCache()).size();
    const Columns heads = evenGroups(demandedHeads(), group, selectsTogether(op));
    giveHeads(heads, {op.getQueries()});
    keep(op.getCache(), heads.runs(group));
    keep(op.getSinks(), heads);
  }

  void apply(LatentAttentionOp op) {
    const Columns heads = evenGroups(demandedHeads(), headCount(op), selectsTogether(op));
    giveHeads(heads, {op.getQueries()});
    for (const Value stack : {op.getKeyUp(), op.getValueUp(), op.getQueryDown()})
      keep(stack, heads);
  }

  void apply(TiedAttentionOp op) {
    giveHeads(demandedHeads(), {op.getQueries()});
    keep(op.getSinks(), demandedHeads());
  }

  void apply(DeltaRuleOp op) {
    const int64_t group = headCount(op) / headCount(op.getKeys());
    const Columns heads = evenGroups(demandedHeads(), group, false);
    giveHeads(heads, {op.getValues(), op.getGate(), op.getDecay(), op.getStrength()});
    for (const Value tensor : {op.getQueries(), op.getKeys()})
      keep(tensor, heads.runs(group).times(unitOf(tensor)));
    keep(op.getLogRate(), heads);
    keep(op.getDecayBias(), heads);
  }

  Operation *op_;
  const Columns &demand_;
  Cut cut_;
};

Columns neededOf(OpOperand &use, const Cut &cut) {
  for (const Cut::Operand &operand : cut.operands)
    if (operand.index == use.getOperandNumber())
      return operand.columns;
  return allOf(use.get());
}

/// A view has one stretch of what its input has, and a kernel reads all heads of a cache.
bool canRead(Operation *op, const Cuts &cuts) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
    const auto producer = cuts.find(use.get().getDefiningOp());
    if (producer == cuts.end())
      return true;
    const Columns needed = neededOf(use, cuts.at(op));
    return isa<KvCacheType>(use.get().getType()) ? producer->second.result == needed
                                                 : producer->second.result.find(needed).has_value();
  });
}

} // namespace

void Cut::keep(Operation *op, Value value, const Columns &columns, int64_t axis) {
  for (OpOperand &use : op->getOpOperands())
    if (value && use.get() == value &&
        !llvm::is_contained(llvm::map_range(operands, std::mem_fn(&Operand::index)),
                            use.getOperandNumber()))
      operands.push_back({use.getOperandNumber(), columns, axis});
}

Cuts followDemand(Block &block, const Cuts &given) {
  for (DenseSet<Operation *> repeated;;) {
    Cuts cuts = given;
    DenseMap<Value, Columns> demands;
    for (Operation &op : llvm::reverse(block)) {
      if (op.getNumResults() == 1 && isWeight(op.getResult(0)))
        continue;
      if (!cuts.contains(&op)) {
        const Value result = op.getResult(0);
        cuts[&op] = Rule(&op, repeated.contains(&op) ? allOf(result) : demands.at(result)).take();
      }
      for (OpOperand &use : op.getOpOperands())
        if (!isWeight(use.get()))
          demands[use.get()].add(neededOf(use, cuts.at(&op)));
    }
    const size_t before = repeated.size();
    for (Operation *op : llvm::make_first_range(cuts))
      if (!canRead(op, cuts))
        repeated.insert(op);
    if (repeated.size() == before)
      return cuts;
  }
}

HeadWidths headWidthsOf(Value value) {
  Operation *op = value.getDefiningOp();
  const auto among = [&](int64_t groups) {
    return HeadWidths{unitOf(value), allOf(value).size() / groups};
  };
  if (auto attention = dyn_cast_if_present<AttentionOp>(op))
    return among(allOf(attention.getCache()).size());
  if (auto rule = dyn_cast_if_present<DeltaRuleOp>(op))
    return among(headCount(rule.getKeys()));
  if (isa_and_present<LatentAttentionOp, TiedAttentionOp, HeadLinearOp>(op))
    return among(headCount(value));
  if (auto gate = dyn_cast_if_present<GateOp>(op))
    return headWidthsOf(gate.getUp());
  return isa_and_present<ReshapeOp, RmsNormOp>(op) ? headWidthsOf(op->getOperand(0)) : HeadWidths();
}

} // namespace attnc::shard
