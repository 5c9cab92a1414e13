#include "dialects/attn/constraints.h"

using namespace mlir;

namespace attnc::attn {
namespace {

SmallVector<Extent, 4> withRows(Value weight, int64_t rows) {
  SmallVector<Extent, 4> shape = shapeOf(weight);
  shape[weightTypeOf(weight).isStack() ? 1 : 0] = rows;
  return shape;
}

ParameterType typeWithRows(Value weight, int64_t rows) {
  SmallVector<int64_t, 3> shape(weightTypeOf(weight).getShape());
  shape[weightTypeOf(weight).isStack() ? 1 : 0] = rows;
  return ParameterType::get(weight.getContext(), shape, std::nullopt);
}

/// A value for each column of each matrix.
ParameterType importanceType(ParameterType matrix) {
  SmallVector<int64_t, 2> shape{matrix.getColumns()};
  if (matrix.isStack())
    shape.insert(shape.begin(), matrix.getCount());
  return ParameterType::get(matrix.getContext(), shape, std::nullopt);
}

SmallVector<Extent, 2> importanceShape(ParameterType matrix) {
  return llvm::to_vector_of<Extent, 2>(importanceType(matrix).getShape());
}

int64_t countRows(ValueRange weights) {
  int64_t rows = 0;
  for (Value weight : weights)
    rows += weightTypeOf(weight).getRows();
  return rows;
}

} // namespace

void WeightOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                     ArrayRef<int64_t> shape, StringRef file) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.name = builder.getStringAttr(name);
  if (!file.empty())
    properties.file = builder.getStringAttr(file);
  state.addTypes(ParameterType::get(builder.getContext(), shape, std::nullopt));
}

LogicalResult WeightOp::verify() {
  if (getName().empty())
    return violate(*this, "C1") << "expected the name of a tensor";
  if (getName().count('*') > (getType().isStack() ? 1 : 0))
    return violate(*this, "C2") << "expected at most one '*', and only in the name of a stack";
  if ((getPlusOne() || getOnes()) && (getType().getRank() != 1 || getPlusOne() == getOnes()))
    return violate(*this, "C3") << "expected one of plus_one and ones at most, and on a vector";
  return success();
}

void AdaptOp::build(OpBuilder &builder, OperationState &state, Value input, StringRef name,
                    int64_t adapter) {
  state.addOperands(input);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.name = builder.getStringAttr(name);
  properties.adapter = builder.getI64IntegerAttr(adapter);
  state.addTypes(input.getType());
}

LogicalResult AdaptOp::verify() {
  auto earlier = getInput().getDefiningOp<AdaptOp>();
  if (earlier ? earlier.getAdapter() >= getAdapter() : !getInput().getDefiningOp<WeightOp>())
    return violate(*this, "C1") << "expected an attn.weight, or the result of an earlier adapter";
  const bool isMatrix = getInput().getType().getShape().size() == 2;
  if (failed(
          expectShape(*this, "C2", "the result", getResult(),
                      isMatrix ? withRows(getInput(), getType().getRows()) : shapeOf(getInput()))))
    return failure();
  if (getName().count('*') > (getType().isStack() ? 1 : 0))
    return violate(*this, "C3") << "expected at most one '*', and only in the name of a stack";
  return success();
}

void ConcatRowsOp::build(OpBuilder &, OperationState &state, ValueRange inputs) {
  state.addOperands(inputs);
  state.addTypes(typeWithRows(inputs.front(), countRows(inputs)));
}

LogicalResult ConcatRowsOp::verify() {
  if (getInputs().empty())
    return violate(*this, "C1") << "expected an input";
  Value first = getInputs().front();
  if (weightTypeOf(first).isStack())
    return violate(*this, "C1") << "expected matrices or vectors, not stacks";
  for (Value input : getInputs())
    if (failed(expectShape(*this, "C1", "an input", input,
                           withRows(first, weightTypeOf(input).getRows()))))
      return failure();
  return expectShape(*this, "C2", "the result", getResult(),
                     withRows(first, countRows(getInputs())));
}

OpFoldResult ConcatRowsOp::fold(FoldAdaptor) {
  return getInputs().size() == 1 ? getInputs().front() : nullptr;
}

void InterleaveRowsOp::build(OpBuilder &, OperationState &state, Value gate, Value up) {
  state.addOperands({gate, up});
  state.addTypes(typeWithRows(gate, getInterleavedRows(weightTypeOf(gate).getRows())));
}

LogicalResult InterleaveRowsOp::verify() {
  return expectShape(*this, "C1", "the result", getResult(),
                     withRows(getGate(), getInterleavedRows(getGate().getType().getRows())));
}

void HeadRowsOp::build(OpBuilder &builder, OperationState &state, Value input,
                       const HeadRows &rows) {
  state.addOperands(input);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.start = builder.getI64IntegerAttr(rows.start);
  std::array shape = {rows.heads, rows.count, weightTypeOf(input).getColumns()};
  if (rows.transpose) {
    properties.transpose = builder.getUnitAttr();
    std::swap(shape[1], shape[2]);
  }
  state.addTypes(ParameterType::get(builder.getContext(), shape, std::nullopt));
}

