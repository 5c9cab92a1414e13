// MLA in its expanded form, with DSA's indexer. attn-absorb-latents derives the absorbed one.

#include "compiler/frontend/parts/attention.h"

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

/// The norms inside attention ignore rms_norm_eps.
constexpr float kInnerEpsilon = 1e-6F;

/// The first `width` columns, and the rest.
std::pair<Value, Value> split(const GraphWriter &g, Value x, int64_t width) {
  return {SliceOp::create(g.b, x, 0, width),
          SliceOp::create(g.b, x, width, GraphWriter::widthOf(x) - width)};
}

/// The reference also scales the scores by positive constants, which changes no rank.
Value selectKeys(const AttentionWriter &a, const Indexer &indexer, Value x, Value queryLatent,
                 Value angles) {
  const auto [heads, dim, topK, adjacent, repeats] = indexer;
  Value &selected = a.g.handover().selectedKeys;
  if (repeats)
    return selected;
  const GraphWriter g = a.g.in("indexer");
  Value k = a.splitHeads(g.project(Role::Indexer, {"wk"}, x, dim), 1);
  const Value gain = g.weight("k_norm.weight", {dim});
  k = LayerNormOp::create(g.b, k, gain, g.weight("k_norm.bias", {dim}), kInnerEpsilon);
  k = RopeOp::create(g.b, k, angles, adjacent);
  const CacheLayerOp cache = g.declareCache("indexer", {.heads = 1, .keyDim = dim});
  const Value keys = CacheAppendOp::create(g.b, cache, g.sequence, k, Value());
  Value q = a.splitHeads(g.project(Role::Indexer, {"wq_b"}, queryLatent, heads * dim), heads);
  q = RopeOp::create(g.b, q, angles, adjacent);
  selected = DsaSelectOp::create(g.b, q, g.projectExactly(Role::Indexer, "weights_proj", x, heads),
                                 keys, topK);
  return selected;
}

} // namespace

Value addPart(const GraphWriter &g, const LatentAttention &part, Value x, Value sum) {
  const AttentionWriter a = {g, part};
  const int64_t heads = part.heads;
  const int64_t rank = part.latentDim;

  Value queryLatent = x;
  if (part.queryRank != 0)
    queryLatent = g.norm(Norm{"q_a_layernorm", kInnerEpsilon},
                         g.project(Role::Query, {"q_a_proj", part.biased}, x, part.queryRank));
  const Value q = g.project(Role::Query, {part.queryRank != 0 ? "q_b_proj" : "q_proj"}, queryLatent,
                            heads * (part.plainDim + part.keyDim));
  auto [qn, qr] = split(g, a.splitHeads(a.sharpen(q), heads), part.plainDim);
  const Value stored =
      g.project(Role::Value, {"kv_a_proj_with_mqa", part.biased}, x, rank + part.keyDim);
  auto [c, kr] = split(g, a.splitHeads(stored, 1), rank);
  c = g.norm(Norm{"kv_a_layernorm", kInnerEpsilon}, c);
  const Value angles = a.angles();
  qr = RopeOp::create(g.b, qr, angles, /*adjacent=*/true);
  const Value kv = a.append(RopeOp::create(g.b, kr, angles, /*adjacent=*/true), c);

  const std::string upName = "kv_b_proj.weight";
  const Value up =
      g.weight(Role::Expansion, upName, {heads * (part.plainDim + part.valueDim), rank});
  Value kept;
  if (part.moba || part.sketch) {
    const Value down = HeadRowsOp::create(
        g.b, up, HeadRows{.heads = heads, .count = part.plainDim, .transpose = true});
    kept = a.select(qr, kv, HeadLinearOp::create(g.b, qn, g.pack(down, upName)));
  }
  const Value positions =
      part.indexer ? selectKeys(a, *part.indexer, x, queryLatent, angles) : Value();

  const Extent rows[] = {kKeys, rank};
  const Value latents =
      ReshapeOp::create(g.b, CacheReadOp::create(g.b, kv, CacheStream::Values), rows);
  const Value expanded = LinearOp::create(g.b, latents, g.pack(up, upName));
  auto [kn, v] = split(g, a.splitHeads(expanded, heads), part.plainDim);
  for (Value *value : {&qn, &qr, &kn, &v})
    *value = a.swapTokensAndHeads(*value);

  const Value plainScores = GemmOp::create(g.b, qn, kn, true);
  const Value ropeScores = GemmOp::create(g.b, qr, a.readForEveryHead(kv, CacheStream::Keys), true);
  const Value weights = a.weigh(g.add(plainScores, ropeScores), kept, positions);
  return g.add(sum, a.projectOut(GemmOp::create(g.b, weights, v), GraphWriter::widthOf(x)));
}

} // namespace attnc
