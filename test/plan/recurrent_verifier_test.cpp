#include "test/support/outcome.h"
#include "test/support/plan_file.h"
#include "test/support/tiny_model.h"

#include <gtest/gtest.h>

namespace attnrt::test {
namespace {

struct Hybrid : PlanBuilder {
  Hybrid() : PlanBuilder(tinyModel({.layers = {{.recurrent = true}, {}}})) {}

  fb::CausalConvT &conv() { return *find("conv1d").kernel.AsCausalConv(); }
  fb::DeltaRuleT &rule() { return *find("delta_rule").kernel.AsDeltaRule(); }
  fb::CacheLayerT &layer(int index) { return *plan.cache_layers[index]; }
  int shaped(const std::vector<Dim> &shape) {
    return view(0, shape, std::vector<Dim>(shape.size(), 1));
  }
};

void expectRefusal(void (*edit)(Hybrid &), std::string_view message) {
  Hybrid subject;
  edit(subject);
  EXPECT_TRUE(failsWith(openPlan(subject.bytes()), message));
}

// Edits `p`, and expects that fragment in the error.
#define HYBRID(message, ...) expectRefusal([](Hybrid &p) { __VA_ARGS__; }, message)

TEST(RecurrentVerifier, AcceptsTheSubject) { EXPECT_TRUE(succeeded(openPlan(Hybrid().bytes()))); }

TEST(RecurrentVerifier, Layers) {
  HYBRID("both `heads` and a recurrent state", p.layer(0).heads = 1);
  HYBRID("`entry_size` is 0", p.layer(0).entry_size = 0);
  HYBRID("expected 192 and 64", p.layer(0).state_size = 191);
  HYBRID("expected 512 and 50", p.layer(1).entry_size = 49);
  HYBRID("cache layer 2 is not recurrent", p.rule().layer = 2);
  HYBRID("cache layer 0 is the state of an earlier launch", p.rule().layer = 0);
  HYBRID("cache layer 1 is recurrent", p.find("attention").kernel.AsAttention()->layer = 1);
}

TEST(RecurrentVerifier, CausalConv) {
  HYBRID("`taps` is 17", p.conv().taps = 17);
  HYBRID("expected [3, 64]", p.conv().taps = 3);
  HYBRID("expected [T, 64]", p.conv().out = p.buffer({kT, 63}));
}

TEST(RecurrentVerifier, DeltaRule) {
  HYBRID("heads of size 8", p.rule().keys = p.shaped({kT, 1, 8}));
  HYBRID("heads of size 272", p.rule().values = p.shaped({kT, 2, 272}));
  HYBRID("a multiple of the keys' 3", p.rule().keys = p.shaped({kT, 3, 16}));
  HYBRID("expected [T, 1, 16]", p.rule().queries = p.rule().values);
  HYBRID("expected [T, 2]", p.rule().strength = p.shaped({kT, 1}));
  HYBRID("expected [T, 2, 16]", p.rule().gate = p.rule().keys);
  HYBRID("expected [2]", p.rule().log_rate_weight = p.rule().norm_gain_weight);
  HYBRID("expected [16]", p.rule().norm_gain_weight = p.rule().log_rate_weight);
}

} // namespace
} // namespace attnrt::test
