// Routing, and the experts' products.

#include "runtime/backend/rows.h"
#include "runtime/format/panels.h"
#include "test/kernels/rig.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>

namespace attnrt::test {
namespace {

using kernel::Route;

struct Router {
  int64_t experts = 0;
  int64_t active = 0;
  Route rule;
  bool biased = false;
  bool ties = false;
  bool hasGains = false;
  bool isGiven = false;
};

Values routesOf(Rig &rig, const Router &router) {
  constexpr int64_t kTokens = 9;
  Route route = router.rule;
  route.logits = rig.tensor({kTokens, router.experts}, 1);
  for (int64_t t = 0; router.ties && t < kTokens; ++t)
    for (float &logit : std::span(rowAt(*route.logits, t), router.experts))
      logit = std::round(logit);
  route.bias = router.biased ? rig.vector(router.experts, 0, 0.2F) : nullptr;
  route.gains = router.hasGains ? rig.vector(router.experts, 1, 0.2F) : nullptr;
  if (router.isGiven) {
    route.chosen = rig.tensor({kTokens, router.active}, 1);
    for (int64_t t = 0; t < kTokens; ++t) // some repeat, and some are out of range
      for (float &index : std::span(rowAt(*route.chosen, t), router.active))
        index = static_cast<float>(rig.random()() % (router.experts + 2)) - 1;
  }
  route.out = rig.tensor({kTokens, 2, router.active}, 2);
  rig.run({route});
  return valuesOf(route.out);
}

TEST_P(Conformance, RoutersOfEveryFamily) {
  const Route grouped = {.groups = 8, .keptGroups = 3, .scale = 16};
  const Route sigmoid = {.score = Route::Score::Sigmoid,
                         .groups = 8,
                         .keptGroups = 4,
                         .groupScore = Route::GroupScore::BestTwo,
                         .normalise = true,
                         .scale = 2.5F};
  const Route softplus = {.score = Route::Score::SqrtSoftplus, .normalise = true};
  for (const Router &router : {Router{1, 1},
                               {5, 5},
                               {8, 2, {.normalise = true}},
                               {.experts = 60, .active = 4, .ties = true},
                               {160, 6, grouped},
                               {.experts = 160, .active = 6, .rule = grouped, .ties = true},
                               {256, 8, sigmoid, true},
                               {384, 40, sigmoid, true},
                               {.experts = 33, .active = 3, .hasGains = true},
                               {40, 6, softplus, true},
                               {.experts = 7, .active = 4, .rule = softplus, .isGiven = true}})
    EXPECT_TRUE(conforms([&](Rig &rig) { return routesOf(rig, router); }, router.active))
        << router.experts << " experts, ties " << router.ties;
}

struct Load {
  int64_t tokens = 0;
  int64_t experts = 0;
  int64_t used = 0; // the last of them
  /// With biases, a clamped gate, and weights on the inputs.
  bool isOrnate = false;
  /// Other ranks have so many experts before these, and as many after them.
  int64_t elsewhere = 0;
};

constexpr int64_t kWidth = 70;

/// Moves a stack to memory in which a read of the experts before `first` faults.
std::shared_ptr<void> guardUnused(MatrixStack &stack, int64_t first) {
  const int64_t bytes = stack[stack.count].data - stack.first.data;
  const int64_t unused = stack[first].data - stack.first.data;
  const int64_t guard = roundUp(unused, sysconf(_SC_PAGESIZE));
  const int64_t size = guard + bytes - unused;
  void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::byte *used = static_cast<std::byte *>(memory) + guard;
  std::memcpy(used, stack[first].data, bytes - unused);
  EXPECT_EQ(mprotect(memory, guard, PROT_NONE), 0);
  stack.first.data = used - unused;
  return {memory, [size](void *start) { munmap(start, size); }};
}

Values mixture(Rig &rig, WeightType type, const Load &load, bool guarded = false) {
  constexpr int64_t kHidden = 75, kActive = 2;
  kernel::Experts experts = {
      .input = rig.tensor({load.tokens, kWidth}, 1),
      .routes = rig.tensor({load.tokens, 2, kActive}),
      .gateUp = rig.stack(type, load.experts, 2 * roundUp(kHidden, format::kPanelRows), kWidth),
      .down = rig.stack(type, load.experts, kWidth, kHidden),
      .out = rig.tensor({load.tokens, kWidth}, 3)};
  experts.residual = load.tokens % 2 == 0 ? experts.out : nullptr;
  if (load.isOrnate) {
    experts.gateUpBias = rig.vector(load.experts * experts.gateUp.first.rows);
    experts.downBias = rig.vector(load.experts * kWidth);
    experts.weighsInput = true;
    experts.gating = {GateFunction::Gelu, 1.2F, 1.5F, 1};
  }
  if (load.elsewhere > 0) {
    experts.firstExpert = load.elsewhere;
    experts.allExperts = load.experts + 2 * load.elsewhere;
  }
  Values used(load.used + 2 * load.elsewhere);
  std::iota(used.begin(), used.end(), load.experts - load.used);
  for (int64_t t = 0; t < load.tokens; ++t)
    std::sample(used.begin(), used.end(), rowAt(*experts.routes, t, 0), kActive, rig.random());
  const auto gateUp = guarded ? guardUnused(experts.gateUp, load.experts - load.used) : nullptr;
  const auto down = guarded ? guardUnused(experts.down, load.experts - load.used) : nullptr;
  rig.run({experts});
  return valuesOf(experts.out);
}

TEST_P(Conformance, ExpertsUnderAnyLoad) {
  // A GPU groups the routes once they are many, in tiles of 64, and counts 32 experts at a time.
  for (const WeightType type : weightTypes())
    for (const Load &load :
         {Load{1, 3, 3}, {2, 9, 9}, {11, 35, 6}, {70, 3, 2}, {1, 4, 4, true}, {13, 4, 3, true}})
      // Activations are rounded on the way to the gate, to its partner and to the result.
      EXPECT_TRUE(conforms([&](Rig &rig) { return mixture(rig, type, load); }, kWidth,
                           2 * productTolerance(type)))
          << "type " << int(type) << ", " << load.tokens << " tokens";
}

TEST_P(Conformance, RoutesToAnotherRanksExpertsAddNothing) {
  for (const WeightType type : {WeightType::F32, WeightType::BF16, WeightType::Q4N})
    for (const Load &load : {Load{1, 3, 3, false, 1}, {9, 2, 2, true, 3}, {70, 3, 3, false, 2}})
      EXPECT_TRUE(conforms([&](Rig &rig) { return mixture(rig, type, load); }, kWidth,
                           2 * productTolerance(type)))
          << "type " << int(type) << ", " << load.tokens << " tokens";
}

// This is what lets a plan larger than memory run from its mapping.
TEST_P(Conformance, ExpertsThatNoTokenChoseAreNotRead) {
  if (testsCuda())
    GTEST_SKIP() << "a GPU is given all of a stack";
  using enum WeightType;
  for (const WeightType type : {F16, Q8, Q4})
    for (const Load &load : {Load{1, 9, 2}, {70, 9, 3}})
      EXPECT_TRUE(conforms([&](Rig &rig) { return mixture(rig, type, load, true); }, kWidth,
                           2 * productTolerance(type)));
}

} // namespace
} // namespace attnrt::test
