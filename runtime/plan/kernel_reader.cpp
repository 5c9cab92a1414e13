// What each kernel may rely on. The rules are written by hand and share nothing with the compiler's
// verifiers, so that a fault in one is caught by the other.

#include "runtime/plan/kernel_reader.h"

#include "runtime/format/panels.h"
#include "runtime/format/shares.h"

namespace attnrt {
namespace {

using TensorMember = LaunchReader::TensorMember;

#include "runtime/generated/field_reads.inc"

// Parts that several kernels have.

int64_t checkHeads(LaunchReader &r, TensorMember tensor, int dimension) {
  r.expectRank(tensor, 3, 3);
  const int64_t heads = r.constant(tensor, dimension);
  r.expectRange("heads", heads, 1, limits::kHeads);
  return heads;
}

/// Of [T, heads, size]. Returns the heads and their size.
std::pair<int64_t, int64_t> checkPerHead(LaunchReader &r, TensorMember tensor,
                                         std::string_view what, int64_t leastSize = 1) {
  const int64_t heads = checkHeads(r, tensor, 1);
  const int64_t size = r.constant(tensor, 2);
  r.expectRange(what, size, leastSize, limits::kHeadDim);
  r.expectShape(tensor, {kTokens, {heads}, {size}});
  return {heads, size};
}

/// Angles for the first `least` to `most` entries of a head.
void checkAngles(LaunchReader &r, TensorMember angles, int64_t least, int64_t most) {
  const int64_t width = std::clamp(r.constant(angles, 1), lesser(least, most), most);
  r.require(angles == nullptr || width % 2 == 0, "it rotates heads of the odd size {}", width);
  r.expectShape(angles, {kTokens, {width}});
}

/// Of [T, n].
int64_t checkPerToken(LaunchReader &r, TensorMember tensor) {
  const int64_t width = r.constant(tensor, 1);
  r.expectShape(tensor, {kTokens, {width}});
  return width;
}

/// Returns the length of a row.
int64_t checkNorm(const auto &k, LaunchReader &r) {
  r.expectRank(k.input, 2, 3);
  const int64_t width = r.constant(k.input, r.view(k.input).rank - 1);
  r.expectLength(k.norm.gain, width);
  r.expectShape(k.out, r.shape(k.input));
  return width;
}

/// Of [rows, 2, active]. Returns how many are active.
int64_t checkRoutes(LaunchReader &r, TensorMember routes, const Extent &rows) {
  const int64_t active = r.constant(routes, 2);
  r.require(rows == kTokens || rows == kOutputs, "experts work on T or R rows");
  r.expectShape(routes, {rows, {2}, {active}});
  r.expectRange("active experts", active, 1, limits::kActiveExperts);
  return active;
}

void expectNoMixing(LaunchReader &r, const Extent &summed) {
  r.require(!r.info().ragged || summed.degree() == 0,
            "it mixes tokens, which a ragged plan may not do");
}

/// Returns the number of heads.
Extent checkQueries(LaunchReader &r, TensorMember queries, const CacheLayer &layer) {
  const int64_t heads = checkHeads(r, queries, 1);
  r.require(heads % layer.heads == 0,
            "`queries` has {} heads, expected a multiple of the cache layer's {}", heads,
            layer.heads);
  r.expectShape(queries, {kTokens, {heads}, {layer.keyDim}});
  return {heads};
}

void checkMoba(LaunchReader &r, const Moba &moba, const CacheLayer &layer) {
  r.require(r.has(moba), "it has no `moba`");
  r.require(layer.summaryBlock != 0, "MoBA needs block summaries, but cache layer {} has none",
            layer.index);
  r.expectRange("keep_first", moba.keepFirst, 0, INT32_MAX);
  r.expectRange("keep_recent", moba.keepRecent, 1, INT32_MAX);
  const int64_t forced = moba.keepFirst + moba.keepRecent;
  for (const auto &[phase, budget] :
       {std::pair{"prefill", moba.prefill}, {"decode", moba.decode}}) {
    r.require(budget.topK == 0 || budget.topK >= forced,
              "the {} `top_k` is {}, expected 0 or at least keep_first + keep_recent = {}", phase,
              budget.topK, forced);
    r.expectRange("dense_below", budget.denseBelow, 0, INT32_MAX);
  }
}

void checkSketch(LaunchReader &r, const Sketch &sketch, const CacheLayer &layer) {
  r.require(layer.sketchBits != 0, "it needs sketches, but cache layer {} has none", layer.index);
  r.expectRange("keep_first", sketch.keepFirst, 0, INT32_MAX);
  r.expectRange("keep_recent", sketch.keepRecent, 1, INT32_MAX);
  r.expectRange("dense_below", sketch.denseBelow, 0, INT32_MAX);
  r.expectRange("prefill_dense_below", sketch.prefillDenseBelow, 0, INT32_MAX);
  r.require(sketch.oneIn == 0 || sketch.oneIn >= 2, "`one_in` is {}, expected 0 or at least 2",
            sketch.oneIn);
  const int64_t least = sketch.keepFirst + sketch.keepRecent + limits::kSketchedKeys;
  r.expectRange("keys", sketch.keys, least, INT32_MAX);
  if (sketch.prefillKeys != 0)
    r.expectRange("prefill_keys", sketch.prefillKeys, least, INT32_MAX);
}

/// Of a MobaSelect or a SketchSelect.
void checkSelection(const auto &k, LaunchReader &r) {
  const Extent heads = checkQueries(r, k.queries, k.layer);
  r.require(k.layer.latent == (k.latentQueries != nullptr),
            "expected `latent_queries` just if cache layer {} is latent", k.layer.index);
  r.expectShape(k.latentQueries, {kTokens, heads, {k.layer.valueDim}});
  r.expectShape(k.out, {heads, kTokens, kKeys});
}

bool uses(const kernel::Attention &k, AttentionKernel kind) {
  return k.prefillKernel == kind || k.decodeKernel == kind;
}

/// What all attention has, but for its queries and output. Clears what neither phase uses.
void checkKeyChoice(kernel::Attention &k, LaunchReader &r) {
  checkAngles(r, k.angles, k.layer.latent ? k.layer.keyDim : 2, k.layer.keyDim);
  if (uses(k, AttentionKernel::Swa))
    r.expectRange("window", k.window, 1, INT32_MAX);
  else
    k.window = 0;
  if (uses(k, AttentionKernel::Moba))
    checkMoba(r, k.moba, k.layer);
  else
    k.moba = {};
  if (uses(k, AttentionKernel::Sketch))
    checkSketch(r, k.sketch, k.layer);
  else
    k.sketch = {};
  const bool alwaysSlides =
      k.prefillKernel == AttentionKernel::Swa && k.decodeKernel == AttentionKernel::Swa;
  r.require(k.layer.window == 0 || (alwaysSlides && k.window <= k.layer.window),
            "it looks further back than the {} keys that cache layer {} keeps", k.layer.window,
            k.layer.index);
}

/// Of MergeStreams and UpdateStreams; `single` has the shape of one stream.
void checkStreams(const auto &k, LaunchReader &r, TensorMember single, bool mayOnlyMerge) {
  const Extent rows = r.shape(k.streams)[0];
  const int64_t width = r.constant(single, 1);
  const int64_t count = r.constant(k.streams, 1) / width;
  r.expectRange("streams", count, 1, limits::kStreams);
  r.expectShape(single, {rows, {width}});
  r.expectShape(k.streams, {rows, {count * width}});
  const bool onlyMerges = mayOnlyMerge && r.constant(k.logits, 1) == count;
  const int64_t logits = onlyMerges ? count : count * (count + 2);
  r.expectShape(k.logits, {rows, {logits}});
  r.expectLength(k.scales, onlyMerges ? 1 : 3);
  r.expectLength(k.bias, logits);
}

/// `count` from `first` on are among `all`, or with 0 for that they are the whole.
void checkPart(LaunchReader &r, std::string_view what, int64_t first, int64_t count, int64_t all) {
  r.require(all == 0 ? first == 0
                     : r.info().ranks > 1 && first >= 0 && all > 0 && first <= all - count,
            "its {} {} from {} on are not a rank's part of {}", count, what, first, all);
}

/// Of a collective's contiguous [rows, width]. Returns the width.
int64_t checkMessage(LaunchReader &r, TensorMember tensor, const Extent &rows) {
  const int64_t width = r.constant(tensor, 1);
  r.require(r.info().ranks > 1, "it is a collective, but the plan has one rank");
  r.require(rows == kTokens || rows == kOutputs, "a collective works on T or R rows");
  r.expectShape(tensor, {rows, {width}});
  r.require(r.view(tensor).strides[0] == Extent{width}, "`{}` is not contiguous",
            r.fieldOf(tensor));
  return width;
}

// One function a kernel.

void check(const kernel::Embed &k, LaunchReader &r) {
  const int64_t vocabSize = r.info().vocabSize;
  r.expectShape(k.table, k.allTokens == vocabSize ? k.table.rows : vocabSize,
                checkPerToken(r, k.out));
  checkPart(r, "tokens", k.firstToken, k.table.rows, k.allTokens);
}

void check(const kernel::RmsNorm &k, LaunchReader &r) {
  checkNorm(k, r);
  r.expectShape(k.residual, r.shape(k.out));
}

void check(const kernel::LayerNorm &k, LaunchReader &r) { r.expectLength(k.bias, checkNorm(k, r)); }

void check(const kernel::Linear &k, LaunchReader &r) {
  r.expectRank(k.input, 2, 2);
  const int64_t columns = r.constant(k.input, 1);
  const int64_t width = r.constant(k.out, 1);
  const int64_t rows = k.swiglu ? 2 * roundUp(width, format::kPanelRows) : width;
  r.expectShape(k.out, {r.shape(k.input)[0], {width}});
  r.expectShape(k.matrix, rows, columns);
  r.expectLength(k.norm.gain, columns);
  r.expectLength(k.bias, rows);
  r.expectShape(k.residual, r.shape(k.out));
}

void check(const kernel::HeadLinear &k, LaunchReader &r) {
  const int64_t heads = checkHeads(r, k.input, 1);
  const int64_t columns = r.constant(k.input, 2);
  const int64_t rows = r.constant(k.out, 2);
  r.expectShape(k.input, {kTokens, {heads}, {columns}});
  r.expectShape(k.matrices, heads, rows, columns);
  r.expectShape(k.out, {kTokens, {heads}, {rows}});
}

void check(const kernel::Gemm &k, LaunchReader &r) {
  for (const auto *operand : {&k.a, &k.b}) {
    r.expectRank(*operand, 3, 3);
    const auto &strides = r.view(*operand).strides;
    r.require(strides[1] == Extent{1} || strides[2] == Extent{1},
              "neither of the last two strides of `{}` is 1", r.fieldOf(*operand));
  }
  const auto &a = r.view(k.a).shape;
  const auto &b = r.view(k.b).shape;
  const Extent inner = b[k.transposeB ? 2 : 1];
  const Extent outer = b[k.transposeB ? 1 : 2];
  r.require(a[2] == inner, "the inner dimensions of `a` and `b` differ");
  if (a[0] != b[0]) {
    const int64_t batch = r.constant(k.a, 0);
    const int64_t shared = r.constant(k.b, 0);
    r.require(batch % shared == 0, "the batch of `a`, {}, is not a multiple of that of `b`, {}",
              batch, shared);
  }
  expectNoMixing(r, inner);
  expectNoMixing(r, outer);
  r.expectShape(k.out, {a[0], a[1], outer});
}

void check(const kernel::Copy &k, LaunchReader &r) { r.expectShape(k.out, r.shape(k.input)); }

void check(const kernel::SelectRows &k, LaunchReader &r) {
  r.expectShape(k.out, {kOutputs, {checkPerToken(r, k.input)}});
}

void check(const kernel::Unary &k, LaunchReader &r) {
  r.require(k.kind != UnaryKind::SoftCap || k.factor > 0, "a soft cap's `factor` is not positive");
  r.expectShape(k.out, r.shape(k.input));
}

void check(const kernel::Binary &k, LaunchReader &r) {
  r.expectShape(k.rhs, r.shape(k.lhs));
  r.expectShape(k.out, r.shape(k.lhs));
}

void check(const kernel::Gate &k, LaunchReader &r) {
  std::vector<Extent> gates(r.shape(k.up).begin(), r.shape(k.up).end());
  if (r.shape(k.gate).back() == Extent{1})
    gates.back() = {1};
  r.expectShape(k.gate, gates);
  r.expectShape(k.residual, r.shape(k.up));
  r.expectShape(k.out, r.shape(k.up));
}

void check(const kernel::ScaleBy &k, LaunchReader &r) {
  r.expectLength(k.factor, 1);
  r.expectShape(k.out, r.shape(k.input));
}

void check(const kernel::ScaleByPosition &k, LaunchReader &r) {
  r.expectRange("period", k.period, 1, INT32_MAX);
  r.expectRange("offset", k.offset, 0, INT32_MAX);
  r.expectShape(k.out, {kTokens, {checkPerToken(r, k.input)}});
}

void check(const kernel::BiasAdd &k, LaunchReader &r) {
  r.expectRank(k.input, 2, 2);
  r.expectLength(k.bias, r.constant(k.input, 1));
  r.expectShape(k.out, r.shape(k.input));
}

void check(const kernel::Softmax &k, LaunchReader &r) {
  r.expectRank(k.input, 3, 3);
  expectNoMixing(r, r.view(k.input).shape[2]);
  if (k.sinks != nullptr)
    r.expectLength(k.sinks, r.constant(k.input, 0));
  r.expectShape(k.beside, r.shape(k.input));
  r.expectShape(k.out, r.shape(k.input));
}

void check(const kernel::Route &k, LaunchReader &r) {
  const Extent rows = r.shape(k.logits)[0];
  const int64_t experts = r.constant(k.logits, 1);
  const int64_t active = checkRoutes(r, k.out, rows);
  r.expectRange("experts", experts, 1, limits::kExperts);
  r.expectRange("groups", k.groups, 1, experts);
  r.expectRange("kept_groups", k.keptGroups, 1, k.groups);
  const int64_t groupSize = experts / greater(k.groups, 1);
  r.require(groupSize * k.groups == experts, "{} `groups` do not divide {} experts", k.groups,
            experts);
  r.require(groupSize >= 2 || k.groupScore != GroupScore::BestTwo,
            "`group_score` is BestTwo, but a group has one expert");
  r.require(active <= groupSize * k.keptGroups,
            "it chooses {} experts from the {} of its kept groups", active,
            groupSize * k.keptGroups);
  r.expectShape(k.logits, {rows, {experts}});
  r.expectShape(k.chosen, {rows, {active}});
  r.expectLength(k.bias, experts);
  r.expectLength(k.gains, experts);
}

void check(const kernel::Experts &k, LaunchReader &r) {
  const Extent rows = r.shape(k.input)[0];
  const int64_t width = r.constant(k.input, 1);
  const int64_t inner = k.down.first.columns;
  checkRoutes(r, k.routes, rows);
  r.expectShape(k.down, k.down.count, width, inner);
  r.expectRange("experts", k.down.count, 1, limits::kExperts);
  r.expectShape(k.gateUp, k.down.count, 2 * roundUp(inner, format::kPanelRows), width);
  r.expectRange("all_experts", k.allExperts, 0, limits::kExperts);
  checkPart(r, "experts", k.firstExpert, k.down.count, k.allExperts);
  r.expectBiases(k.gateUpBias, k.gateUp);
  r.expectBiases(k.downBias, k.down);
  for (const auto *tensor : {&k.input, &k.residual, &k.out})
    r.expectShape(*tensor, {rows, {width}});
}

void check(const kernel::SparseFfn &k, LaunchReader &r) {
  const Extent rows = r.shape(k.input)[0];
  const int64_t width = r.constant(k.input, 1);
  const int64_t neurons = k.gate.rows;
  r.require(rows == kTokens || rows == kOutputs, "it works on T or R rows");
  r.require(k.down.byRows, "`down_weight` must have the Rows layout");
  for (const Matrix *matrix : {&k.gate, &k.up, &k.down})
    r.expectShape(*matrix, neurons, width);
  for (const auto *vector : {&k.gateBias, &k.upBias, &k.floors})
    r.expectLength(*vector, neurons);
  r.expectShape(k.wanted, {rows, {neurons}});
  for (const auto *tensor : {&k.input, &k.residual, &k.out})
    r.expectShape(*tensor, {rows, {width}});
}

void check(const kernel::AllReduce &k, LaunchReader &r) {
  checkMessage(r, k.input, r.shape(k.input)[0]);
  checkMessage(r, k.out, r.shape(k.input)[0]);
  r.expectShape(k.out, r.shape(k.input));
}

void check(const kernel::Gather &k, LaunchReader &r) {
  const int64_t own = checkMessage(r, k.input, r.shape(k.input)[0]);
  const int64_t all = checkMessage(r, k.out, r.shape(k.input)[0]);
  r.expectRange("unit", k.unit, 1, limits::kDimension);
  if (r.failed())
    return;
  const auto start = [&](int rank) {
    return format::shareStart(all, k.unit, rank, r.info().ranks);
  };
  const int64_t share = start(r.info().rank + 1) - start(r.info().rank);
  r.require(own == share, "`input` has {} columns, but the rank's share is {}", own, share);
}

void check(const kernel::RopeTable &k, LaunchReader &r) {
  const int64_t count = r.lengthOf(k.frequencies);
  r.expectRange("length of frequencies", count, 1, limits::kHeadDim / 2);
  r.require(r.lengthOf(k.longFrequencies) == count || k.longFrequencies == nullptr,
            "`long_frequencies` and `frequencies` differ in length");
  r.expectRange("short_context", k.shortContext, 0, limits::kContextLength);
  r.require(k.stretch >= 0, "`stretch` is negative");
  r.expectShape(k.out, {kTokens, {2 * count}});
}

void check(const kernel::Rope &k, LaunchReader &r) {
  checkAngles(r, k.angles, 2, checkPerHead(r, k.input, "head size").second);
  r.expectShape(k.out, r.shape(k.input));
}

void check(const kernel::CacheAppend &k, LaunchReader &r) {
  r.require(k.values != nullptr || k.layer.valueDim == 0, "it has no `values`");
  r.expectShape(k.keys, {kTokens, {k.layer.heads}, {k.layer.keyDim}});
  r.expectShape(k.values, {kTokens, {k.layer.heads}, {k.layer.valueDim}});
  r.expectLength(k.norm.gain, k.layer.normDim());
  checkAngles(r, k.angles, 2, k.layer.keyDim);
}

void check(const kernel::CacheRead &k, LaunchReader &r) {
  const int64_t width = k.stream == CacheStream::Keys ? k.layer.keyDim : k.layer.valueDim;
  r.expectShape(k.out, {{k.layer.heads}, kKeys, {width}});
}

void check(const kernel::MobaSelect &k, LaunchReader &r) {
  checkSelection(k, r);
  checkMoba(r, k.moba, k.layer);
}

void check(const kernel::SketchSelect &k, LaunchReader &r) {
  checkSelection(k, r);
  checkSketch(r, k.sketch, k.layer);
}

void check(const kernel::DsaSelect &k, LaunchReader &r) {
  r.require(k.layer.heads == 1 && k.layer.window == 0 && !k.layer.latent,
            "cache layer {} must have one head and no window, and not be latent", k.layer.index);
  r.expectShape(k.weights, {kTokens, checkQueries(r, k.queries, k.layer)});
  checkPerToken(r, k.out);
}

void check(const kernel::Mask &k, LaunchReader &r) {
  r.expectShape(k.input, {{checkHeads(r, k.input, 0)}, kTokens, kKeys});
  r.expectRange("window", k.window, k.chunked ? 1 : 0, INT32_MAX);
  r.expectRange("stride", k.stride, 1, INT32_MAX);
  r.expectShape(k.selection, r.shape(k.input));
  checkPerToken(r, k.positions);
  r.expectShape(k.out, r.shape(k.input));
}

void check(kernel::Attention &k, LaunchReader &r) {
  r.require(k.layer.valueDim > 0, "cache layer {} has no values", k.layer.index);
  checkKeyChoice(k, r);
  r.require(!k.layer.latent && !uses(k, AttentionKernel::Dsa),
            "a latent cache layer, or the Dsa kernel, needs LatentAttention");
  const Extent heads = checkQueries(r, k.queries, k.layer);
  r.expectShape(k.out, {kTokens, heads, {k.layer.valueDim}});
  r.expectLength(k.norm.gain, k.layer.keyDim);
  r.expectLength(k.sinks, heads.factor);
  r.require(k.softCap >= 0, "`soft_cap` is negative");
}

void check(kernel::LatentAttention &k, LaunchReader &r) {
  kernel::Attention &attention = k.attention;
  const CacheLayer &layer = attention.layer;
  r.require(layer.valueDim > 0, "cache layer {} has no values", layer.index);
  checkKeyChoice(attention, r);
  r.require(layer.latent, "cache layer {} is not latent", layer.index);
  const auto [heads, queryDim] = checkPerHead(r, attention.queries, "query size", layer.keyDim + 1);
  const int64_t outDim = checkPerHead(r, attention.out, "output size").second;
  r.expectShape(attention.out, {kTokens, {heads}, {outDim}});
  r.require(uses(attention, AttentionKernel::Dsa) == (k.positions != nullptr),
            "expected `positions` just if a kernel is Dsa");
  checkPerToken(r, k.positions);

  const int64_t plainDim = greater(queryDim - layer.keyDim, 1);
  r.expectShape(k.keyUp, heads, plainDim, layer.valueDim);
  r.expectShape(k.valueUp, heads, outDim, layer.valueDim);
  r.expectShape(k.queryDown, heads, layer.valueDim, plainDim);
  r.require(k.keyUp.first.type == k.valueUp.first.type,
            "`key_up_weight` and `value_up_weight` differ in type");
}

void check(kernel::TiedAttention &k, LaunchReader &r) {
  kernel::Attention &attention = k.attention;
  const CacheLayer &layer = attention.layer;
  r.require(attention.prefillKernel == AttentionKernel::Swa &&
                attention.decodeKernel == AttentionKernel::Swa,
            "expected both kernels to be Swa");
  r.require(layer.tied && layer.stride == 1, "cache layer {} must be tied, and have no stride",
            layer.index);
  checkKeyChoice(attention, r);
  const Extent heads = checkQueries(r, attention.queries, layer);
  r.expectShape(attention.out, {kTokens, heads, {layer.keyDim}});
  r.expectLength(attention.norm.gain, layer.keyDim);
  r.expectLength(attention.sinks, heads.factor);
  r.require(k.pooled.heads == 0 || (k.pooled.tied && k.pooled.stride > 1 &&
                                    k.pooled.keyDim == layer.keyDim && k.pooled.type == layer.type),
            "cache layer {} must be tied, and have a stride and the window's size and type",
            k.pooled.index);
  r.require(k.positions == nullptr || k.pooled.heads > 0, "it has `positions` but no `pooled`");
  checkPerToken(r, k.positions);
}

void check(const kernel::Pool &k, LaunchReader &r) {
  const CacheLayer &layer = k.layer;
  r.require(layer.type == CacheType::F32 && !layer.latent && layer.keyDim == layer.valueDim,
            "cache layer {} must have f32 keys and values of one size, and not be latent",
            layer.index);
  r.expectRange("stride", k.stride, 1, limits::kLayerStride);
  r.require(layer.window == 0 || k.stride * layer.heads <= layer.window,
            "it looks further back than the {} keys that cache layer {} keeps", layer.window,
            layer.index);
  r.expectShape(k.bias, k.stride, layer.heads * layer.keyDim);
  r.expectShape(k.out, {kTokens, {1}, {layer.keyDim}});
}

void check(const kernel::MergeStreams &k, LaunchReader &r) { checkStreams(k, r, k.out, true); }

void check(const kernel::UpdateStreams &k, LaunchReader &r) {
  checkStreams(k, r, k.update, false);
  r.expectShape(k.out, r.shape(k.streams));
  r.expectRange("iterations", k.iterations, 1, limits::kSinkhornIterations);
}

void checkState(LaunchReader &r, const CacheLayer &layer, int64_t stateSize, int64_t entrySize) {
  r.require(layer.stateSize == stateSize && layer.entrySize == entrySize,
            "cache layer {} has a `state_size` of {} and an `entry_size` of {}, expected {} and {}",
            layer.index, layer.stateSize, layer.entrySize, stateSize, entrySize);
}

void check(const kernel::CausalConv &k, LaunchReader &r) {
  const int64_t channels = checkPerToken(r, k.input);
  r.expectRange("taps", k.taps, 1, limits::kTaps);
  r.expectShape(k.filter, k.taps, channels);
  r.expectShape(k.out, r.shape(k.input));
  checkState(r, k.layer, (k.taps - 1) * channels, channels);
}

void check(const kernel::DeltaRule &k, LaunchReader &r) {
  const auto [keyHeads, keyDim] = checkPerHead(r, k.keys, "key size");
  const auto [heads, valueDim] = checkPerHead(r, k.values, "value size");
  for (const int64_t size : {keyDim, valueDim})
    r.require(size % limits::kRecurrentDimStep == 0 && size <= limits::kRecurrentDim,
              "it has heads of size {}, expected a multiple of {} up to {}", size,
              limits::kRecurrentDimStep, limits::kRecurrentDim);
  if (r.failed())
    return;
  r.require(heads % keyHeads == 0, "`values` has {} heads, expected a multiple of the keys' {}",
            heads, keyHeads);
  r.expectShape(k.queries, r.shape(k.keys));
  r.expectShape(k.decay, {kTokens, {heads}});
  r.expectShape(k.strength, {kTokens, {heads}});
  r.expectLength(k.logRate, heads);
  r.expectLength(k.decayBias, heads);
  r.expectLength(k.norm.gain, valueDim);
  r.expectShape(k.gate, r.shape(k.values));
  r.expectShape(k.out, r.shape(k.values));
  checkState(r, k.layer, heads * keyDim * valueDim, keyHeads * keyDim + heads * (valueDim + 1));
}

} // namespace

Kernel readKernel(const fb::Launch &launch, LaunchReader &reader) {
  return visitEntry(launch, [&](const auto &entry, auto kernel) -> Kernel {
    readFields(entry, kernel, reader);
    if (!reader.failed())
      check(kernel, reader);
    return kernel;
  });
}

} // namespace attnrt
