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
