#include "passes/attention_pattern.h"

#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

using namespace attn;

Value beforeTranspose(Value value, ArrayRef<int64_t> permutation) {
  auto transpose = value ? value.getDefiningOp<TransposeOp>() : nullptr;
  return transpose && transpose.getPermutation() == permutation ? transpose.getInput() : Value();
}

Value streamOperand(GemmOp gemm, CacheStream role) {
  const Value swapped = beforeTranspose(gemm.getB(), {0, 2, 1});
  const bool transposed = gemm.getTransposeB() != static_cast<bool>(swapped);
  if (transposed != (role == CacheStream::Keys))
    return {};
  return swapped ? swapped : gemm.getB();
}

Value cacheBehind(GemmOp gemm, CacheStream stream) {
  const Value operand = streamOperand(gemm, stream);
  auto read = operand ? operand.getDefiningOp<CacheReadOp>() : nullptr;
  return read && read.getStream() == stream ? read.getCache() : Value();
}

Value queriesOf(ImplicitLocOpBuilder &builder, GemmOp scores) {
  Value queries = beforeTranspose(scores.getA(), kSwapHeadsAndTokens);
  if (!queries)
    queries = TransposeOp::create(builder, scores.getA(), kSwapHeadsAndTokens);
  if (!tensorTypeOf(queries).hasContiguousRows())
    queries = ContiguousOp::create(builder, queries);
  return queries;
}

void replaceByAttention(ImplicitLocOpBuilder &builder, Operation *op, Value attended) {
  attended = TransposeOp::create(builder, attended, kSwapHeadsAndTokens);
  if (findObjector(op->getResult(0), tensorTypeOf(attended)))
    attended = ContiguousOp::create(builder, attended);
  replaceOpWithLayout(op, attended);
}

KeySelection KeySelection::of(MaskOp mask) {
  Operation *op = mask.getSelection() ? mask.getSelection().getDefiningOp() : nullptr;
  if (auto select = dyn_cast_if_present<MobaSelectOp>(op))
    return {select.getQueries(), select.getLatentQueries(), select.getCache(), select.getMoba()};
  if (auto select = dyn_cast_if_present<SketchSelectOp>(op))
    return {
        select.getQueries(), select.getLatentQueries(), select.getCache(), {}, select.getSketch()};
  return {};
}

StringRef AttentionPattern::whyMaskStays() {
  if (mask.getStride() || softmax.getBeside())
    return "only tied attention has pooled entries";
  if (!mask.getInput().hasOneUse() || !mask->hasOneUse() || !softmax->hasOneUse())
    return "the scores or the probabilities have another user";
  if (mask.getWindow() && (mask.getSelection() || mask.getPositions()))
    return "no kernel has both a window and a selection";
  if (mask.getSelection() && mask.getPositions())
    return "no kernel has two selections";
  return {};
}

void AttentionPattern::replaceBy(ImplicitLocOpBuilder &builder, Value attended) {
  if (output.getAlpha() != 1)
    attended = ScaleOp::create(builder, attended, output.getAlpha());
  replaceByAttention(builder, output, attended);
}

} // namespace attnc
