#include "test/support/outcome.h"
#include "test/support/plan_builder.h"
#include "test/support/plan_file.h"

#include <gtest/gtest.h>

namespace attnrt::test {
namespace {

/// A valid plan with a gate, both scalings, a router and two sets of frequencies.
struct Gated : PlanBuilder {
  Gated() {
    plan.vocab_size = 16;
    plan.context_length = 64;
    plan.text = std::make_unique<fb::TextT>();
    const int table = matrix(16, 16, std::vector<float>(256));
    launch("embed", fb::EmbedT{.table_weight = table, .out = buffer({kT, 16})});
    launch("table", fb::RopeTableT{.frequencies = {1, 1},
                                   .out = buffer({kT, 4}),
                                   .short_context = 8,
                                   .long_frequencies = {1, 2}});
    launch("route", fb::RouteT{.logits = 0,
                               .out = buffer({kT, 2, 3}),
                               .chosen = shaped({kT, 3}),
                               .gains_weight = zeros(16)});
    launch("norm", fb::RmsNormT{.gain_weight = zeros(16), .out = buffer({kT, 16}), .residual = 0});
    launch("by", fb::ScaleByT{.factor_weight = zeros(1), .out = buffer({kT, 16})});
    launch("position", fb::ScaleByPositionT{.period = 8, .out = buffer({kT, 16})});
    plan.logits = buffer({kT, 16});
    launch("gate", fb::GateT{.gate = shaped({kT, 1}), .residual = 0, .out = plan.logits});
  }

  int zeros(int64_t count) { return dense({count}, std::vector<float>(count)); }
  int shaped(const std::vector<Dim> &shape) {
    return view(0, shape, std::vector<Dim>(shape.size(), 1));
  }
  fb::KernelUnion &operator[](std::string_view name) { return find(name).kernel; }
};

void expectRefusal(void (*edit)(Gated &), std::string_view message) {
  Gated subject;
  edit(subject);
  EXPECT_TRUE(failsWith(openPlan(subject.bytes()), message));
}

#define GATED(message, ...) expectRefusal([](Gated &p) { __VA_ARGS__; }, message)

TEST(GateVerifier, AcceptsTheSubject) { EXPECT_TRUE(succeeded(openPlan(Gated().bytes()))); }

TEST(GateVerifier, Rules) {
  GATED("`gate` has shape", p["gate"].AsGate()->gate = p.shaped({kT, 2}));
  GATED("`residual` has shape", p["gate"].AsGate()->residual = p.shaped({kT, 1}));
  GATED("`gate_function` has the unknown value",
        p["gate"].AsGate()->gate_function = static_cast<fb::GateFunction>(9));
  GATED("`residual` has shape", p["norm"].AsRmsNorm()->residual = p.shaped({kT, 15}));
  GATED("expected [1]", p["by"].AsScaleBy()->factor_weight = p.zeros(2));
  GATED("`period` is 0", p["position"].AsScaleByPosition()->period = 0);
  GATED("`offset` is -1", p["position"].AsScaleByPosition()->offset = -1);
  GATED("`chosen` has shape", p["route"].AsRoute()->chosen = p.shaped({kT, 2}));
  GATED("expected [16]", p["route"].AsRoute()->gains_weight = p.zeros(15));
  GATED("differ in length", p["table"].AsRopeTable()->long_frequencies = {1});
  GATED("`short_context` is -1", p["table"].AsRopeTable()->short_context = -1);
  GATED("`stretch` is negative", p["table"].AsRopeTable()->stretch = -1);
}

} // namespace
} // namespace attnrt::test
