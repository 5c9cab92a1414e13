#include "dialects/attn/constraints.h"
#include "runtime/format/panels.h"

using namespace mlir;

namespace attnc::attn {
namespace {

ParameterType partType(ParameterType whole, int64_t axis, ArrayRef<int64_t> bounds) {
  SmallVector<int64_t, 3> shape(whole.getShape());
  shape[axis] = 0;
  for (size_t i = 0; i < bounds.size(); i += 2)
    shape[axis] += bounds[i + 1] - bounds[i];
  return ParameterType::get(whole.getContext(), shape, whole.getPacking());
}

LogicalResult expectMessage(Operation *op) {
  if (failed(expectTokenRows(op, "the input", op->getOperand(0))))
    return failure();
  if (!tensorTypeOf(op->getOperand(0)).isContiguous())
    return violate(op, "C1") << "expected a contiguous input; copy it with attn.contiguous";
  return success();
}

} // namespace

void PartOp::build(OpBuilder &builder, OperationState &state, Value input, int64_t axis,
                   ArrayRef<int64_t> bounds) {
  state.addOperands(input);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.axis = builder.getI64IntegerAttr(axis);
  properties.bounds = builder.getDenseI64ArrayAttr(bounds);
  state.addTypes(partType(weightTypeOf(input), axis, bounds));
}

LogicalResult PartOp::verify() {
  const ParameterType whole = getInput().getType();
  const ArrayRef<int64_t> bounds = getBounds();
  if (getAxis() >= whole.getRank() || bounds.empty() || bounds.size() % 2 != 0 ||
      bounds.front() < 0 || bounds.back() > whole.getShape()[getAxis()] ||
      std::ranges::adjacent_find(bounds, std::greater_equal()) != bounds.end())
    return violate(*this, "C1") << "expected pairs of ascending bounds, within a dimension of "
                                << whole;
  if (const ParameterType expected = partType(whole, getAxis(), bounds); getType() != expected)
    return violate(*this, "C2") << "expected the result to be " << expected;
  if (whole.getPacking() && getAxis() == whole.getRank() - 1) {
    const int64_t step =
        attnrt::format::stepColumns(static_cast<attnrt::WeightType>(*whole.getPacking()));
    if (bounds.size() > 2 || bounds[0] % step != 0 ||
        (bounds[1] % step != 0 && bounds[1] != whole.getColumns()))
      return violate(*this, "C3") << "expected one stretch of columns, in steps of " << step;
  }
  const auto makesWeight = [](Operation *user) {
    return llvm::any_of(user->getResultTypes(), llvm::IsaPred<ParameterType>);
  };
  if (llvm::any_of(getResult().getUsers(), makesWeight))
    return violate(*this, "C4") << "expected no other weight to be made of it";
  return success();
}

void AllReduceOp::build(OpBuilder &, OperationState &state, Value input) {
  state.addOperands(input);
  state.addTypes(input.getType());
}

LogicalResult AllReduceOp::verify() {
  return failure(failed(expectMessage(*this)) || failed(expectShapeKept(*this, "C2")));
}

void GatherOp::build(OpBuilder &builder, OperationState &state, Value input, int64_t unit,
                     int64_t columns) {
  state.addOperands(input);
  state.getOrAddProperties<Properties>().unit = builder.getI64IntegerAttr(unit);
  state.addTypes(ActivationType::get(builder.getContext(), {shapeOf(input).front(), columns}));
}

LogicalResult GatherOp::verify() {
  if (failed(expectMessage(*this)))
    return failure();
  const SmallVector<Extent, 4> own = shapeOf(getInput());
  return expectShape(*this, "C2", "the result", getResult(),
                     {own[0], std::max(own[1].factor, shapeOf(getResult()).back().factor)});
}

} // namespace attnc::attn
