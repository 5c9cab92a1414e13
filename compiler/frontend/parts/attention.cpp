#include "compiler/frontend/parts/attention.h"

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

RopeParameters toParameters(const Rope &rope) {
  constexpr std::array kKinds = {RopeKind::Default, RopeKind::Linear, RopeKind::Llama3,
                                 RopeKind::Yarn};
  return {.kind = kKinds[static_cast<size_t>(rope.kind)],
          .theta = rope.theta,
          .factor = rope.factor,
          .originalContext = rope.originalContext,
          .lowFreqFactor = rope.lowFreqFactor,
          .highFreqFactor = rope.highFreqFactor,
          .betaFast = rope.betaFast,
          .betaSlow = rope.betaSlow,
          .truncate = rope.truncate,
          .attentionFactor = rope.attentionFactor,
          .mscale = rope.mscale,
          .mscaleAllDim = rope.mscaleAllDim};
}

} // namespace

Value AttentionWriter::splitHeads(Value x, int64_t heads) const {
  const Extent shape[] = {tensorTypeOf(x).getDim(0), heads, GraphWriter::widthOf(x) / heads};
  return ReshapeOp::create(g.b, x, shape);
}

Value AttentionWriter::swapTokensAndHeads(Value x) const {
  return ContiguousOp::create(g.b, TransposeOp::create(g.b, x, llvm::ArrayRef<int64_t>{1, 0, 2}));
}

Value AttentionWriter::angles() const {
  return RopeTableOp::create(g.b, g.sequence, toParameters(*part.rope), part.keyDim);
}

Value AttentionWriter::append(Value keys, Value values) const {
  const int64_t block = part.moba ? part.moba->blockSize : 0;
  const CacheLayerOp cache =
      g.declareCache("layer", {.heads = part.kvHeads,
                               .keyDim = part.keyDim,
                               .valueDim = GraphWriter::widthOf(values),
                               .window = part.window,
                               .summaryBlock = block,
                               .latent = part.latentDim != 0,
                               .sketchBits = part.sketch ? part.sketch->bits : 0});
  Value gate;
  if (part.moba && !part.moba->gateFile.empty())
    gate = g.weightInFile(part.moba->gateFile, part.moba->gateTensor,
                          {part.kvHeads, block, part.summaryDim()});
  return CacheAppendOp::create(g.b, cache, g.sequence, keys, values, gate);
}

Value AttentionWriter::readForEveryHead(Value cache, CacheStream stream) const {
  const Value stored = CacheReadOp::create(g.b, cache, stream);
  return part.kvHeads == part.heads ? stored : RepeatHeadsOp::create(g.b, stored, part.heads);
}

Value AttentionWriter::select(Value queries, Value cache, Value latentQueries) const {
  if (const std::optional<Moba> &moba = part.moba)
    return MobaSelectOp::create(
        g.b, queries, cache,
        MobaAttr::get(g.b.getContext(), moba->blockSize, moba->prefill.topK, moba->decode.topK,
                      moba->perHead ? MobaShare::Head : MobaShare::Group, moba->keepFirst,
                      moba->keepRecent, moba->prefill.denseBelow, moba->decode.denseBelow),
        latentQueries);
  if (const std::optional<Sketch> &sketch = part.sketch)
    return SketchSelectOp::create(g.b, queries, cache,
                                  SketchAttr::get(g.b.getContext(), sketch->bits, sketch->keys,
                                                  sketch->prefillKeys, sketch->oneIn,
                                                  sketch->denseBelow, sketch->prefillDenseBelow,
                                                  sketch->keepFirst, sketch->keepRecent),
                                  latentQueries);
  return {};
}

Value AttentionWriter::weigh(Value scores, Value kept, Value positions) const {
  return SoftmaxOp::create(g.b, MaskOp::create(g.b, g.scale(scores, part.scale), g.sequence,
                                               part.window, kept, positions));
}

Value AttentionWriter::projectOut(Value heads, int64_t width) const {
  const Extent shape[] = {kTokens, part.heads * GraphWriter::widthOf(heads)};
  return g.project(Role::Output, part.output,
                   ReshapeOp::create(g.b, swapTokensAndHeads(heads), shape), width);
}

Value addPart(const GraphWriter &g, const Attention &part, Value x, Value sum) {
  const AttentionWriter a = {g, part};
  const auto project = [&](Role role, const Attention::Input &input, int64_t heads) {
    return a.splitHeads(
        g.norm(input.norm, g.project(role, input.projection, x, heads * part.keyDim)), heads);
  };
  Value q = project(Role::Query, part.query, part.heads);
  Value k = project(Role::Key, part.key, part.kvHeads);
  Value v = project(Role::Value, part.value, part.kvHeads);
  q = g.norm(part.query.headNorm, q);
  k = g.norm(part.key.headNorm, k);
  v = g.norm(part.value.headNorm, v);
  if (part.rope) {
    const Value angles = a.angles();
    q = RopeOp::create(g.b, q, angles);
    k = RopeOp::create(g.b, k, angles);
  }
  const Value kv = a.append(k, v);

  const Value kept = a.select(q, kv);
  q = a.swapTokensAndHeads(q);
  const Value scores = GemmOp::create(g.b, q, a.readForEveryHead(kv, CacheStream::Keys), true);
  const Value weights = a.weigh(scores, kept);
  const Value heads = GemmOp::create(g.b, weights, a.readForEveryHead(kv, CacheStream::Values));
  return g.add(sum, a.projectOut(heads, GraphWriter::widthOf(x)));
}

} // namespace attnc
