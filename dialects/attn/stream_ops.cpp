#include "dialects/attn/constraints.h"

using namespace mlir;

namespace attnc::attn {
namespace {

constexpr int64_t kMostStreams = 8;
constexpr int64_t kMostIterations = 1000;

/// `single` has the shape of one stream.
template <class Op>
LogicalResult verifyStreams(Op op, Value single, bool mayOnlyMerge) {
  const SmallVector<Extent, 4> all = shapeOf(op.getStreams());
  const SmallVector<Extent, 4> one = shapeOf(single);
  if (all.size() != 2 || one.size() != 2 || all[0] != one[0] || !isMultipleOf(all[1], one[1]) ||
      all[1].factor > kMostStreams * one[1].factor)
    return violate(op, "C1") << "expected rows of 1 to " << kMostStreams << " streams like "
                             << single.getType();
  const int64_t count = all[1].factor / one[1].factor;
  const bool onlyMerges = mayOnlyMerge && shapeOf(op.getLogits()).back() == count;
  const Extent logits = onlyMerges ? count : count * (count + 2);
  return failure(
      failed(expectShape(op, "C2", "the logits", op.getLogits(), {all[0], logits})) ||
      failed(expectShape(op, "C2", "the scales", op.getScales(), Extent(onlyMerges ? 1 : 3))) ||
      failed(expectShape(op, "C3", "the bias", op.getBias(), logits)));
}

} // namespace

void MergeStreamsOp::build(OpBuilder &builder, OperationState &state, Value streams,
                           const StreamWeights &weights, int64_t width) {
  state.addOperands({streams, weights.logits, weights.scales, weights.bias});
  state.getOrAddProperties<Properties>().epsilon = builder.getF32FloatAttr(weights.epsilon);
  state.addTypes(ActivationType::get(builder.getContext(), {shapeOf(streams).front(), width}));
}

LogicalResult MergeStreamsOp::verify() { return verifyStreams(*this, getResult(), true); }

void UpdateStreamsOp::build(OpBuilder &builder, OperationState &state, Value streams,
                            const StreamWeights &weights, Value update, int64_t iterations) {
  state.addOperands({streams, weights.logits, weights.scales, weights.bias, update});
  auto &properties = state.getOrAddProperties<Properties>();
  properties.epsilon = builder.getF32FloatAttr(weights.epsilon);
  properties.iterations = builder.getI64IntegerAttr(iterations);
  state.addTypes(tensorTypeOf(streams).getContiguous());
}

LogicalResult UpdateStreamsOp::verify() {
  if (getIterations() > kMostIterations)
    return violate(*this, "C4") << "expected at most " << kMostIterations << " iterations";
  return failure(failed(verifyStreams(*this, getUpdate(), false)) ||
                 failed(expectShapeKept(*this, "C1")));
}

} // namespace attnc::attn
