#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

#include <llvm/ADT/MapVector.h>

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_SINKROWSELECTION
#include "passes/passes.h.inc"

namespace {

using namespace attn;

/// Whether the op could work on selected rows alone. Only a tensor of rank 2 can have its rows
/// selected, so any other, such as routes, must be computed for those rows in the first place.
bool isTokenWise(Operation *op, bool mayLookBack = true) {
  return isa_and_present<TokenWise>(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
           auto tensor = dyn_cast<ActivationType>(operand.getType());
           return !tensor || tensor.getRank() == 2 ||
                  (mayLookBack && operand.hasOneUse() &&
                   isTokenWise(operand.getDefiningOp(), false));
         });
}

/// Only these cost enough to be reported.
bool readsMatrix(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), [](Type type) {
    auto weight = dyn_cast<ParameterType>(type);
    return weight && weight.getPacking();
  });
}

struct SinkRowSelection : impl::SinkRowSelectionBase<SinkRowSelection> {
  /// Selections, and the ops whose rows are read only by them, each with the sequence that selects.
  using Selected = llvm::MapVector<Operation *, Value>;

  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    const Selected selected = findSelected(getOperation().front());
    DenseMap<std::pair<Value, Value>, Value> selections;
    for (auto [op, sequence] : llvm::reverse(selected)) {
      if (auto selection = dyn_cast<SelectRowsOp>(op)) {
        if (selected.contains(selection.getInput().getDefiningOp())) {
          selection.replaceAllUsesWith(selection.getInput());
          selection.erase();
        }
        continue;
      }

      OpBuilder builder(op);
      for (OpOperand &operand : op->getOpOperands()) {
        Value rows = operand.get();
        if (!isa<ActivationType>(rows.getType()) || tensorTypeOf(rows).getDim(0) != kTokens)
          continue;
        Value &selection = selections[{rows, sequence}];
        if (!selection)
          selection = SelectRowsOp::create(builder, op->getLoc(), rows, sequence);
        operand.set(selection);
      }
      Value result = op->getResult(0);
      SmallVector<Extent, 3> shape(tensorTypeOf(result).getShape());
      shape.front() = kOutputs;
      result.setType(ActivationType::get(&getContext(), shape));
      if (readsMatrix(op))
        reportApplied(*this, op, localName(op) + " computes only the rows whose logits are wanted");
    }
  }

  /// Last op first, so that an op is decided after all its users.
  Selected findSelected(Block &block) {
    Selected selected;
    for (Operation &op : llvm::reverse(block)) {
      if (auto selection = dyn_cast<SelectRowsOp>(op))
        selected[selection] = selection.getSequence();
      if (!isTokenWise(&op) || op.use_empty())
        continue;
      const auto sequences = llvm::map_to_vector(
          op.getUsers(), [&](Operation *user) { return selected.lookup(user); });
      if (sequences.front() && llvm::all_equal(sequences))
        selected[&op] = sequences.front();
      else if (readsMatrix(&op) && llvm::any_of(sequences, [](Value each) { return !!each; }))
        reportMissed(*this, &op, localName(&op) + " computes every row: another user needs them");
    }
    return selected;
  }
};

} // namespace
} // namespace attnc
