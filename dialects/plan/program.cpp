// The ops that give a program its structure, and what holds between its launches.

#include "dialects/plan/ops.h"

#include <llvm/ADT/DenseSet.h>

#include <map>
#include <tuple>

namespace attnc::plan {
namespace {

using attn::Extent;
using attn::tensorTypeOf;
using mlir::LogicalResult;

/// A sum of extents. The coefficients are wide enough for any product of a size and a stride.
class Polynomial {
public:
  void add(__int128 multiple, Extent lhs, Extent rhs = 1) {
    terms_[{lhs.tokens + rhs.tokens, lhs.outputs + rhs.outputs, lhs.keys + rhs.keys}] +=
        multiple * lhs.factor * rhs.factor;
  }

  bool hasNegativeTerm() const {
    return llvm::any_of(terms_, [](const auto &term) { return term.second < 0; });
  }

private:
  std::map<std::tuple<int, int, int>, __int128> terms_;
};

/// Whether the shape is one token's values, repeated for each token or each wanted token.
bool isPerToken(attn::ActivationType type) {
  const Extent size = attn::countElements(type.getShape());
  return size.tokens + size.outputs == 1 && size.keys == 0;
}

LogicalResult verifyCacheOrder(ProgramOp program) {
  const mlir::SymbolTable symbols(program->getParentOp());
  llvm::DenseSet<mlir::Attribute> appended;
  for (Launch launch : program.getOps<Launch>()) {
    const auto layer = launch->getAttrOfType<mlir::FlatSymbolRefAttr>("layer");
    if (!layer)
      continue;
    if (!symbols.lookup<attn::CacheLayerOp>(layer.getAttr()))
      return launch.emitOpError("C3: expected ") << layer << " to be an attn.cache_layer";
    const bool writes = llvm::isa<attn::WritesState>(*launch);
    if (writes && !appended.insert(layer).second)
      return launch.emitOpError("C3: appends to ") << layer << " again";
    if (!appended.contains(layer))
      return launch.emitOpError("C3: reads ") << layer << " before a plan.cache_append to it";
  }
  return mlir::success();
}

} // namespace

bool isPrintable(llvm::StringRef name) {
  return llvm::none_of(name, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; });
}

LogicalResult verifyLaunch(mlir::Operation *op) {
  if (!isPrintable(llvm::cast<Launch>(op).getLaunchName()))
    return op->emitOpError("expected no control characters in the name");
  return mlir::success();
}

Producer producerOf(mlir::Value value) {
  if (auto view = value.getDefiningOp<ViewOp>())
    value = view.getBuffer();
  return value.getDefiningOp<Producer>();
}

mlir::OpOperand *residualOf(mlir::Operation *launch) {
  auto adder = llvm::dyn_cast<attn::InPlace>(launch);
  return adder && !adder.getResidualMutable().empty() ? &adder.getResidualMutable()[0] : nullptr;
}

Extent bufferSize(Producer producer) {
  return attn::countElements(tensorTypeOf(producer->getResult(0)).getShape());
}

bool needsOneSequence(Launch launch) {
  // A product over the tokens leaves a result without them, and one between tokens has them twice.
  // So only a softmax can mix them without its shapes showing it.
  if (auto softmax = llvm::dyn_cast<SoftmaxOp>(*launch);
      softmax && !softmax.getType().getShape().back().isConstant())
    return true;
  const auto mixesTokens = [](mlir::Type type) {
    auto tensor = llvm::dyn_cast<attn::ActivationType>(type);
    return tensor && !isPerToken(tensor);
  };
  return llvm::any_of(launch->getOperandTypes(), mixesTokens) ||
         llvm::any_of(launch->getResultTypes(), mixesTokens);
}

bool isWeightOp(mlir::Operation *op) {
  return llvm::isa_and_present<attn::AttnDialect>(op->getDialect()) && op->getNumResults() == 1 &&
         llvm::isa<attn::ParameterType>(op->getResult(0).getType());
}

