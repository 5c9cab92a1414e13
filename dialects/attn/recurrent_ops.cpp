#include "dialects/attn/constraints.h"

using namespace mlir;

namespace attnc::attn {

void TapRowsOp::build(OpBuilder &builder, OperationState &state, Value input) {
  state.addOperands(input);
  const std::array shape = {weightTypeOf(input).getColumns(), weightTypeOf(input).getCount()};
  state.addTypes(ParameterType::get(builder.getContext(), shape, std::nullopt));
}

LogicalResult TapRowsOp::verify() {
  const int64_t channels = getInput().getType().getCount();
  const int64_t taps = getInput().getType().getColumns();
  return failure(failed(expectShape(*this, "C1", "the input", getInput(), {channels, 1, taps})) ||
                 failed(expectShape(*this, "C1", "the result", getResult(), {taps, channels})));
}

void CausalConvOp::build(OpBuilder &, OperationState &state, Value input, Value filter,
                         Value sequence) {
  state.addOperands({input, filter, sequence});
  state.addTypes(tensorTypeOf(input).getContiguous());
}

LogicalResult CausalConvOp::verify() {
  const Extent shape[] = {kTokens, getFilter().getType().getColumns()};
  return failure(failed(expectRank(*this, "C1", "the filter", getFilter(), 2)) ||
                 failed(expectShape(*this, "C2", "the input", getInput(), shape)) ||
                 failed(expectShape(*this, "C2", "the result", getResult(), shape)));
}

void DeltaRuleOp::build(OpBuilder &, OperationState &state, const DeltaOperands &operands,
                        Value sequence) {
  state.addOperands({operands.queries, operands.keys, operands.values, operands.decay,
                     operands.strength, operands.logRate, operands.decayBias, sequence});
  state.getOrAddProperties<Properties>().operandSegmentSizes = {1, 1, 1, 1, 1, 1, 1, 1, 0, 0};
  state.addTypes(tensorTypeOf(operands.values).getContiguous());
}

LogicalResult DeltaRuleOp::verify() {
  if (failed(expectRank(*this, "C1", "the keys", getKeys(), 3)) ||
      failed(expectRank(*this, "C2", "the values", getValues(), 3)))
    return failure();
  const Extent keys[] = {kTokens, shapeOf(getKeys())[1].factor, shapeOf(getKeys())[2].factor};
  const Extent heads = shapeOf(getValues())[1].factor;
  const Extent values[] = {kTokens, heads, shapeOf(getValues())[2].factor};
  if (failed(expectShape(*this, "C1", "the keys", getKeys(), keys)) ||
      failed(expectShape(*this, "C1", "the queries", getQueries(), keys)) ||
      failed(expectShape(*this, "C2", "the values", getValues(), values)) ||
      failed(expectShape(*this, "C2", "the gate", getGate(), values)) ||
      failed(expectShape(*this, "C2", "the result", getResult(), values)) ||
      failed(expectShape(*this, "C3", "decay", getDecay(), {kTokens, heads})) ||
      failed(expectShape(*this, "C3", "strength", getStrength(), {kTokens, heads})) ||
      failed(expectShape(*this, "C3", "log_rate", getLogRate(), heads)) ||
      failed(expectShape(*this, "C3", "decay_bias", getDecayBias(), heads)))
    return failure();
  if (!isMultipleOf(heads, keys[1]))
    return violate(*this, "C2") << "expected a multiple of the keys' " << keys[1].factor
                                << " heads, not " << heads.factor;
  for (const Extent size : {keys[2], values[2]})
    if (!isMultipleOf(size, 16))
      return violate(*this, "C4") << "expected heads of a multiple of 16, not " << size.factor;
  return expectNorm(*this, "C5", getNormGain(), getNormEpsilonAttr(), values[2]);
}

} // namespace attnc::attn
