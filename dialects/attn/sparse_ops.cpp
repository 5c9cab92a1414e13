#include "dialects/attn/constraints.h"

using namespace mlir;

namespace attnc::attn {

void SparseFfnOp::build(OpBuilder &, OperationState &state, Value input,
                        const NeuronMatrices &matrices) {
  state.addOperands({input, matrices.gate, matrices.down});
  if (matrices.up)
    state.addOperands(matrices.up);
  state.getOrAddProperties<Properties>().operandSegmentSizes = {1, 1, 1, matrices.up ? 1 : 0};
  state.addTypes(tensorTypeOf(input).getContiguous());
}

LogicalResult SparseFfnOp::verify() {
  Operation *op = *this;
  if (failed(expectTokenRows(op, "the input", getInput())))
    return failure();
  const SmallVector<Extent, 4> shape = shapeOf(getInput());
  const Extent neurons = getGate().getType().getRows();
  for (const Value matrix : {Value(getGate()), Value(getUp()), Value(getDown())})
    if (failed(expectShape(op, "C1", "a matrix", matrix, {neurons, shape[1]})))
      return failure();
  for (const Value vector : {Value(getGateBias()), Value(getUpBias()), Value(getFloors())})
    if (failed(expectShape(op, "C2", "a bias or the floors", vector, neurons)))
      return failure();
  if (PackOp down = packOf(getDown()); (down && !down.getByRows()) || (getUpBias() && !getUp()))
    return violate(op, "C4") << "expected down to be packed by_rows, and up_bias only with up";
  return failure(failed(expectShape(op, "C2", "wanted", getWanted(), {shape[0], neurons})) ||
                 failed(expectShapeKept(op, "C3")) ||
                 failed(expectShape(op, "C3", "the residual", getResidual(), shape)));
}

void TransposedOp::build(OpBuilder &builder, OperationState &state, Value input) {
  state.addOperands(input);
  const ParameterType type = weightTypeOf(input);
  const std::array shape = {type.getColumns(), type.getRows()};
  state.addTypes(ParameterType::get(builder.getContext(), shape, std::nullopt));
}

LogicalResult TransposedOp::verify() {
  const ParameterType input = getInput().getType();
  return failure(failed(expectRank(*this, "C1", "the input", getInput(), 2)) ||
                 failed(expectShape(*this, "C1", "the result", getResult(),
                                    {input.getColumns(), input.getRows()})));
}

void SortRowsOp::build(OpBuilder &, OperationState &state, Value input, Value keys) {
  state.addOperands({input, keys});
  state.addTypes(input.getType());
}

LogicalResult SortRowsOp::verify() {
  if (getType().isStack())
    return violate(*this, "C1") << "expected a matrix or a vector, not a stack";
  return expectShape(*this, "C1", "the keys", getKeys(), Extent(getType().getRows()));
}

} // namespace attnc::attn