LogicalResult HeadRowsOp::verify() {
  const ParameterType input = getInput().getType();
  SmallVector<Extent, 4> shape = shapeOf(getResult());
  if (failed(expectRank(*this, "C1", "the input", getInput(), 2)) ||
      failed(expectRank(*this, "C1", "the result", getResult(), 3)))
    return failure();
  shape[getTranspose() ? 1 : 2] = input.getColumns();
  if (failed(expectShape(*this, "C1", "the result", getResult(), shape)))
    return failure();
  const int64_t heads = getType().getCount();
  const int64_t count = shape[getTranspose() ? 2 : 1].factor;
  if (input.getRows() % heads != 0 || getStart() + count > input.getRows() / heads)
    return violate(*this, "C2") << "cannot take " << count << " rows from " << getStart()
                                << " of each of " << heads << " heads in " << input.getRows();
  return success();
}

void TakeRowsOp::build(OpBuilder &builder, OperationState &state, Value input, int64_t start,
                       ArrayRef<int64_t> counts, ArrayRef<int64_t> strides) {
  state.addOperands(input);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.start = builder.getI64IntegerAttr(start);
  properties.counts = builder.getDenseI64ArrayAttr(counts);
  properties.strides = builder.getDenseI64ArrayAttr(strides);
  state.addTypes(typeWithRows(input, llvm::product_of(counts)));
}

LogicalResult TakeRowsOp::verify() {
  const ParameterType input = getInput().getType();
  if (input.isStack() || getCounts().empty() || getCounts().size() > 4 ||
      getCounts().size() != getStrides().size())
    return violate(*this, "C1") << "expected no stack, 1 to 4 counts, and a stride for each";
  int64_t last = getStart();
  int64_t rows = 1;
  for (const auto [count, stride] : llvm::zip_equal(getCounts(), getStrides())) {
    if (std::min(count, stride) < 1 || std::max(count, stride) > INT32_MAX ||
        last + (count - 1) * stride >= input.getRows())
      return violate(*this, "C1") << "expected positive counts and strides, that stay within "
                                  << input.getRows() << " rows";
    last += (count - 1) * stride;
    rows = std::min(rows * count, int64_t{1} << 31);
  }
  return expectShape(*this, "C2", "the result", getResult(), withRows(getInput(), rows));
}

void SliceColumnsOp::build(OpBuilder &builder, OperationState &state, Value input, int64_t start,
                           int64_t count) {
  state.addOperands(input);
  state.getOrAddProperties<Properties>().start = builder.getI64IntegerAttr(start);
  const std::array shape = {weightTypeOf(input).getRows(), count};
  state.addTypes(ParameterType::get(builder.getContext(), shape, std::nullopt));
}

LogicalResult SliceColumnsOp::verify() {
  if (failed(expectRank(*this, "C1", "the input", getInput(), 2)) ||
      failed(expectRank(*this, "C1", "the result", getResult(), 2)))
    return failure();
  const ParameterType input = getInput().getType();
  if (getStart() + getType().getColumns() > input.getColumns())
    return violate(*this, "C1") << "cannot take " << getType().getColumns() << " columns from "
                                << getStart() << " of " << input.getColumns();
  return expectShape(*this, "C1", "the result", getResult(),
                     withRows(getResult(), input.getRows()));
}

void ImportanceOp::build(OpBuilder &builder, OperationState &state, Value reader,
                         ValueRange sources, bool logits) {
  state.addOperands(reader);
  state.addOperands(sources);
  if (logits)
    state.getOrAddProperties<Properties>().logits = builder.getUnitAttr();
  state.addTypes(importanceType(weightTypeOf(reader)));
}

LogicalResult ImportanceOp::verify() {
  const ParameterType reader = getReader().getType();
  if (failed(expectRank(*this, "C1", "the reader", getReader(), reader.isStack() ? 3 : 2)) ||
      failed(expectShape(*this, "C1", "the result", getResult(), importanceShape(reader))))
    return failure();
  for (Value source : getSources()) {
    if (failed(expectShape(*this, "C2", "a source", source, withRows(source, reader.getColumns()))))
      return failure();
    if (const ParameterType type = weightTypeOf(source);
        type.isStack() && type.getCount() != reader.getCount())
      return violate(*this, "C2") << "a source has " << type.getCount()
                                  << " matrices, but the reader has " << reader.getCount();
  }
  const auto isImportance = [](OpOperand &use) {
    return isa<PackOp>(use.getOwner()) && use.getOperandNumber() == 1;
  };
  if (!llvm::all_of(getResult().getUses(), isImportance))
    return violate(*this, "C3") << "expected only attn.pack to use the result";
  return success();
}

void PackOp::build(OpBuilder &builder, OperationState &state, Value input, WeightType type) {
  state.addOperands(input);
  state.addTypes(ParameterType::get(builder.getContext(), weightTypeOf(input).getShape(), type));
}

LogicalResult PackOp::verify() {
  if (getImportance() && !getImportance().getDefiningOp<ImportanceOp>())
    return violate(*this, "C2") << "expected the importance to come from attn.importance";
  if (failed(expectShapeKept(*this, "C1")))
    return failure();
  const auto readsRows = [](Operation *user) {
    return isa<PartOp>(user) || user->getName().stripDialect() == "sparse_ffn";
  };
  if (getByRows() && !llvm::all_of(getResult().getUsers(), readsRows))
    return violate(*this, "C3") << "expected only attn.sparse_ffn to read it, since it is by rows";
  return expectShape(*this, "C2", "the importance", getImportance(), importanceShape(getType()));
}

} // namespace attnc::attn
