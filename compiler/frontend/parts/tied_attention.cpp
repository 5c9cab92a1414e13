// Attention whose keys are its values, over a window and pooled entries. attn-fuse-tied-attention
// makes one op of its two terms.

#include "compiler/frontend/parts/attention.h"

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

Value rotate(const GraphWriter &g, Value heads, Value angles, bool inverse = false) {
  auto rope = RopeOp::create(g.b, heads, angles, /*adjacent=*/true);
  rope.setTrailing(true);
  rope.setInverse(inverse);
  return rope;
}

class TiedWriter {
public:
  TiedWriter(const GraphWriter &g, const TiedAttention &part, Value x)
      : a_{g, part}, part_(part), x_(x), angles_(a_.angles()) {}

  Value write() const {
    const GraphWriter &g = a_.g;
    const int64_t dim = part_.keyDim;
    const Value queryLatent =
        g.norm(part_.queryNorm, g.project(Role::Query, {"wq_a"}, x_, part_.queryRank));
    Value k = g.norm(part_.keyNorm, a_.splitHeads(g.project(Role::Value, {"wkv"}, x_, dim), 1));
    k = rotate(g, k, angles_);
    const Value recent = append(
        g.declareCache("layer", {.heads = 1, .keyDim = dim, .window = part_.window, .tied = true}),
        k);
    Value q = g.project(Role::Query, {"wq_b"}, queryLatent, part_.heads * dim);
    const Value entries = part_.pools ? pool(g, "entries", dim, /*attended=*/true) : Value();
    const Value positions =
        part_.pools && part_.pools->indexer ? select(*part_.pools->indexer, queryLatent) : Value();

    q = g.norm(Norm{"wq_b_norm", part_.queryNorm.epsilon, Norm::Gain::Ones},
               a_.splitHeads(q, part_.heads));
    const Value heads =
        attend(a_.swapTokensAndHeads(rotate(g, q, angles_)), recent, entries, positions);
    // The values were rotated with the keys, which leaves each one's distance from the query.
    return projectOut(rotate(g, a_.swapTokensAndHeads(heads), angles_, /*inverse=*/true));
  }

private:
  Value append(CacheLayerOp layer, Value keys, Value values = {}) const {
    return CacheAppendOp::create(a_.g.b, layer, a_.g.sequence, keys, values);
  }

  /// The cache of the entries that the owner's compressor makes.
  Value pool(const GraphWriter &owner, const std::string &name, int64_t dim, bool attended) const {
    const Pools &pools = *part_.pools;
    const GraphWriter g = owner.in("compressor");
    const auto project = [&](const char *matrix) {
      const Role role = attended ? Role::Value : Role::Indexer;
      return a_.splitHeads(g.project(role, {matrix}, x_, pools.runs * dim), pools.runs);
    };
    const Value values = project("wkv");
    const Value gates = project("wgate");
    const CacheLayerOp unfinished =
        g.declareCache(name + "_inputs", {.type = CacheType::F32,
                                          .heads = pools.runs,
                                          .keyDim = dim,
                                          .valueDim = dim,
                                          .window = pools.runs * pools.stride,
                                          .fixed = true});
    const Value inputs = append(unfinished, gates, values);
    const Value bias = g.weight("ape", {pools.stride, pools.runs * dim});
    const Value entry = g.norm(pools.norm, PoolOp::create(g.b, inputs, bias, pools.stride));
    // An entry is made at the last token of its run, and has the position of the first.
    const Value angles = a_.angles();
    angles.getDefiningOp<RopeTableOp>().setDelay(pools.stride - 1);
    const Value rotated = rotate(g, entry, angles);
    return append(
        g.declareCache(name, {.heads = 1, .keyDim = dim, .tied = attended, .stride = pools.stride}),
        rotated);
  }

  /// The reference also scales the scores by positive constants, which changes no rank.
  Value select(const Indexer &indexer, Value queryLatent) const {
    const GraphWriter g = a_.g.in("indexer");
    const Value keys = pool(g, "indexer", indexer.headDim, /*attended=*/false);
    Value q = g.project(Role::Indexer, {"wq_b"}, queryLatent, indexer.heads * indexer.headDim);
    q = rotate(g, a_.splitHeads(q, indexer.heads), angles_);
    const Value weights = g.projectExactly(Role::Indexer, "weights_proj", x_, indexer.heads);
    return DsaSelectOp::create(g.b, q, weights, keys, indexer.topK);
  }

  Value attend(Value q, Value recent, Value entries, Value positions) const {
    const GraphWriter &g = a_.g;
    const Value sinks = part_.sinks ? g.weight(*part_.sinks, {part_.heads}) : Value();
    const auto score = [&](Value keys, int64_t window, Value listed) {
      const Value scores = g.scale(GemmOp::create(g.b, q, keys, true), part_.scale);
      return MaskOp::create(g.b, scores, g.sequence, window, Value(), listed);
    };
    const auto weigh = [&](Value keys, Value own, Value beside) -> Value {
      return GemmOp::create(g.b, SoftmaxOp::create(g.b, own, sinks, beside), keys);
    };
    const Value keys = a_.readForEveryHead(recent, CacheStream::Keys);
    const Value scores = score(keys, part_.window, Value());
    if (!entries)
      return weigh(keys, scores, Value());
    const Value pooled = a_.readForEveryHead(entries, CacheStream::Keys);
    MaskOp pooledScores = score(pooled, 0, positions);
    pooledScores.setStride(part_.pools->stride);
    const Value near = weigh(keys, scores, pooledScores);
    return g.add(near, weigh(pooled, pooledScores, scores));
  }

  Value projectOut(Value heads) const {
    const GraphWriter &g = a_.g;
    const int64_t groups = part_.outputGroups;
    const int64_t rank = part_.outputRank;
    const int64_t width = part_.heads * part_.keyDim / groups;
    const std::string name = "wo_a.weight";
    const Value stack =
        HeadRowsOp::create(g.b, g.weight(Role::Output, name, {groups * rank, width}),
                           HeadRows{.heads = groups, .count = rank});
    const Extent grouped[] = {kTokens, groups, width};
    const Extent flat[] = {kTokens, groups * rank};
    const Value input = ReshapeOp::create(g.b, heads, grouped);
    const Value narrow = HeadLinearOp::create(g.b, input, g.pack(stack, name));
    return g.project(Role::Output, part_.output, ReshapeOp::create(g.b, narrow, flat),
                     GraphWriter::widthOf(x_));
  }

  AttentionWriter a_;
  const TiedAttention &part_;
  Value x_;
  Value angles_;
};

} // namespace

Value addPart(const GraphWriter &g, const TiedAttention &part, Value x, Value sum) {
  return g.add(sum, TiedWriter(g, part, x).write());
}

} // namespace attnc
