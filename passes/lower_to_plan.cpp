#include "dialects/attn/names.h"
#include "dialects/plan/ops.h"
#include "passes/passes.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringMap.h>

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_LOWERTOPLAN
#include "passes/passes.h.inc"

namespace {

/// Appends the launches of one step function to a program.
class StepLowering {
public:
  StepLowering(plan::ProgramOp program, bool givesLogits)
      : builder_(OpBuilder::atBlockEnd(program.getBody())), givesLogits_(givesLogits) {}

  LogicalResult run(Block &step) {
    for (const BlockArgument states : step.getArguments().drop_front())
      places_[states].buffer =
          plan::InputOp::create(builder_, states.getLoc(), states.getType(), /*slot=*/Value());
    for (Operation &op : llvm::make_early_inc_range(step))
      if (failed(lowerAny(&op)))
        return failure();
    return success();
  }

private:
  /// Where an attn tensor's first element is.
  struct Place {
    Value buffer;
    int64_t offset = 0;
  };

  LogicalResult lowerAny(Operation *op) {
    if (plan::isWeightOp(op)) {
      op->moveBefore(builder_.getBlock(), builder_.getInsertionPoint());
      return success();
    }
    if (attn::isView(op)) {
      Place place = places_.at(op->getOperand(0));
      if (auto slice = dyn_cast<attn::SliceOp>(op))
        place.offset += slice.getStart();
      places_[op->getResult(0)] = place;
      return success();
    }
    if (auto attention = dyn_cast<attn::Attends>(op);
        attention && (!attention.getPrefillKernel() || !attention.getDecodeKernel()))
      return op->emitOpError("needs a kernel for each phase; run attn-select-kernels");
    if (auto repeat = dyn_cast<attn::RepeatHeadsOp>(op))
      lower(repeat);
    else if (auto results = dyn_cast<func::ReturnOp>(op))
      lower(results);
    else
      return lowerKernel(op);
    return success();
  }

  /// Generated: calls launch() with the op's arguments, or else refuse().
  LogicalResult lowerKernel(Operation *any);

  static LogicalResult refuse(Operation *op) {
    return op->emitOpError("has no kernel; a step may hold only ops of the attn dialect");
  }

  void lower(func::ReturnOp op) {
    const ValueRange results = op.getOperands();
    create<plan::ReturnOp>(op, givesLogits_ ? results.front() : Value(),
                           givesLogits_ && results.size() == 1 ? Value() : results.back());
  }

  /// [kv_heads, m, n] is viewed as [kv_heads, 1, m, n] and copied to [kv_heads, group, m, n].
  void lower(attn::RepeatHeadsOp op) {
    const attn::ActivationType input = op.getInput().getType();
    SmallVector<attn::Extent, 4> shape(input.getShape());
    SmallVector<attn::Extent, 4> strides(input.getStrides());
    shape.insert(shape.begin() + 1, 1);
    strides.insert(strides.begin() + 1, 1);
    const Value source =
        view(op.getInput(), attn::ActivationType::get(op.getContext(), shape, strides));
    shape[1] = op.getType().getDim(0).factor / input.getDim(0).factor;
    places_[op.getResult()].buffer = plan::CopyOp::create(
        builder_, op.getLoc(), attn::ActivationType::get(op.getContext(), shape), uniqueName(op),
        modelLayer(op), source, /*slot=*/Value());
  }

  /// Creates the launch that does `op`'s work, from `op`'s own operands and attributes.
  template <class PlanOp, class... Arguments>
  LogicalResult launch(Operation *op, Arguments... arguments) {
    if constexpr (PlanOp::template hasTrait<OpTrait::ZeroResults>()) {
      create<PlanOp>(op, uniqueName(op), modelLayer(op), arguments...);
    } else {
      const Value result = op->getResult(0);
      const Value buffer = create<PlanOp>(op, result.getType(), uniqueName(op), modelLayer(op),
                                          arguments..., /*slot=*/Value());
      places_[result].buffer = buffer;
    }
    return success();
  }

  template <class PlanOp, class... Arguments>
  PlanOp create(Operation *op, Arguments... arguments) {
    // Braces fix the order in which views are created, which a call's arguments would not.
    const std::tuple translated{translate(arguments)...};
    return std::apply([&](auto... all) { return PlanOp::create(builder_, op->getLoc(), all...); },
                      translated);
  }

  /// A tensor becomes its buffer or a view of that. Weights and attributes stay as they are.
  template <class Argument>
  auto translate(Argument argument) {
    if constexpr (std::is_convertible_v<Argument, Value>)
      return places_.contains(argument) ? view(argument, argument.getType()) : Value(argument);
    else
      return argument;
  }

  Value view(Value tensor, Type type) {
    const auto [buffer, offset] = places_.at(tensor);
    if (offset == 0 && type == buffer.getType())
      return buffer;
    Value &view = views_[{buffer, offset, type}];
    if (!view)
      view = plan::ViewOp::create(builder_, tensor.getLoc(), type, buffer, offset);
    return view;
  }

  /// Profiles and dumps tell launches apart by name, so the second "add" is "add.1".
  StringAttr uniqueName(Operation *op) {
    const std::string base = attn::opName(op);
    std::string name = base;
    while (!repeats_.try_emplace(name, 0).second)
      name = base + "." + std::to_string(++repeats_[base]);
    return builder_.getStringAttr(name);
  }

  IntegerAttr modelLayer(Operation *op) {
    const std::optional<int64_t> layer = attn::layerOf(op);
    return layer ? builder_.getI64IntegerAttr(*layer) : nullptr;
  }

  OpBuilder builder_;
  bool givesLogits_;
  DenseMap<Value, Place> places_;
  DenseMap<std::tuple<Value, int64_t, Type>, Value> views_;
  llvm::StringMap<int> repeats_;
};

#include "passes/lower_kernel.cpp.inc"

void eraseDeadOps(Block &step) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(step)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// Leaves the programs and the cache layers that they use.
void eraseAllBut(ArrayRef<plan::ProgramOp> programs, ModuleOp module) {
  DenseSet<Attribute> used;
  for (plan::ProgramOp program : programs)
    for (auto append : program.getOps<plan::CacheAppendOp>())
      used.insert(append.getLayerAttr().getAttr());
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    auto layer = dyn_cast<attn::CacheLayerOp>(op);
    if (layer ? !used.contains(layer.getSymNameAttr())
              : !llvm::is_contained(programs, dyn_cast<plan::ProgramOp>(op))) {
      op.dropAllUses();
      op.erase();
    }
  }
}

struct LowerToPlan : impl::LowerToPlanBase<LowerToPlan> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    attn::ModelOp model = attn::ModelOp::find(module);
    if (!model) {
      emitError(module.getLoc(), "expected an attn.model that names the step function, as in the "
                                 "output of `attnc --emit attn`");
      return signalPassFailure();
    }

    auto builder = OpBuilder::atBlockEnd(module.getBody());
    SmallVector<plan::ProgramOp> programs;
    for (func::FuncOp function : model.getFunctions()) {
      auto program = plan::ProgramOp::create(builder, model.getLoc(), model.getModelType(),
                                             model.getContextLength(), model.getOptLevel());
      program.setPredictor(!programs.empty());
      program.getRegion().emplaceBlock();
      eraseDeadOps(function.front());
      if (failed(StepLowering(program, !model.getEmbeds()).run(function.front())))
        return signalPassFailure();
      program.setRagged(llvm::none_of(program.getOps<plan::Launch>(), plan::needsOneSequence));
      programs.push_back(program);
    }
    eraseAllBut(programs, module);
  }
};

} // namespace
} // namespace attnc
