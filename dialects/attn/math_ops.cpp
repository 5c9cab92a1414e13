#include "dialects/attn/constraints.h"

using namespace mlir;

namespace attnc::attn {
namespace {

/// For an op whose result has the shape of its first operand.
void buildShapeKeeping(OperationState &state, ValueRange operands) {
  state.addOperands(operands);
  state.addTypes(tensorTypeOf(operands.front()).getContiguous());
}

LogicalResult verifyBinary(Operation *op) {
  if (failed(expectShape(op, "C1", "the second operand", op->getOperand(1),
                         shapeOf(op->getOperand(0)))))
    return failure();
  return expectShapeKept(op, "C1");
}

LogicalResult verifyNorm(Operation *op) {
  const SmallVector<Extent, 4> shape = shapeOf(op->getOperand(0));
  if (shape.size() != 2 && shape.size() != 3)
    return violate(op, "C1") << "expected the input to have rank 2 or 3";
  if (failed(expectShape(op, "C2", "the gain", op->getOperand(1), shape.back())))
    return failure();
  return expectShapeKept(op, "C3");
}

SmallVector<Extent, 3> productShape(ActivationType a, ActivationType b, bool transposeB) {
  return {a.getDim(0), a.getDim(1), b.getDim(transposeB ? 1 : 2)};
}

} // namespace

void EmbedOp::build(OpBuilder &builder, OperationState &state, Value table, Value sequence) {
  state.addOperands({table, sequence});
  state.addTypes(ActivationType::get(builder.getContext(), {kTokens, shapeOf(table).back()}));
}

LogicalResult EmbedOp::verify() {
  const ParameterType table = getTable().getType();
  return failure(
      failed(expectShape(*this, "C1", "the result", getResult(), {kTokens, table.getColumns()})) ||
      failed(expectPart(*this, "C2", table.getRows(), getFirstToken(), getAllTokens())));
}

void RmsNormOp::build(OpBuilder &builder, OperationState &state, Value input, Value gain,
                      float epsilon) {
  buildShapeKeeping(state, {input, gain});
  state.getOrAddProperties<Properties>().epsilon = builder.getF32FloatAttr(epsilon);
}

LogicalResult RmsNormOp::verify() {
  return failure(
      failed(verifyNorm(*this)) ||
      failed(expectShape(*this, "C3", "the residual", getResidual(), shapeOf(getInput()))));
}

void LayerNormOp::build(OpBuilder &builder, OperationState &state, Value input, Value gain,
                        Value bias, float epsilon) {
  buildShapeKeeping(state, {input, gain, bias});
  state.getOrAddProperties<Properties>().epsilon = builder.getF32FloatAttr(epsilon);
}

LogicalResult LayerNormOp::verify() {
  return failure(failed(verifyNorm(*this)) ||
                 failed(expectShape(*this, "C2", "the bias", getBias(), shapeOf(getGain()))));
}

void LinearOp::build(OpBuilder &builder, OperationState &state, Value input, Value matrix) {
  state.addOperands({input, matrix});
  state.getOrAddProperties<Properties>().operandSegmentSizes = {1, 1, 0, 0, 0};
  state.addTypes(
      ActivationType::get(builder.getContext(), {shapeOf(input).front(), shapeOf(matrix).front()}));
}

LogicalResult LinearOp::verify() {
  const Extent rows = getInput().getType().getDim(0);
  const int64_t n = getMatrix().getType().getRows();
  const int64_t k = getMatrix().getType().getColumns();
  if (failed(expectShape(*this, "C1", "the input", getInput(), {rows, k})))
    return failure();

  const Extent width = getSwiglu() ? getType().getShape().back() : n;
  if (getSwiglu() &&
      (!width.isConstant() || InterleaveRowsOp::getInterleavedRows(width.factor) != n))
    return violate(*this, "C2") << "with swiglu, a matrix of " << n << " rows does not give "
                                << width.str() << " columns";
  if (!getSwiglu() && Gating::of(*this) != Gating())
    return violate(*this, "C6") << "expected swiglu, since it has a gate's settings";
  return failure(failed(expectShape(*this, "C2", "the result", getResult(), {rows, width})) ||
                 failed(expectNorm(*this, "C3", getNormGain(), getNormEpsilonAttr(), k)) ||
                 failed(expectShape(*this, "C4", "the bias", getBias(), Extent(n))) ||
                 failed(expectShape(*this, "C5", "the residual", getResidual(), {rows, width})));
}

void HeadLinearOp::build(OpBuilder &builder, OperationState &state, Value input, Value matrices) {
  state.addOperands({input, matrices});
  const ParameterType stack = weightTypeOf(matrices);
  state.addTypes(
      ActivationType::get(builder.getContext(), {kTokens, stack.getCount(), stack.getRows()}));
}

LogicalResult HeadLinearOp::verify() {
  const ParameterType stack = getMatrices().getType();
  return failure(failed(expectShape(*this, "C1", "the input", getInput(),
                                    {kTokens, stack.getCount(), stack.getColumns()})) ||
                 failed(expectShape(*this, "C2", "the result", getResult(),
                                    {kTokens, stack.getCount(), stack.getRows()})));
}

void BiasAddOp::build(OpBuilder &, OperationState &state, Value input, Value bias) {
  buildShapeKeeping(state, {input, bias});
}

LogicalResult BiasAddOp::verify() {
  return failure(
      failed(expectRank(*this, "C1", "the input", getInput(), 2)) ||
      failed(expectShape(*this, "C1", "the bias", getBias(), shapeOf(getInput()).back())) ||
      failed(expectShapeKept(*this, "C2")));
}

void GemmOp::build(OpBuilder &builder, OperationState &state, Value a, Value b, bool transposeB) {
  state.addOperands({a, b});
  if (transposeB)
    state.getOrAddProperties<Properties>().transpose_b = builder.getUnitAttr();
  state.addTypes(ActivationType::get(builder.getContext(),
                                     productShape(tensorTypeOf(a), tensorTypeOf(b), transposeB)));
}

LogicalResult GemmOp::verify() {
  if (failed(expectRank(*this, "C1", "a", getA(), 3)) ||
      failed(expectRank(*this, "C1", "b", getB(), 3)))
    return failure();
  const ActivationType a = getA().getType();
  const ActivationType b = getB().getType();
  SmallVector<Extent, 3> expected(b.getShape());
  expected[getTransposeB() ? 2 : 1] = a.getDim(2);
  if (failed(expectShape(*this, "C1", "b", getB(), expected)))
    return failure();
  if (!isMultipleOf(a.getDim(0), b.getDim(0)))
    return violate(*this, "C2") << "a's batch of " << a.getDim(0).str()
                                << " is not a constant multiple of b's " << b.getDim(0).str();
  for (ActivationType operand : {a, b})
    if (!canRead(operand))
      return violate(*this, "C3") << "one of the last two strides of " << operand
                                  << " must be 1; copy it with attn.contiguous";
  if (a.getDim(2) == kOutputs)
    return violate(*this, "C5") << "expected no sum over R, since a step may want no logits";
  return expectShape(*this, "C4", "the result", getResult(), productShape(a, b, getTransposeB()));
}

void ScaleOp::build(OpBuilder &builder, OperationState &state, Value input, float factor) {
  buildShapeKeeping(state, input);
  state.getOrAddProperties<Properties>().factor = builder.getF32FloatAttr(factor);
}

LogicalResult ScaleOp::verify() { return expectShapeKept(*this, "C1"); }

OpFoldResult ScaleOp::fold(FoldAdaptor) {
  return getFactor() == 1 && getInput().getType() == getType() ? getInput() : Value();
}

void SiluOp::build(OpBuilder &, OperationState &state, Value input) {
  buildShapeKeeping(state, input);
}

LogicalResult SiluOp::verify() { return expectShapeKept(*this, "C1"); }

void ReluOp::build(OpBuilder &, OperationState &state, Value input) {
  buildShapeKeeping(state, input);
}

LogicalResult ReluOp::verify() { return expectShapeKept(*this, "C1"); }

void GeluOp::build(OpBuilder &, OperationState &state, Value input) {
  buildShapeKeeping(state, input);
}

LogicalResult GeluOp::verify() { return expectShapeKept(*this, "C1"); }

void SoftCapOp::build(OpBuilder &builder, OperationState &state, Value input, float factor) {
  buildShapeKeeping(state, input);
  state.getOrAddProperties<Properties>().factor = builder.getF32FloatAttr(factor);
}

LogicalResult SoftCapOp::verify() {
  if (getFactor() <= 0)
    return violate(*this, "C2") << "expected a positive bound";
  return expectShapeKept(*this, "C1");
}

void SoftmaxOp::build(OpBuilder &, OperationState &state, Value input, Value sinks, Value beside) {
  buildShapeKeeping(state, input);
  for (const Value optional : {sinks, beside})
    if (optional)
      state.addOperands(optional);
  state.getOrAddProperties<Properties>().operandSegmentSizes = {1, sinks ? 1 : 0, beside ? 1 : 0};
}

LogicalResult SoftmaxOp::verify() {
  return failure(
      failed(expectRank(*this, "C1", "the input", getInput(), 3)) ||
      failed(expectShapeKept(*this, "C2")) ||
      failed(expectShape(*this, "C2", "beside", getBeside(), shapeOf(getInput()))) ||
      failed(expectShape(*this, "C3", "the sinks", getSinks(), shapeOf(getInput()).front())));
}

void AddOp::build(OpBuilder &, OperationState &state, Value lhs, Value rhs) {
  buildShapeKeeping(state, {lhs, rhs});
}

LogicalResult AddOp::verify() { return verifyBinary(*this); }

void MulOp::build(OpBuilder &, OperationState &state, Value lhs, Value rhs) {
  buildShapeKeeping(state, {lhs, rhs});
}

LogicalResult MulOp::verify() { return verifyBinary(*this); }

void GateOp::build(OpBuilder &builder, OperationState &state, Value gate, Value up,
                   const Gating &gating) {
  state.addOperands({gate, up});
  state.addTypes(tensorTypeOf(up).getContiguous());
  auto &properties = state.getOrAddProperties<Properties>();
  properties.gate_function = GateFunctionAttr::get(builder.getContext(), gating.function);
  properties.gate_slope = builder.getF32FloatAttr(gating.slope);
  properties.gate_limit = builder.getF32FloatAttr(gating.limit);
  properties.up_offset = builder.getF32FloatAttr(gating.offset);
  properties.gate_threshold = builder.getF32FloatAttr(gating.threshold);
}

LogicalResult GateOp::verify() {
  const SmallVector<Extent, 4> shape = shapeOf(getUp());
  SmallVector<Extent, 4> gates = shape;
  if (shapeOf(getGate()).back() == 1)
    gates.back() = 1;
  return failure(failed(expectShape(*this, "C1", "the gate", getGate(), gates)) ||
                 failed(expectShape(*this, "C2", "the result", getResult(), shape)) ||
                 failed(expectShape(*this, "C2", "the residual", getResidual(), shape)));
}

void ScaleByOp::build(OpBuilder &, OperationState &state, Value input, Value factor) {
  buildShapeKeeping(state, {input, factor});
}

LogicalResult ScaleByOp::verify() {
  return failure(failed(expectShape(*this, "C1", "the factor", getFactor(), Extent(1))) ||
                 failed(expectShapeKept(*this, "C2")));
}

void ScaleByPositionOp::build(OpBuilder &builder, OperationState &state, Value input,
                              Value sequence, float beta, int64_t period, int64_t offset) {
  buildShapeKeeping(state, {input, sequence});
  auto &properties = state.getOrAddProperties<Properties>();
  properties.beta = builder.getF32FloatAttr(beta);
  properties.period = builder.getI64IntegerAttr(period);
  properties.offset = builder.getI64IntegerAttr(offset);
}

LogicalResult ScaleByPositionOp::verify() {
  return failure(failed(expectShape(*this, "C1", "the input", getInput(),
                                    {kTokens, shapeOf(getInput()).back().factor})) ||
                 failed(expectShapeKept(*this, "C1")));
}

} // namespace attnc::attn
