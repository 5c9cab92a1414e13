#include "test/support/outcome.h"
#include "test/support/plan_file.h"
#include "test/support/tiny_latent_model.h"

#include <gtest/gtest.h>

namespace attnrt::test {
namespace {

struct Latent : PlanBuilder {
  Latent() : PlanBuilder(tinyLatentModel()) {}

  fb::KernelUnion &operator[](std::string_view name) { return find(name).kernel; }
  fb::LatentAttentionT &attention() { return *(*this)["attention"].AsLatentAttention(); }
  fb::DsaSelectT &indexer() { return *(*this)["dsa_select"].AsDsaSelect(); }
  fb::CacheLayerT &layer(int index) { return *plan.cache_layers[index]; }
  int shaped(const std::vector<Dim> &shape) {
    return view(0, shape, std::vector<Dim>(shape.size(), 1));
  }
};

void expectRefusal(void (*edit)(Latent &), std::string_view message) {
  Latent subject;
  edit(subject);
  EXPECT_TRUE(failsWith(openPlan(subject.bytes()), message));
}

// Edits `p`, and expects that fragment in the error.
#define LATENT(message, ...) expectRefusal([](Latent &p) { __VA_ARGS__; }, message)

TEST(LatentVerifier, AcceptsTheSubject) { EXPECT_TRUE(succeeded(openPlan(Latent().bytes()))); }

TEST(LatentVerifier, Layers) {
  LATENT("it is latent, so expected one head", p.layer(0).heads = 2);
  LATENT("to sum to at most 1024", p.layer(0).value_dim = 1021);
  LATENT("`value_dim` is 0, expected 1", p.layer(1).latent = true);
  LATENT("it has no `values`", p["latent_append"].AsCacheAppend()->values = -1);
  LATENT("expected [T, 1, 0]", p["index_append"].AsCacheAppend()->values = p.shaped({kT, 1, 4}));
  LATENT("expected [T, 4]", p["latent_append"].AsCacheAppend()->angles = p.shaped({kT, 6}));
}

TEST(LatentVerifier, Attention) {
  LATENT("cache layer 1 has no values", p.attention().layer = 1);
  LATENT("`query size` is 4, expected 5", p.attention().queries = p.shaped({kT, 2, 4}));
  LATENT("`output size` is 2000", p.attention().out = p.buffer({kT, 2, 2000}));
  LATENT("expected `positions` just if a kernel is Dsa", p.attention().positions = -1);
  LATENT("dimension 1 of `positions` must be the same",
         p.attention().positions = p.shaped({kT, kS}));
  LATENT("expected [T, 4]", p.attention().angles = p.shaped({kT, 2}));
  LATENT("expected [2, 6, 12]", p.attention().key_up_weight = p.attention().value_up_weight);
  LATENT("expected [2, 12, 6]", p.attention().query_down_weight = p.attention().key_up_weight);
  LATENT("differ in type", fb::WeightT &weight = *p.plan.weights[p.attention().key_up_weight];
         weight.type = fb::WeightType::F16; weight.bytes /= 2);
  LATENT("needs LatentAttention", fb::AttentionT plain; plain.out = p.buffer({kT, 2, 12});
         p.launch("plain", std::move(plain)));
}

fb::SketchT &sketched(Latent &p, int bits = 2) {
  p.layer(0).summary_block = 0;
  p.layer(0).sketch_bits = bits;
  p.attention().decode_kernel = fb::AttentionKernel::Sketch;
  p.attention().sketch = std::make_unique<fb::SketchT>();
  p.attention().sketch->keys = 65;
  p.attention().sketch->keep_recent = 1;
  const fb::MobaSelectT blocks = *p["moba_select"].AsMobaSelect();
  fb::SketchSelectT select;
  select.layer = blocks.layer;
  select.queries = blocks.queries;
  select.latent_queries = blocks.latent_queries;
  select.out = blocks.out;
  select.sketch = std::make_unique<fb::SketchT>(*p.attention().sketch);
  p["moba_select"].Set(std::move(select));
  return *p.attention().sketch;
}

TEST(LatentVerifier, Sketches) {
  LATENT("`sketch_bits` is 3, expected 0, 1, 2 or 4", sketched(p, 3));
  LATENT("neither a `window` nor a `summary_block`", sketched(p); p.layer(0).window = 9);
  LATENT("so expected values", p.layer(1).sketch_bits = 1);
  LATENT("it needs sketches, but cache layer 0 has none", sketched(p, 0));
  LATENT("`keys` is 0, expected 65", sketched(p); p.attention().sketch.reset());
  LATENT("`keys` is 65, expected 66", sketched(p).keep_first = 1);
  LATENT("`prefill_keys` is 64, expected 65", sketched(p).prefill_keys = 64);
  LATENT("`keep_recent` is 0", sketched(p).keep_recent = 0);
  LATENT("`keep_first` is -1", sketched(p).keep_first = -1);
  LATENT("`one_in` is 1", sketched(p).one_in = 1);
}

TEST(LatentVerifier, Selections) {
  LATENT("not be latent", p.indexer().layer = 0);
  LATENT("one head and no window", p.layer(1).window = 9);
  LATENT("expected [T, 2]", p.indexer().weights = p.shaped({kT, 3}));
  LATENT("expected `latent_queries` just if", p["moba_select"].AsMobaSelect()->latent_queries = -1);
  LATENT("expected [T, 7]", p["mask"].AsMask()->positions = p.shaped({3, 7}));
}

TEST(LatentVerifier, HeadLinearAndLayerNorm) {
  LATENT("expected [3, 12, 6]", p["absorb"].AsHeadLinear()->input = p.shaped({kT, 3, 6}));
  LATENT("expected [2, 12, 1025]", p["absorb"].AsHeadLinear()->input = p.shaped({kT, 2, 1025}));
  LATENT("`bias_weight` is -1", p["key_norm"].AsLayerNorm()->bias_weight = -1);
}

} // namespace
} // namespace attnrt::test
