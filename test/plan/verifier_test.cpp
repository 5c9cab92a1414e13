#include "test/support/outcome.h"
#include "test/support/plan_file.h"
#include "test/support/tiny_model.h"

#include <gtest/gtest.h>

#include <cmath>

namespace attnrt::test {
namespace {

/// A valid plan with a sliding layer and then a MoBA layer, for one edit to break.
struct Subject : PlanBuilder {
  explicit Subject(bool fused)
      : PlanBuilder(tinyModel({.fused = fused, .layers = {{.window = 8}, {.mobaBlock = 16}}})) {}

  fb::KernelUnion &operator[](std::string_view name) { return find(name).kernel; }
  fb::LinearT &linear(std::string_view name) { return *(*this)[name].AsLinear(); }
  fb::AttentionT &sliding() { return *(*this)["0.attention"].AsAttention(); }
  fb::AttentionT &moba() { return *(*this)["1.attention"].AsAttention(); }
  fb::CacheAppendT &append() { return *(*this)["append"].AsCacheAppend(); }
  fb::GemmT &scores() { return *(*this)["scores"].AsGemm(); }
  fb::CacheLayerT &layer(int index) { return *plan.cache_layers[index]; }
  fb::WeightT &weight(int index) { return *plan.weights[index]; }
  /// The embeddings, [T, 24].
  fb::ViewT &firstView() { return *plan.views[0]; }
  fb::ViewT &viewAt(int index) { return *plan.views[index]; }
  /// Of a slot that has been written.
  int shaped(const std::vector<Dim> &shape) {
    return view(0, shape, std::vector<Dim>(shape.size(), 1));
  }
};

void expectRefusal(bool fused, void (*edit)(Subject &), std::string_view message) {
  Subject subject(fused);
  edit(subject);
  EXPECT_TRUE(failsWith(openPlan(subject.bytes()), message));
}

// Each edits `p`, and expects that fragment in the error.
#define FUSED(message, ...) expectRefusal(true, [](Subject &p) { __VA_ARGS__; }, message)
#define PLAIN(message, ...) expectRefusal(false, [](Subject &p) { __VA_ARGS__; }, message)

template <class Enum>
void makeUnknown(Enum &value) {
  value = static_cast<Enum>(static_cast<int>(Enum::MAX) + 1);
}

TEST(Verifier, AcceptsTheSubjects) {
  EXPECT_TRUE(succeeded(openPlan(Subject(true).bytes())));
  EXPECT_TRUE(succeeded(openPlan(Subject(false).bytes())));
}

TEST(Verifier, Description) {
  FUSED("`vocab_size` is 0", p.plan.vocab_size = 0);
  FUSED("`context_length` is -1", p.plan.context_length = -1);
  FUSED("`stop_ids` is 50, expected 0 to 49", p.plan.text->stop_ids = {50});
  FUSED("`producer` has a control character", p.plan.producer = "\x1B[2J");
  FUSED("`model_type` has 5000 bytes", p.plan.model_type.resize(5000, 'a'));
}

TEST(Verifier, Weights) {
  FUSED("weight 0 (w0): `type` has the unknown value", makeUnknown(p.weight(0).type));
  FUSED("`layout` has the unknown value", makeUnknown(p.weight(0).layout));
  FUSED("`rank` is 0", p.weight(0).shape = {});
  FUSED("`shape` is -24", p.weight(0).shape[1] = -24);
  FUSED("has rank 2 or 3, not 1", p.weight(0).shape = {50});
  FUSED("must have type F32", p.weight(1).type = fb::WeightType::F16);
  FUSED("its size overflows", p.weight(1).shape.assign(4, 1 << 24));
  FUSED("`bytes` is 64, but its type and shape need 96", p.weight(1).bytes = 64);
  FUSED("expected a multiple of 64", p.weight(1).offset += 4);
  FUSED("leave the weight section", p.weight(1).offset = -64ULL);
  FUSED("leave the weight section", p.weightSection.pop_back());
  FUSED("2 `piece_checksums`, but 1 pieces", p.plan.weights[0]->piece_checksums.resize(2));
  FUSED("weight 1 (w1) overlaps weight 0 (w0)", p.weight(1).offset -= 64);
}

TEST(Verifier, CacheLayers) {
  FUSED("cache layer 1: `type` has the unknown value", makeUnknown(p.layer(1).type));
  FUSED("`heads` is 0", p.layer(0).heads = 0);
  FUSED("`key_dim` is 1025, expected 1 to 1024", p.layer(0).key_dim = 1025);
  FUSED("`value_dim` is -1", p.layer(0).value_dim = -1);
  FUSED("`window` is -1", p.layer(0).window = -1);
  FUSED("`summary_block` is 8", p.layer(1).summary_block = 8);
  FUSED("a power of two", p.layer(1).summary_block = 48);
  FUSED("both a `window` and a `summary_block`", p.layer(1).window = 64);
  FUSED("but no `summary_block`", p.layer(0).summary_gate_weight = 1);
  FUSED("(w1) has shape [24], expected [2, 16, 8]", p.layer(1).summary_gate_weight = 1);
  FUSED("`length of cache_layers` is 4097",
        while (p.plan.cache_layers.size() < 4097)
            p.plan.cache_layers.push_back(std::make_unique<fb::CacheLayerT>()));
  FUSED("cache layer 2: no CacheAppend writes it",
        p.plan.cache_layers.push_back(std::make_unique<fb::CacheLayerT>(p.layer(0))));
  FUSED("cache layer 0 already has a CacheAppend", p["1.append"].AsCacheAppend()->layer = 0);
  FUSED("reads cache layer 1 before any CacheAppend", p.sliding().layer = 1);
  FUSED("`layer` is 2, but the plan has 2 cache layers", p.append().layer = 2);
}

TEST(Verifier, AttentionOptions) {
  FUSED("`soft_cap` is negative", p.sliding().soft_cap = -1);
  FUSED("(w1) has shape [24], expected [4]", p.sliding().sinks_weight = 1);
  PLAIN("(w1) has shape [24], expected [4]", p["softmax"].AsSoftmax()->sinks_weight = 1);
  PLAIN("`beside` has shape [T, 24]", p["softmax"].AsSoftmax()->beside = 0);
  PLAIN("`window` is 0", p["1.mask"].AsMask()->chunked = true);
  PLAIN("`stride` is 0", p["mask"].AsMask()->stride = 0);
  PLAIN("a soft cap's `factor` is not positive", p["scale"].AsUnary()->factor = 0,
        p["scale"].AsUnary()->kind = fb::UnaryKind::SoftCap);
  FUSED("`stride` is 2, expected 1 to 1", p.layer(0).stride = 2);
  FUSED("`stride` is 3, expected a power of two", p.layer(1).stride = 3);
  FUSED("it is tied or has a stride", p.layer(0).tied = true);
}

TEST(Verifier, SlotsAndViews) {
  FUSED("slot 0: `length of sizes` is 0", p.plan.slots[0]->sizes = {});
  FUSED("`sizes` is 0", p.plan.slots[0]->sizes = {Dim(0)});
  FUSED("extent of degree 4", p.plan.slots[0]->sizes = {kT * kT * kR * kR});
  FUSED("uses S, which a ragged plan does not have", p.plan.slots[0]->sizes = {kS * 24});
  PLAIN("uses S, which a ragged plan does not have", p.plan.ragged = true);
  PLAIN("slot 0: its size overflows", p.plan.slots[0]->sizes = {kS * kS * kS * (1LL << 36)});
  FUSED("view 0: `slot` is -1", p.firstView().slot = -1);
  FUSED("`offset` is -1", p.firstView().offset = -1);
  FUSED("`rank` is 5", p.firstView().shape.resize(5, Dim(1)));
  FUSED("2 dimensions but 1 strides", p.firstView().strides.pop_back());
  FUSED("`shape` is 0", p.firstView().shape[1] = Dim(0));
  FUSED("`strides` is -24", p.firstView().strides[0] = Dim(-24));
  FUSED("its strides use R", p.firstView().strides[0] = kR * 24);
  FUSED("view 0: it needs 25 elements but slot 0 has 24", p.firstView().offset = 1);
  FUSED("view 0: it needs 2400 elements", p.plan.slots[0]->sizes = {Dim(240)});
  FUSED("view 0: it needs 24 elements but slot 0 has 0", p.plan.slots[0]->sizes = {kR * 24});
  PLAIN("its size overflows", p.view(0, {kS, 1}, {Dim(1LL << 36) * kS * kS * kS, 1}));
}

TEST(Verifier, Operands) {
  FUSED("launch 0 (embed): it has no `kernel`", p["embed"].Reset());
  FUSED("(layers.0.qkv_proj): `input` is -1, but the plan has", p.linear("qkv_proj").input = -1);
  FUSED("`model_layer` is -2", p.find("qkv_proj").model_layer = -2);
  FUSED("`part` has a control character", p.find("qkv_proj").part = "\n");
  FUSED("`out` is 999", p.linear("qkv_proj").out = 999);
  FUSED("which nothing has written yet", p.linear("qkv_proj").input = p.buffer({kT, 24}));
  FUSED("the last stride of `input` is not 1",
        p.linear("qkv_proj").input = p.view(0, {kT, 24}, {1, kT}));
  FUSED("the last stride of `out` is not 1", p.firstView().strides = {Dim(1), kT});
  FUSED("make it overlap itself", p.firstView().strides[0] = Dim(23));
  PLAIN("make it overlap itself", p.viewAt(p.scores().out).strides[0] = kT * kT);
  FUSED("`out` shares slot 0 with an input", p.viewAt(p.linear("qkv_proj").out).slot = 0);
  FUSED("but is not the same view", p.linear("o_proj").residual = p.view(0, {kT, 24}, {0, 1}));
  FUSED("`matrix_weight` is 99, but the plan has", p.linear("o_proj").matrix_weight = 99);
  FUSED("must have the Panels layout", p.linear("o_proj").matrix_weight = 1);
  FUSED("must have the Dense layout", p.linear("o_proj").bias_weight = 0);
  FUSED("`bias_weight` is -2", p.linear("o_proj").bias_weight = -2);
  FUSED("`alpha` is not finite", p.linear("o_proj").alpha = NAN);
  FUSED("`norm_epsilon` is negative", p.linear("qkv_proj").norm_epsilon = -1);
}

TEST(Verifier, UnionsThatFlatBuffersAccepts) {
  const auto openPatched = [](void (*patch)(flatbuffers::Table &)) {
    const Subject subject(true);
    std::vector<std::byte> program = subject.program();
    auto *launch = const_cast<fb::Launch *>(fb::GetPlan(program.data())->launches()->Get(0));
    patch(*reinterpret_cast<flatbuffers::Table *>(launch));
    return openPlan(assemblePlan(program, subject.weightSection));
  };
  const auto unknownTag = [](flatbuffers::Table &launch) {
    launch.SetField<uint8_t>(fb::Launch::VT_KERNEL_TYPE, 200, 0);
  };
  const auto nullMember = [](flatbuffers::Table &launch) {
    flatbuffers::WriteScalar<uint16_t>(
        const_cast<uint8_t *>(launch.GetVTable()) + fb::Launch::VT_KERNEL, 0);
  };
  EXPECT_TRUE(failsWith(openPatched(unknownTag), "`kernel` has the unknown value 200"));
  EXPECT_TRUE(failsWith(openPatched(nullMember), "it has no `kernel`"));
}

TEST(Verifier, FusedKernels) {
  FUSED("has shape [50, 24], expected [51, 24]", p.plan.vocab_size = 51);
  FUSED("`out` has shape [R, 24], expected [T, 24]",
        p["embed"].AsEmbed()->out = p.buffer({kR, 24}));
  FUSED("`input` has rank 3, expected 2", p.linear("qkv_proj").input = p.shaped({kT, 1, 24}));
  FUSED("dimension 1 of `input` must be the same", p.linear("qkv_proj").input = p.shaped({24, kT}));
  FUSED("`out` has shape [2*T, 64], expected [T, 64]",
        p.linear("qkv_proj").out = p.buffer({kT * 2, 64}));
  FUSED("has shape [32, 24], expected [16, 24]", p.linear("gate_up").swiglu = false);
  FUSED("`bias_weight` (w1) has shape [24], expected [32]", p.linear("gate_up").bias_weight = 1);
  FUSED("`residual` has shape [T, 23]", fb::LinearT &linear = p.linear("o_proj");
        linear.out = p.buffer({kT, 24}); linear.residual = p.shaped({kT, 23}));
  FUSED("shares a slot with `out` but is not the same view",
        p.linear("o_proj").residual = p.shaped({kT, 23}));
  FUSED("expected [R, 24]", p["select_rows"].AsSelectRows()->out = p.buffer({kT, 24}));
  FUSED("`length of frequencies` is 0", p["rope_table"].AsRopeTable()->frequencies = {});
  FUSED("`frequencies` is not finite", p["rope_table"].AsRopeTable()->frequencies[1] = INFINITY);
  FUSED("expected [T, 2]", p["rope_table"].AsRopeTable()->frequencies = {1});
  FUSED("`keys` has shape [T, 2, 8], expected [T, 1, 8]", p.layer(0).heads = 1);
  FUSED("`values` has shape [T, 2, 8], expected [T, 2, 9]", p.layer(0).value_dim = 9);
  FUSED("`angles` has shape [T, 24], expected [T, 8]", p.append().angles = 0);
  FUSED("(w1) has shape [24], expected [8]", p.append().norm_gain_weight = 1);
}

TEST(Verifier, Attention) {
  FUSED("3 heads, expected a multiple of", p.sliding().queries = p.shaped({kT, 3, 8}));
  FUSED("`heads` is 8192", p.sliding().queries = p.shaped({kT, 8192, 8}));
  FUSED("expected [T, 4, 8]", p.sliding().queries = p.shaped({kT, 4, 6}));
  FUSED("`out` has shape [T, 2, 8]", p.sliding().out = p.buffer({kT, 2, 8}));
  FUSED("`prefill_kernel` has the unknown value", makeUnknown(p.moba().prefill_kernel));
  FUSED("`decode_kernel` has the unknown value", makeUnknown(p.moba().decode_kernel));
  FUSED("`window` is 0", p.sliding().window = 0);
  FUSED("further back than the 8 keys", p.sliding().window = 9);
  FUSED("further back than the 8 keys", p.sliding().decode_kernel = fb::AttentionKernel::Dense);
  FUSED("it has no `moba`", p.moba().moba.reset());
  FUSED("no `decode` budget", p.moba().moba->decode.reset());
  FUSED("MoBA needs block summaries", p.layer(1).summary_block = 0);
  FUSED("`keep_first` is -1", p.moba().moba->keep_first = -1);
  FUSED("`keep_recent` is 0", p.moba().moba->keep_recent = 0);
  FUSED("the prefill `top_k` is 3, expected 0 or at least", p.moba().moba->keep_recent = 3);
  FUSED("the decode `top_k` is -1", *p.moba().moba->decode = {-1, 0});
  FUSED("`dense_below` is -1", *p.moba().moba->decode = {3, -1});
}

TEST(Verifier, PlainKernels) {
  PLAIN("`input` has rank 1, expected 2", p["norm"].AsRmsNorm()->input = p.shaped({24}));
  PLAIN("has shape [24], expected [8]", p["norm"].AsRmsNorm()->input = p.shaped({kT, 3, 8}));
  PLAIN("has shape [24], expected [64]", p["bias"].AsBiasAdd()->bias_weight = 1);
  PLAIN("`kind` has the unknown value", makeUnknown(p["silu"].AsUnary()->kind));
  PLAIN("`kind` has the unknown value", makeUnknown(p["mul"].AsBinary()->kind));
  PLAIN("`rhs` has shape [T, 24], expected [T, 16]", p["mul"].AsBinary()->rhs = 0);
  PLAIN("heads of the odd size 7", p["q_rope"].AsRope()->input = p.shaped({kT, 2, 7}));
  PLAIN("`head size` is 2048", p["q_rope"].AsRope()->input = p.shaped({kT, 2, 2048}));
  PLAIN("`stream` has the unknown value", makeUnknown(p["read_keys"].AsCacheRead()->stream));
  PLAIN("expected [2, S, 8]", p["read_keys"].AsCacheRead()->out = p.buffer({2, kT, 8}));
  PLAIN("expected [4, T, S]", p["moba_select"].AsMobaSelect()->out = p.buffer({2, kT, kS}));
  PLAIN("expected [4, T, S]", p["mask"].AsMask()->input = p.shaped({4, kT, kT}));
  PLAIN("`selection` has shape [T, 24]", p["mask"].AsMask()->selection = 0);
  PLAIN("`window` is -1", p["mask"].AsMask()->window = -1);
  PLAIN("`input` has rank 2, expected 3", p["softmax"].AsSoftmax()->input = 0);
  PLAIN("expected [T, 24]", p["contiguous"].AsCopy()->input = 0);
}

TEST(Verifier, Gemm) {
  PLAIN("neither of the last two strides of `a`", p.scores().a = p.view(0, {4, kT, 8}, {1, 2, 2}));
  PLAIN("inner dimensions", p.scores().transpose_b = false);
  PLAIN("3, is not a multiple of that of `b`, 2", p.scores().a = p.shaped({3, kT, 8}));
  PLAIN("dimension 0 of `b` must be the same", p.scores().b = p.shaped({kT, kS, 8}));
  PLAIN("expected [4, T, S]", p.scores().out = p.buffer({4, kS, kT}));
  PLAIN("an input's shape uses R", p.scores().a = p.shaped({4, kT, kR}),
        p.scores().b = p.shaped({2, kS, kR}));
}

TEST(Verifier, RaggedPlansMayNotMixTokens) {
  FUSED("it mixes tokens", p.launch("mix", fb::GemmT{.a = p.shaped({1, 4, kT}),
                                                     .b = p.shaped({1, kT, 4}),
                                                     .out = p.buffer({1, 4, 4})}));
  FUSED("it mixes tokens",
        p.launch("mix", fb::SoftmaxT{.input = p.shaped({1, 4, kT}), .out = p.buffer({1, 4, kT})}));
}

TEST(Verifier, Logits) {
  FUSED("`logits` is 999", p.plan.logits = 999);
  FUSED("`logits` has shape [T, 24], expected [R, 50] or [T, 50]", p.plan.logits = 0);
  FUSED("`logits` is not contiguous", p.plan.logits = p.shaped({kR, 50}));
  FUSED("no launch writes `logits`", p.plan.logits = p.buffer({kR, 50}));
}

} // namespace
} // namespace attnrt::test
