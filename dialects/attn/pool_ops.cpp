#include "dialects/attn/attention_constraints.h"

using namespace mlir;

namespace attnc::attn {

void TiedAttentionOp::build(OpBuilder &builder, OperationState &state, Value queries, Value cache,
                            float scale, int64_t window) {
  state.addOperands({queries, cache});
  auto &properties = state.getOrAddProperties<Properties>();
  properties.scale = builder.getF32FloatAttr(scale);
  properties.window = builder.getI64IntegerAttr(window);
  properties.operandSegmentSizes = {1, 1, 0, 0, 0, 0, 0};
  state.addTypes(tensorTypeOf(queries).getContiguous());
}

FlatSymbolRefAttr TiedAttentionOp::getPooledLayer() {
  return getPooled() ? getPooled().getDefiningOp<CacheAppendOp>().getLayerAttr() : nullptr;
}

LogicalResult TiedAttentionOp::verify() {
  if (failed(expectAppended(*this, getCache())) ||
      (getPooled() && failed(expectAppended(*this, getPooled()))) ||
      failed(expectRank(*this, "C2", "the queries", getQueries(), 3)))
    return failure();
  const Extent keyDim = appendedType(getCache(), CacheStream::Keys).getDim(2);
  if (getPooled() && appendedType(getPooled(), CacheStream::Keys).getDim(2) != keyDim)
    return violate(*this, "C1") << "expected pooled entries of " << keyDim.str();
  if (getPositions() && !getPooled())
    return violate(*this, "C3") << "expected pooled beside positions";
  const Extent heads = shapeOf(getQueries())[1].factor;
  if (failed(expectShape(*this, "C2", "the queries", getQueries(), {kTokens, heads, keyDim})) ||
      failed(expectShapeKept(*this, "C2")) ||
      failed(expectPositions(*this, "C3", getPositions())) ||
      failed(expectNorm(*this, "C4", getNormGain(), getNormEpsilonAttr(), keyDim)) ||
      failed(expectPartialAngles(*this, "C5", getAngles(), keyDim)) ||
      failed(expectShape(*this, "C6", "the sinks", getSinks(), heads)))
    return failure();
  return verifyKernels(*this, getVisibleKeys(), getPrefillKernel(), getDecodeKernel());
}

void PoolOp::build(OpBuilder &builder, OperationState &state, Value cache, Value bias,
                   int64_t stride) {
  state.addOperands({cache, bias});
  state.getOrAddProperties<Properties>().stride = builder.getI64IntegerAttr(stride);
  const Extent size = appendedType(cache, CacheStream::Values).getDim(2);
  state.addTypes(ActivationType::get(builder.getContext(), {kTokens, 1, size}));
}

LogicalResult PoolOp::verify() {
  if (failed(expectAppended(*this, getCache(), CacheStream::Values)))
    return failure();
  const ActivationType keys = appendedType(getCache(), CacheStream::Keys);
  const Extent size = keys.getDim(2);
  if (appendedType(getCache(), CacheStream::Values).getDim(2) != size)
    return violate(*this, "C1") << "expected keys and values of one size";
  return failure(failed(expectShape(*this, "C2", "the bias", getBias(),
                                    {getStride(), keys.getDim(1).factor * size.factor})) ||
                 failed(expectShape(*this, "C3", "the result", getResult(), {kTokens, 1, size})));
}

} // namespace attnc::attn