mlir::Value ProgramOp::getLogits() { return llvm::cast<ReturnOp>(getBody()->back()).getLogits(); }

mlir::Value ProgramOp::getStates() { return llvm::cast<ReturnOp>(getBody()->back()).getStates(); }

mlir::Value ProgramOp::getGivenStates() {
  auto inputs = getOps<InputOp>();
  return inputs.empty() ? mlir::Value() : (*inputs.begin()).getResult();
}

int64_t ProgramOp::getVocabSize() {
  if (const mlir::Value logits = getLogits())
    return tensorTypeOf(logits).getDim(1).factor;
  return attn::vocabularyOf(*getOps<EmbedOp>().begin());
}

LogicalResult ProgramOp::verifyRegions() {
  if ((*(*this)->getBlock()->getOps<ProgramOp>().begin() == *this) == getPredictor())
    return emitOpError(getPredictor() ? "C1: is a predictor, but follows no program"
                                      : "C1: is the module's second program; keep one");
  if (!llvm::isa<ReturnOp>(getBody()->back()))
    return emitOpError("C2: must end with plan.return");
  if (!getLogits() && getOps<EmbedOp>().empty())
    return emitOpError("C5: has neither logits nor an embedding table");
  if (llvm::range_size(getOps<InputOp>()) != (getPredictor() ? 1 : 0) ||
      (getPredictor() && !llvm::isa<InputOp>(**getOps<Producer>().begin())))
    return emitOpError(
        "C6: must begin with one plan.input if it is a predictor, and else has none");

  for (mlir::Operation &op : *getBody()) {
    if (!llvm::isa_and_present<PlanDialect>(op.getDialect()) && !isWeightOp(&op))
      return op.emitOpError("C2: is neither a plan op nor part of a weight's expression");
    if (auto launch = llvm::dyn_cast<Launch>(op); launch && getRagged() && needsOneSequence(launch))
      return op.emitOpError("C4: needs the step to be one sequence, but the program is ragged");
    if (auto embed = llvm::dyn_cast<EmbedOp>(op)) {
      const int64_t rows = attn::vocabularyOf(embed);
      if (rows < getVocabSize())
        return op.emitOpError("C5: has ") << rows << " rows for " << getVocabSize() << " logits";
    }
  }
  return verifyCacheOrder(*this);
}

void SlotOp::getAsmResultNames(mlir::OpAsmSetValueNameFn setName) { setName(getResult(), "slot"); }

LogicalResult ViewOp::verify() {
  if (!getBuffer().getDefiningOp<Producer>())
    return emitOpError("C1: must view a launch's result");

  // What is left of the buffer after the view's last element.
  Polynomial spare;
  spare.add(1, attn::countElements(tensorTypeOf(getBuffer()).getShape()));
  spare.add(-1, getOffsetAttr().getInt());
  spare.add(-1, 1);
  for (auto [size, stride] : llvm::zip_equal(getType().getShape(), getType().getStrides())) {
    spare.add(-1, size, stride);
    spare.add(1, stride);
  }
  if (spare.hasNegativeTerm())
    return emitOpError("C2: may reach past the end of its buffer");
  return mlir::success();
}

LogicalResult ReturnOp::verify() {
  if (getOperands().empty())
    return emitOpError("C1: expected logits or hidden states");
  for (const mlir::Value result : getOperands()) {
    const attn::ActivationType type = tensorTypeOf(result);
    if (type.getRank() != 2 || !type.getDim(1).isConstant() ||
        (type.getDim(0) != attn::kOutputs && type.getDim(0) != attn::kTokens))
      return emitOpError("C1: expected ") << (result == getLogits() ? "logits" : "hidden states")
                                          << " of R x n or T x n, but they are " << type;
  }
  return mlir::success();
}

} // namespace attnc::plan
