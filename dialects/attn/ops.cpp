#include "dialects/attn/ops.h"

#include "dialects/attn/constraints.h"
#include "dialects/attn/syntax.h"

using namespace mlir;
using namespace attnc::attn; // for the generated traits

#include "dialects/attn/traits.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/attn/ops.cpp.inc"

namespace attnc::attn {

void AttnDialect::registerOps() {
  addOperations<
#define GET_OP_LIST
#include "dialects/attn/ops.cpp.inc"
      >();
}

LogicalResult verifyKnownAttributes(Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return op->emitOpError() << "has no attribute " << attribute.getName();
  return success();
}

SmallVector<Extent, 4> shapeOf(Value value) {
  if (auto weight = dyn_cast<ParameterType>(value.getType()))
    return llvm::to_vector_of<Extent, 4>(weight.getShape());
  return llvm::to_vector<4>(tensorTypeOf(value).getShape());
}

LogicalResult expectShape(Operation *op, StringRef label, StringRef what, Value value,
                          ArrayRef<Extent> expected) {
  if (!value || llvm::equal(shapeOf(value), expected))
    return success();
  return violate(op, label) << "expected " << what << " to be " << formatShape(expected) << ", not "
                            << formatShape(shapeOf(value));
}

LogicalResult expectRank(Operation *op, StringRef label, StringRef what, Value value, size_t rank) {
  if (shapeOf(value).size() == rank)
    return success();
  return violate(op, label) << "expected " << what << " to have rank " << rank << ", not to be "
                            << formatShape(shapeOf(value));
}

LogicalResult expectShapeKept(Operation *op, StringRef label) {
  return expectShape(op, label, "the result", op->getResult(0), shapeOf(op->getOperand(0)));
}

LogicalResult expectTokenRows(Operation *op, StringRef what, Value value) {
  const SmallVector<Extent, 4> shape = shapeOf(value);
  if (shape.size() == 2 && (shape[0] == kTokens || shape[0] == kOutputs) && shape[1].isConstant())
    return success();
  return violate(op, "C1") << "expected " << what << " to be T x n or R x n, not "
                           << formatShape(shape);
}

LogicalResult expectPart(Operation *op, StringRef label, int64_t count,
                         std::optional<int64_t> first, std::optional<int64_t> all) {
  if (first.has_value() == all.has_value() && (!all || *first + count <= *all))
    return success();
  return violate(op, label) << "expected both the start and the whole's size or neither, with "
                            << count << " from the start within the whole";
}

LogicalResult expectNorm(Operation *op, StringRef label, Value gain, FloatAttr epsilon,
                         Extent width) {
  if (static_cast<bool>(gain) != static_cast<bool>(epsilon))
    return violate(op, label) << "expected both norm and norm_epsilon, or neither";
  return expectShape(op, label, "the norm's gain", gain, width);
}

} // namespace attnc::attn
