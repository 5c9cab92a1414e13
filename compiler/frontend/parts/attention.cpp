#include "compiler/frontend/parts/attention.h"

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

RopeParameters toParameters(const Rope &rope) {
  constexpr std::array kKinds = {RopeKind::Default, RopeKind::Linear,       RopeKind::Llama3,
                                 RopeKind::Yarn,    RopeKind::Proportional, RopeKind::Dynamic,
                                 RopeKind::LongRope};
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
          .mscaleAllDim = rope.mscaleAllDim,
          .rotatedPairs = rope.rotatedPairs,
          .shortFactors = rope.shortFactors,
          .longFactors = rope.longFactors};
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
  return RopeTableOp::create(g.b, g.sequence, toParameters(*part.rope),
                             part.rope->dim != 0 ? part.rope->dim : part.keyDim);
}

Value AttentionWriter::sharpen(Value queries) const {
  if (!part.sharpening)
    return queries;
  const auto [beta, period, offset] = *part.sharpening;
  return ScaleByPositionOp::create(g.b, queries, g.sequence, beta, period, offset);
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
  auto mask = MaskOp::create(g.b, g.cap(g.scale(scores, part.scale), part.cap), g.sequence,
                             part.window, kept, positions);
  mask.setChunked(part.chunked);
  return SoftmaxOp::create(g.b, mask, part.sinks ? g.weight(*part.sinks, {part.heads}) : Value());
}

Value AttentionWriter::projectOut(Value heads, int64_t width, Value gate) const {
  const Extent shape[] = {kTokens, part.heads * GraphWriter::widthOf(heads)};
  Value x = ReshapeOp::create(g.b, swapTokensAndHeads(heads), shape);
  if (gate)
    x = GateOp::create(g.b, gate, x, Gating{GateFunction::Sigmoid});
  return g.project(Role::Output, part.output, x, width);
}

Value addPart(const GraphWriter &g, const Attention &part, Value x, Value sum) {
  const AttentionWriter a = {g, part};
  const auto project = [&](Role role, const Attention::Input &input, int64_t heads) {
    return g.norm(input.norm, g.project(role, input.projection, x, heads * part.keyDim));
  };
  Value q = a.splitHeads(a.sharpen(project(Role::Query, part.query, part.heads)), part.heads);
  Value k;
  Value v;
  if (!part.cacheOf) {
    k = a.splitHeads(project(Role::Key, part.key, part.kvHeads), part.kvHeads);
    v = part.keysAsValues
            ? k
            : a.splitHeads(project(Role::Value, part.value, part.kvHeads), part.kvHeads);
  }
  const Value gate = part.outputGate
                         ? g.project(Role::Query, *part.outputGate, x, part.heads * part.keyDim)
                         : Value();
  q = g.norm(part.query.headNorm, q);
  if (k) {
    k = g.norm(part.key.headNorm, k);
    v = g.norm(part.value.headNorm, v);
  }
  if (part.rope) {
    const Value angles = a.angles();
    q = RopeOp::create(g.b, q, angles, part.rope->adjacent);
    k = k ? RopeOp::create(g.b, k, angles, part.rope->adjacent) : k;
  }
  std::map<int64_t, Value> &caches = g.handover().caches;
  const Value kv = caches[g.layer()] = k ? a.append(k, v) : caches.at(*part.cacheOf);

  const Value kept = a.select(q, kv);
  q = a.swapTokensAndHeads(q);
  const Value scores = GemmOp::create(g.b, q, a.readForEveryHead(kv, CacheStream::Keys), true);
  const Value weights = a.weigh(scores, kept);
  const Value heads = GemmOp::create(g.b, weights, a.readForEveryHead(kv, CacheStream::Values));
  return g.add(sum, a.projectOut(heads, GraphWriter::widthOf(x), gate));
}

} // namespace attnc
