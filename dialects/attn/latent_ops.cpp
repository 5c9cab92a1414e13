#include "dialects/attn/attention_constraints.h"

using namespace mlir;

namespace attnc::attn {

void DsaSelectOp::build(OpBuilder &builder, OperationState &state, Value queries, Value weights,
                        Value cache, int64_t topK) {
  state.addOperands({queries, weights, cache});
  state.addTypes(ActivationType::get(builder.getContext(), {kTokens, topK}));
}

LogicalResult DsaSelectOp::verify() {
  if (failed(expectAppended(*this, getCache())) ||
      failed(expectRank(*this, "C2", "the queries", getQueries(), 3)))
    return failure();
  const int64_t heads = shapeOf(getQueries())[1].factor;
  const Extent keyDim = appendedType(getCache(), CacheStream::Keys).getDim(2);
  return failure(
      failed(expectShape(*this, "C2", "the queries", getQueries(), {kTokens, heads, keyDim})) ||
      failed(expectShape(*this, "C2", "the weights", getWeights(), {kTokens, heads})) ||
      failed(expectPositions(*this, "C3", getResult())));
}

void LatentAttentionOp::build(OpBuilder &builder, OperationState &state, Value queries, Value cache,
                              const LatentStacks &stacks, float scale) {
  state.addOperands({queries, cache, stacks.keyUp, stacks.valueUp, stacks.queryDown});
  auto &properties = state.getOrAddProperties<Properties>();
  properties.scale = builder.getF32FloatAttr(scale);
  properties.operandSegmentSizes = {1, 1, 1, 1, 1, 0, 0};
  const ParameterType valueUp = weightTypeOf(stacks.valueUp);
  state.addTypes(
      ActivationType::get(builder.getContext(), {kTokens, valueUp.getCount(), valueUp.getRows()}));
}

LogicalResult LatentAttentionOp::verify() {
  if (failed(expectAppended(*this, getCache(), CacheStream::Values)))
    return failure();
  const int64_t keyDim = appendedType(getCache(), CacheStream::Keys).getDim(2).factor;
  const int64_t rank = appendedType(getCache(), CacheStream::Values).getDim(2).factor;
  const int64_t heads = getKeyUp().getType().getCount();
  const int64_t plainDim = getKeyUp().getType().getRows();
  const int64_t outDim = getValueUp().getType().getRows();
  if (getKeyUp().getType().getPacking() != getValueUp().getType().getPacking())
    return violate(*this, "C2") << "expected key_up and value_up to have one type";
  if (failed(expectShape(*this, "C2", "key_up", getKeyUp(), {heads, plainDim, rank})) ||
      failed(expectShape(*this, "C2", "value_up", getValueUp(), {heads, outDim, rank})) ||
      failed(expectShape(*this, "C2", "query_down", getQueryDown(), {heads, rank, plainDim})) ||
      failed(expectShape(*this, "C3", "the queries", getQueries(),
                         {kTokens, heads, plainDim + keyDim})) ||
      failed(expectShape(*this, "C3", "the result", getResult(), {kTokens, heads, outDim})) ||
      failed(expectPositions(*this, "C4", getPositions())) ||
      failed(expectAngles(*this, "C5", getAngles(), keyDim)))
    return failure();
  return verifyKernels(*this, getVisibleKeys(), getPrefillKernel(), getDecodeKernel());
}

} // namespace attnc::attn
