#include "dialects/attn/attention_constraints.h"

using namespace mlir;

namespace attnc::attn {
namespace {

SmallVector<Extent, 3> scoreShape(Value queries) { return {shapeOf(queries)[1], kTokens, kKeys}; }

SmallVector<Extent, 3> attendedShape(Value queries, Value cache) {
  return {kTokens, shapeOf(queries)[1], appendedType(cache, CacheStream::Values).getDim(2)};
}

LogicalResult expectQueries(Operation *op, Value queries, Value cache) {
  if (failed(expectAppended(op, cache)) || failed(expectRank(op, "C2", "the queries", queries, 3)))
    return failure();
  const ActivationType keys = appendedType(cache, CacheStream::Keys);
  const Extent heads = shapeOf(queries)[1];
  if (!isMultipleOf(heads, keys.getDim(1)))
    return violate(op, "C2") << heads.str() << " query heads are not a multiple of the cache's "
                             << keys.getDim(1).str();
  return expectShape(op, "C2", "the queries", queries, {kTokens, heads, keys.getDim(2)});
}

/// Of attn.moba_select or attn.sketch_select.
LogicalResult verifySelection(Operation *op, Value queries, Value cache, Value latentQueries) {
  if (failed(expectQueries(op, queries, cache)))
    return failure();
  if (latentQueries && (failed(expectAppended(op, cache, CacheStream::Values)) ||
                        failed(expectShape(op, "C4", "the latent queries", latentQueries,
                                           attendedShape(queries, cache)))))
    return failure();
  return expectShape(op, "C3", "the result", op->getResult(0), scoreShape(queries));
}

void buildSelection(OperationState &state, Value queries, Value cache, Value latentQueries) {
  state.addOperands({queries, cache});
  if (latentQueries)
    state.addOperands(latentQueries);
  state.addTypes(ActivationType::get(state.getContext(), scoreShape(queries)));
}

} // namespace

LogicalResult expectAngles(Operation *op, StringRef label, Value angles, Extent width) {
  if (angles && !isMultipleOf(width, 2))
    return violate(op, label) << "cannot rotate pairs in heads of " << width.str();
  return expectShape(op, label, "the angles", angles, {kTokens, width});
}

LogicalResult expectPartialAngles(Operation *op, StringRef label, Value angles, Extent most) {
  const Extent width = angles ? shapeOf(angles).back() : most;
  const bool isPartial = most.isConstant() && isMultipleOf(width, 2) && width.factor < most.factor;
  return expectAngles(op, label, angles, isPartial ? width : most);
}

LogicalResult expectPositions(Operation *op, StringRef label, Value positions) {
  return positions ? expectShape(op, label, "the positions", positions,
                                 {kTokens, shapeOf(positions).back().factor})
                   : success();
}

AttentionKernel VisibleKeys::fittingKernel(Phase phase) const {
  if (window)
    return AttentionKernel::Swa;
  if (positions)
    return AttentionKernel::Dsa;
  if (moba && (phase == Phase::Prefill ? moba.getTopK() : moba.getDecodeTopK()) != 0)
    return AttentionKernel::Moba;
  if (sketch && (phase == Phase::Decode || sketch.getPrefillKeys() != 0))
    return AttentionKernel::Sketch;
  return AttentionKernel::Dense;
}

LogicalResult verifyKernels(Operation *op, const VisibleKeys &visible,
                            std::optional<AttentionKernel> prefill,
                            std::optional<AttentionKernel> decode) {
  if (visible.chunked && !visible.window)
    return violate(op, "C6") << "expected a window beside chunked";
  if (visible.window && visible.moba)
    return violate(op, "C6") << "expected window or moba, not both";
  if (visible.positions && (visible.window || visible.moba))
    return violate(op, "C6") << "expected neither window nor moba beside positions";
  if (visible.sketch && (visible.window || visible.moba || visible.positions))
    return violate(op, "C6") << "expected no other choice of keys beside sketch";
  for (auto [name, kernel, phase] : {std::tuple{"prefill_kernel", prefill, Phase::Prefill},
                                     std::tuple{"decode_kernel", decode, Phase::Decode}})
    if (kernel && kernel != visible.fittingKernel(phase))
      return violate(op, "C7") << name << " is " << stringifyAttentionKernel(*kernel)
                               << ", but the attributes call for "
                               << stringifyAttentionKernel(visible.fittingKernel(phase))
                               << "; remove it to have it selected again";
  return success();
}

void RopeOp::build(OpBuilder &builder, OperationState &state, Value input, Value angles,
                   bool adjacent) {
  state.addOperands({input, angles});
  if (adjacent)
    state.getOrAddProperties<Properties>().adjacent = builder.getUnitAttr();
  state.addTypes(tensorTypeOf(input).getContiguous());
}

LogicalResult RopeOp::verify() {
  const ArrayRef<Extent> shape = getInput().getType().getShape();
  if (shape.size() != 3 || shape[0] != kTokens)
    return violate(*this, "C1") << "expected the input to be T x heads x d";
  return failure(failed(expectPartialAngles(*this, "C2", getAngles(), shape[2])) ||
                 failed(expectShapeKept(*this, "C3")));
}

void MobaSelectOp::build(OpBuilder &, OperationState &state, Value queries, Value cache,
                         MobaAttr moba, Value latentQueries) {
  buildSelection(state, queries, cache, latentQueries);
  state.getOrAddProperties<Properties>().moba = moba;
}

LogicalResult MobaSelectOp::verify() {
  return verifySelection(*this, getQueries(), getCache(), getLatentQueries());
}

void SketchSelectOp::build(OpBuilder &, OperationState &state, Value queries, Value cache,
                           SketchAttr sketch, Value latentQueries) {
  buildSelection(state, queries, cache, latentQueries);
  state.getOrAddProperties<Properties>().sketch = sketch;
}

LogicalResult SketchSelectOp::verify() {
  return verifySelection(*this, getQueries(), getCache(), getLatentQueries());
}

void MaskOp::build(OpBuilder &builder, OperationState &state, Value input, Value sequence,
                   int64_t window, Value selection, Value positions) {
  state.addOperands({input, sequence});
  for (const Value optional : {selection, positions})
    if (optional)
      state.addOperands(optional);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.operandSegmentSizes = {1, 1, selection ? 1 : 0, positions ? 1 : 0};
  if (window != 0)
    properties.window = builder.getI64IntegerAttr(window);
  state.addTypes(tensorTypeOf(input).getContiguous());
}

LogicalResult MaskOp::verify() {
  if (getChunked() && !getWindow())
    return violate(*this, "C4") << "expected a window beside chunked";
  const Extent shape[] = {shapeOf(getInput()).front(), kTokens, kKeys};
  return failure(failed(expectShape(*this, "C1", "the input", getInput(), shape)) ||
                 failed(expectShape(*this, "C2", "the selection", getSelection(), shape)) ||
                 failed(expectShapeKept(*this, "C2")) ||
                 failed(expectPositions(*this, "C3", getPositions())));
}

void AttentionOp::build(OpBuilder &builder, OperationState &state, Value queries, Value cache,
                        float scale) {
  state.addOperands({queries, cache});
  auto &properties = state.getOrAddProperties<Properties>();
  properties.scale = builder.getF32FloatAttr(scale);
  properties.operandSegmentSizes = {1, 1, 0, 0, 0};
  state.addTypes(ActivationType::get(builder.getContext(), attendedShape(queries, cache)));
}

LogicalResult AttentionOp::verify() {
  const Extent keyDim = shapeOf(getQueries()).back();
  if (failed(expectAppended(*this, getCache(), CacheStream::Values)) ||
      failed(expectQueries(*this, getQueries(), getCache())) ||
      failed(expectShape(*this, "C3", "the result", getResult(),
                         attendedShape(getQueries(), getCache()))) ||
      failed(expectNorm(*this, "C4", getNormGain(), getNormEpsilonAttr(), keyDim)) ||
      failed(expectPartialAngles(*this, "C5", getAngles(), keyDim)) ||
      failed(expectShape(*this, "C8", "the sinks", getSinks(), shapeOf(getQueries())[1])))
    return failure();
  if (getSoftCap().value_or(1) <= 0)
    return violate(*this, "C8") << "expected a positive soft_cap";
  return verifyKernels(*this, getVisibleKeys(), getPrefillKernel(), getDecodeKernel());
}

} // namespace attnc::attn
