#include "compiler/emit/emit.h"

#include "dialects/plan/ops.h"
#include "dialects/registry.h"
#include "passes/lowering.h"

#include <gtest/gtest.h>
#include <llvm/Support/FormatVariadic.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>

#include <random>

namespace attnc {
namespace {

namespace fb = attnrt::fb;
using Extents = std::vector<fb::Extent>;

fb::Extent constant(int64_t factor) { return {factor, 0, 0, 0}; }
fb::Extent tokens(int64_t factor = 1) { return {factor, 1, 0, 0}; }
fb::Extent keys(int64_t factor = 1) { return {factor, 0, 0, 1}; }

constexpr const char *kFused = R"(
#moba = #attn.moba<block_size = 16, top_k = 5, decode_top_k = 6, share = head, keep_first = 1,
                   keep_recent = 2, dense_below = 70, decode_dense_below = 80>
attn.model @step {model_type = "toy", context_length = 64, opt_level = 2}
attn.cache_layer @recent q4 {heads = 1, key_dim = 4, value_dim = 4, window = 9}
attn.cache_layer @blocks bf16 {heads = 1, key_dim = 4, value_dim = 4, summary_block = 16}
func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 20> {
  %out = attn.weight "model.layers.0.out.weight" {layer = 0} : <12 x 4>
  %packed = attn.pack %out : <12 x 4> -> <12 x 4, q4>
  %gate = attn.weight "gate" : <1 x 16 x 4>
  %gain = attn.weight "gain" : <4>
  %w = attn.weight "model.embed_tokens.weight" : <20 x 12>
  %table = attn.pack %w : <20 x 12> -> <20 x 12, f16>
  %x = attn.embed %table, %seq : <20 x 12, f16> -> <T x 12>
  %part = attn.slice %x from 8 : <T x 12> -> <T x 4, strides [12, 1]>
  %k = attn.reshape %part : <T x 4, strides [12, 1]> -> <T x 1 x 4, strides [12, 4, 1]>
  %kv = attn.cache_append @blocks, %seq, %k, %k gate(%gate : !attn.weight<1 x 16 x 4>)
      : <T x 1 x 4, strides [12, 4, 1]>, <T x 1 x 4, strides [12, 4, 1]>
  %o = attn.attention %k, %kv norm(%gain : !attn.weight<4>)
      {scale = 0.5 : f32, norm_epsilon = 0.25 : f32, moba = #moba,
       prefill_kernel = #attn.kernel<moba>, decode_kernel = #attn.kernel<moba>}
      : <T x 1 x 4, strides [12, 4, 1]> -> <T x 1 x 4>
  %kv2 = attn.cache_append @recent, %seq, %o, %o : <T x 1 x 4>, <T x 1 x 4>
  %o2 = attn.attention %o, %kv2 {scale = 0.5 : f32, window = 7,
      prefill_kernel = #attn.kernel<swa>, decode_kernel = #attn.kernel<swa>} : <T x 1 x 4> -> <T x 1 x 4>
  %flat = attn.reshape %o2 : <T x 1 x 4> -> <T x 4>
  %y = attn.linear %flat, %packed residual(%x : !attn.tensor<T x 12>) {alpha = 3.0 : f32}
      : <T x 4>, <12 x 4, q4> -> <T x 12>
  %rows = attn.select_rows %y, %seq : <T x 12> -> <R x 12>
  %logits = attn.linear %rows, %table : <R x 12>, <20 x 12, f16> -> <R x 20>
  return %logits : !attn.tensor<R x 20>
})";

constexpr const char *kRepeat = R"(
attn.cache_layer @layer f32 {heads = 2, key_dim = 4, value_dim = 4}
plan.program attributes {context_length = 64, model_type = "toy", opt_level = 0} {
  %s0 = plan.slot [8 * T]
  %s1 = plan.slot [8 * S]
  %s2 = plan.slot [24 * S]
  %w = attn.weight "w" : <8 x 8>
  %table = attn.pack %w : <8 x 8> -> <8 x 8, f32>
  %x = plan.embed "embed" %table in %s0 : <8 x 8, f32> -> <T x 8>
  %k = plan.view %x at 0 : <T x 8> -> <T x 2 x 4>
  plan.cache_append "append" @layer, %k, %k : <T x 2 x 4>, <T x 2 x 4>
  %v = plan.cache_read "read" @layer values in %s1 : <2 x S x 4>
  %split = plan.view %v at 0 : <2 x S x 4> -> <2 x 1 x S x 4>
  %r = plan.copy "repeat" %split in %s2 : <2 x 1 x S x 4> -> <2 x 3 x S x 4>
  plan.return %x : <T x 8>
})";

std::string replaced(std::string text, const std::string &from, const std::string &to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

class Emit : public testing::Test {
protected:
  Emit() {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context_.appendDialectRegistry(registry);
    context_.getDiagEngine().registerHandler([this](mlir::Diagnostic &diagnostic) {
      llvm::raw_string_ostream(errors_) << diagnostic.getLocation() << ": " << diagnostic;
    });
  }

  /// Lowers the text first if it is a model.
  mlir::FailureOr<Program> emit(const std::string &text) {
    errors_.clear();
    module_ = mlir::parseSourceString<mlir::ModuleOp>(text, &context_, "test");
    mlir::PassManager manager(&context_);
    buildLoweringPipeline(manager);
    if (!module_ || (attn::ModelOp::find(*module_) && mlir::failed(manager.run(*module_))))
      return mlir::failure();
    return emitProgram(*module_);
  }

  Program emitValid(const std::string &text) {
    mlir::FailureOr<Program> program = emit(text);
    if (mlir::failed(program))
      throw std::runtime_error(errors_);
    return *std::move(program);
  }

  std::string errorOf(const std::string &text) {
    EXPECT_TRUE(mlir::failed(emit(text)));
    return errors_;
  }

private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  std::string errors_;
};

TEST_F(Emit, RecordsTheModelsFacts) {
  const fb::PlanT plan = emitValid(kFused).plan;
  EXPECT_EQ(plan.model_type, "toy");
  EXPECT_EQ(plan.opt_level, 2);
  EXPECT_EQ(plan.vocab_size, 20);
  EXPECT_EQ(plan.context_length, 64);
  EXPECT_TRUE(plan.ragged);
  EXPECT_EQ(plan.logits, plan.launches.back()->kernel.AsLinear()->out);
  EXPECT_FALSE(emitValid(kRepeat).plan.ragged);
}

TEST_F(Emit, ListsEachWeightOnceInOrderOfFirstUse) {
  const Program program = emitValid(kFused);
  using Row = std::tuple<std::string, fb::WeightType, fb::WeightLayout, uint64_t, uint64_t>;
  std::vector<Row> rows;
  rows.reserve(program.plan.weights.size());
  for (const auto &weight : program.plan.weights)
    rows.emplace_back(weight->name, weight->type, weight->layout, weight->offset, weight->bytes);
  // Two panels of 12 f16 columns; two dense weights; one q4 block with its 16 scales.
  const std::vector<Row> expected = {
      {"model.embed_tokens.weight", fb::WeightType::F16, fb::WeightLayout::Panels, 0, 768},
      {"gate", fb::WeightType::F32, fb::WeightLayout::Dense, 768, 256},
      {"gain", fb::WeightType::F32, fb::WeightLayout::Dense, 1024, 16},
      {"model.layers.0.out.weight", fb::WeightType::Q4, fb::WeightLayout::Panels, 1088, 544}};
  ASSERT_EQ(rows, expected);
  EXPECT_EQ(program.weightBytes, 1088U + 544);
  EXPECT_EQ(program.plan.weights[0]->shape, (std::vector<int64_t>{20, 12}));
  ASSERT_EQ(program.weights.size(), 4U);
  EXPECT_EQ(program.weights[2].getDefiningOp<attn::WeightOp>().getName(), "gain");
}

TEST_F(Emit, TranscribesAttentionAndItsLayers) {
  const fb::PlanT plan = emitValid(kFused).plan;
  const fb::AttentionT &moba = *plan.launches.at(2)->kernel.AsAttention();
  EXPECT_EQ(moba.prefill_kernel, fb::AttentionKernel::Moba);
  EXPECT_EQ(*moba.moba->prefill, fb::MobaBudget(5, 70));
  EXPECT_EQ(*moba.moba->decode, fb::MobaBudget(6, 80));
  EXPECT_EQ(std::tuple(moba.moba->keep_first, moba.moba->keep_recent, moba.moba->per_head),
            std::tuple(1, 2, true));
  EXPECT_EQ(std::tuple(moba.scale, moba.norm_gain_weight, moba.norm_epsilon, moba.angles),
            std::tuple(0.5F, 2, 0.25F, -1));
  const fb::CacheLayerT &blocks = *plan.cache_layers.at(moba.layer);
  EXPECT_EQ(
      std::tuple(blocks.type, blocks.window, blocks.summary_block, blocks.summary_gate_weight),
      std::tuple(fb::CacheType::BF16, 0, 16, 1));

  const fb::AttentionT &swa = *plan.launches.at(4)->kernel.AsAttention();
  EXPECT_EQ(std::tuple(swa.decode_kernel, swa.window), std::tuple(fb::AttentionKernel::Swa, 7));
  const fb::CacheLayerT &recent = *plan.cache_layers.at(swa.layer);
  EXPECT_EQ(std::tuple(recent.type, recent.window, recent.summary_gate_weight),
            std::tuple(fb::CacheType::Q4, 9, -1));
}

TEST_F(Emit, GivesEqualViewsOneIndex) {
  const fb::PlanT plan = emitValid(kFused).plan;
  const fb::CacheAppendT &append = *plan.launches.at(1)->kernel.AsCacheAppend();
  EXPECT_EQ(append.keys, append.values);
  const fb::ViewT &view = *plan.views.at(append.keys);
  EXPECT_EQ(view.offset, 8);
  EXPECT_EQ(view.shape, (Extents{tokens(), constant(1), constant(4)}));
  EXPECT_EQ(view.strides, (Extents{constant(12), constant(4), constant(1)}));

  EXPECT_EQ(plan.launches.at(5)->name, "layers.0.out");
  const fb::LinearT &inPlace = *plan.launches[5]->kernel.AsLinear();
  EXPECT_EQ(inPlace.out, inPlace.residual);
  EXPECT_EQ(inPlace.alpha, 3);
}

TEST_F(Emit, TakesALaunchsLayerFromItsWeightAndNotItsName) {
  const fb::PlanT plan = emitValid(kFused).plan;
  EXPECT_EQ(plan.launches.at(0)->model_layer, -1);
  EXPECT_EQ(plan.launches.at(5)->model_layer, 0);
  EXPECT_EQ(plan.launches.at(5)->part, "out");
  EXPECT_EQ(emitValid(replaced(kFused, "layer = 0", "layer = 7")).plan.launches.at(5)->model_layer,
            7);
  EXPECT_EQ(emitValid(replaced(kFused, "{layer = 0}", "")).plan.launches.at(5)->model_layer, -1);
}

TEST_F(Emit, RepeatsWithAStrideOfZero) {
  const fb::PlanT plan = emitValid(kRepeat).plan;
  EXPECT_EQ(plan.launches.at(2)->kernel.AsCacheRead()->stream, fb::CacheStream::Values);
  const fb::ViewT &input = *plan.views.at(plan.launches.at(3)->kernel.AsCopy()->input);
  EXPECT_EQ(input.shape, (Extents{constant(2), constant(3), keys(), constant(4)}));
  EXPECT_EQ(input.strides, (Extents{keys(4), constant(0), constant(4), constant(1)}));
  EXPECT_EQ(plan.slots.at(input.slot)->sizes, Extents{keys(8)});
}

TEST_F(Emit, RefusesWhatTheRuntimeWouldNotLoad) {
  EXPECT_EQ(errorOf(replaced(kRepeat, "= 64", "= 2000000000")),
            R"(loc("test":3:1): context_length is 2000000000, but the runtime takes at most )"
            "1073741824");
  EXPECT_EQ(errorOf(replaced(kRepeat, "2 x 3 x", "2 x 20000000 x")),
            R"(loc("test":14:8): a dimension is 20000000, but the runtime takes at most 16777216)");
  EXPECT_EQ(errorOf(replaced(kRepeat, "[24 * S]", "[24 * S * S * T * T]")),
            R"(loc("test":14:8): the degree in T, R and S is 4, but the runtime takes at most 3)");
  EXPECT_EQ(errorOf(replaced(kRepeat, R"("w")", R"("w\n")")),
            R"(loc("test":9:8): expected no control characters in a name)");
  EXPECT_EQ(errorOf(replaced(kRepeat, "<8 x 8", "<9 x 8")),
            R"(loc("test":9:8): the number of embedding rows (one for each logit) is 9, but the )"
            "runtime takes at most 8");
  EXPECT_EQ(errorOf("attn.cache_layer @wide f32 {heads = 1, key_dim = 4, value_dim = 2048}" +
                    std::string(kRepeat)),
            R"(loc("test":1:1): the head size is 2048, but the runtime takes at most 1024)");
}

TEST_F(Emit, NeedsAProgramWithSlots) {
  EXPECT_EQ(errorOf(replaced(kRepeat, " in %s1", "")),
            R"(loc("test":12:8): 'plan.cache_read' op has no slot; run assign-buffers)");
  EXPECT_NE(errorOf("module {}").find("expected a plan.program"), std::string::npos);
}

/// Sums, projections and residuals of earlier values, near and far, of three widths.
std::string randomModel(std::mt19937 &random, size_t steps) {
  constexpr std::array kWidths = {8, 16, 40};
  std::string text = R"(
    attn.model @step {model_type = "random", context_length = 64}
    func.func @step(%seq: !attn.sequence) -> !attn.tensor<R x 8> {
  )";
  for (const int n : kWidths)
    for (const int k : kWidths)
      text += llvm::formatv("%w{0}_{1} = attn.weight \"w\" : <{0} x {1}>\n"
                            "%m{0}_{1} = attn.pack %w{0}_{1} : <{0} x {1}> -> <{0} x {1}, f16>\n",
                            n, k);
  text += "%0 = attn.embed %m8_8, %seq : <8 x 8, f16> -> <T x 8>\n";
  std::vector<int> widths = {8};
  for (size_t i = 1; i <= steps; ++i) {
    const size_t other = i - 1 - random() % std::min<size_t>(i, random() % 2 ? 3 : 20);
    const int k = widths.back();
    if (widths[other] == k && random() % 2)
      text += llvm::formatv("%{0} = attn.add %{1}, %{2} : <T x {3}>, <T x {3}> -> <T x {3}>\n", i,
                            i - 1, other, widths.emplace_back(k));
    else if (random() % 2)
      text += llvm::formatv("%{0} = attn.linear %{1}, %m{3}_{4} residual(%{2} : !attn.tensor<T x "
                            "{3}>) : <T x {4}>, <{3} x {4}, f16> -> <T x {3}>\n",
                            i, i - 1, other, widths.emplace_back(int{widths[other]}), k);
    else
      text += llvm::formatv(
          "%{0} = attn.linear %{1}, %m{2}_{3} : <T x {3}>, <{2} x {3}, f16> -> <T x {2}>\n", i,
          i - 1, widths.emplace_back(kWidths[random() % kWidths.size()]), k);
  }
  return text + llvm::formatv(R"(
      %rows = attn.select_rows %{0}, %seq : <T x {1}> -> <R x {1}>
      %logits = attn.linear %rows, %m8_{1} : <R x {1}>, <8 x {1}, f16> -> <R x 8>
      return %logits : !attn.tensor<R x 8>
    })",
                              steps, widths.back())
                    .str();
}

// The pipeline's check-buffers is the judge of overlaps.
TEST_F(Emit, RandomGraphsShareSlotsSafelyAndRepeatably) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::string text = randomModel(random, 100);
    const fb::PlanT plan = emitValid(text).plan;
    EXPECT_EQ(plan.launches.size(), 103U);
    // No value is read more than 20 steps after it is written.
    EXPECT_LE(plan.slots.size(), 21U);
    const auto serialise = [](const fb::PlanT &program) {
      flatbuffers::FlatBufferBuilder builder;
      builder.Finish(fb::Plan::Pack(builder, &program));
      return std::vector(builder.GetBufferPointer(),
                         builder.GetBufferPointer() + builder.GetSize());
    };
    EXPECT_EQ(serialise(plan), serialise(emitValid(text).plan));
  }
}

} // namespace
} // namespace attnc
