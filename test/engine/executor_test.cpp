#include "runtime/cpu/cpu_backend.h"
#include "runtime/engine/executor.h"
#include "runtime/engine/non_finite.h"
#include "test/engine/idle_backend.h"
#include "test/support/outcome.h"
#include "test/support/plan_file.h"
#include "test/support/tiny_model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <map>
#include <random>

// The linker sends operator new here; see CMakeLists.txt.
void *realNew(size_t bytes) asm("__real__Znwm");
void *countedNew(size_t bytes) asm("__wrap__Znwm");
static std::atomic<int64_t> allocations;
void *countedNew(size_t bytes) {
  ++allocations;
  return realNew(bytes);
}

namespace attnrt::test {
namespace {

constexpr int kVocab = 50;
constexpr int32_t kRareToken = kVocab - 1; // never in randomTokens()
const std::vector<TinyLayer> kMixedLayers = {{.window = 20}, {.mobaBlock = 16}, {}};

using Tokens = std::vector<int32_t>;
using Logits = std::vector<float>;

Tokens randomTokens(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (int32_t &token : tokens)
    token = static_cast<int32_t>(random() % kRareToken);
  return tokens;
}

struct Engine {
  explicit Engine(const PlanBuilder &model, const ExecutorOptions &options = {},
                  std::unique_ptr<Backend> backend = *cpu::createBackend({}))
      : plan(*openPlan(model.bytes())),
        executor(*Executor::create(*plan, std::move(backend), options)),
        cache(plan->program().layers, executor->backend(), int64_t{1} << 30) {}

  Sequence *open() { return sequences.emplace_back(*cache.open({4096, 4096})).get(); }

  SequenceStep run(SequenceStep entry) const {
    executor->run({&entry, 1});
    return entry;
  }

  /// Of every token, from one step of a new sequence.
  Logits allLogits(const Tokens &tokens) {
    const SequenceStep done = run({open(), tokens, Phase::Prefill, std::ssize(tokens)});
    EXPECT_TRUE(succeeded(done.status));
    return {done.logits.begin(), done.logits.end()};
  }

  std::unique_ptr<Plan> plan;
  std::unique_ptr<Executor> executor;
  KvCache cache;
  std::vector<std::unique_ptr<Sequence>> sequences;
};

struct Recorder final : Observer {
  void before(const LaunchEvent &event) override { started.push_back(event.index); }
  void after(const LaunchEvent &event) override {
    EXPECT_EQ(started.back(), event.index);
    events[std::string(event.name)] = event;
  }
  std::vector<size_t> started;
  std::map<std::string, LaunchEvent> events;
};

/// Makes the first element of the rare token's embedding infinite.
void poisonEmbedding(PlanBuilder &model) {
  const float infinity = INFINITY;
  const size_t index = kRareToken / 16 * 16 * model.plan.weights[0]->shape[1] + kRareToken % 16;
  std::memcpy(&model.weightSection[index * sizeof(float)], &infinity, sizeof infinity);
  model.reseal();
}

/// The parameter is whether the plan is fused and ragged.
class EitherPlan : public testing::TestWithParam<bool> {
protected:
  static PlanBuilder model() { return tinyModel({.fused = GetParam(), .layers = kMixedLayers}); }
};
INSTANTIATE_TEST_SUITE_P(Executor, EitherPlan, testing::Bool());

TEST(Executor, FusedAndPlainPlansAgree) {
  const Tokens tokens = randomTokens(100, 1);
  const Logits fused = Engine(tinyModel({.layers = kMixedLayers})).allLogits(tokens);
  const Logits plain =
      Engine(tinyModel({.fused = false, .layers = kMixedLayers})).allLogits(tokens);
  ASSERT_EQ(fused.size(), tokens.size() * kVocab);
  for (size_t i = 0; i < fused.size(); ++i)
    ASSERT_NEAR(fused[i], plain[i], 2e-4) << i;
}

TEST_P(EitherPlan, ChunksAndNeighboursDoNotChangeABit) {
  Engine engine(model());
  const std::vector<Tokens> texts = {randomTokens(150, 1), randomTokens(70, 2),
                                     randomTokens(129, 3)};
  std::map<Sequence *, std::pair<const Tokens *, Logits>> expected;
  for (const Tokens &text : texts)
    expected[engine.open()] = {&text, Engine(model()).allLogits(text)};

  std::mt19937 random(4);
  for (int64_t compared = 0;;) {
    std::vector<SequenceStep> batch;
    for (const auto &sequence : engine.sequences) {
      const auto rest = std::span(*expected[sequence.get()].first).subspan(sequence->length());
      const size_t count = std::min<size_t>(rest.size(), random() % 3 == 0 ? 1 : 1 + random() % 40);
      if (count > 0)
        batch.push_back({sequence.get(), rest.first(count), Phase::Prefill,
                         static_cast<int64_t>(std::min<size_t>(count, random() % 4))});
    }
    if (batch.empty()) {
      EXPECT_GT(compared, 10);
      break;
    }
    engine.executor->run(batch);
    for (const SequenceStep &entry : batch) {
      ASSERT_TRUE(succeeded(entry.status));
      const auto rows = std::span(expected[entry.sequence].second)
                            .first(entry.sequence->length() * kVocab)
                            .last(entry.outputs * kVocab);
      ASSERT_TRUE(std::ranges::equal(entry.logits, rows)) << entry.sequence->length();
      compared += entry.outputs;
    }
  }
}

TEST_P(EitherPlan, ABadEntryFailsAlone) {
  Engine engine(model());
  const Tokens good = {1, 2};
  const Tokens unknown = {1, kVocab};
  std::vector<SequenceStep> batch = {{engine.open(), unknown},
                                     {engine.open(), good, Phase::Prefill, 3},
                                     {engine.open(), {}, Phase::Prefill, 0},
                                     {engine.open(), good, Phase::Prefill, 2}};
  engine.executor->run(batch);
  EXPECT_TRUE(failsWith(batch[0].status, "token id 50 is outside the vocabulary"));
  EXPECT_TRUE(failsWith(batch[1].status, "logits for 3 of 2 tokens"));
  EXPECT_TRUE(failsWith(batch[2].status, "cannot add 0 tokens"));
  EXPECT_TRUE(std::ranges::equal(batch[3].logits, Engine(model()).allLogits(good)));
}

TEST_P(EitherPlan, ANonFiniteSequenceNamesTheKernelAndSparesItsNeighbours) {
  PlanBuilder poisoned = model();
  poisonEmbedding(poisoned);
  Engine engine(poisoned);
  const Tokens text = randomTokens(120, 5);
  const Logits expected = Engine(model()).allLogits(text);
  const Tokens bad = {3, kRareToken, 4};
  // Sequences fail beside one that is midway through a MoBA block, and that later selects blocks.
  Sequence *healthy = engine.open();
  for (const auto &[first, count] : {std::pair(0, 24), std::pair(24, 20), std::pair(44, 76)}) {
    std::vector<SequenceStep> batch = {
        {engine.open(), bad},
        {healthy, std::span(text).subspan(first, count), Phase::Prefill, count},
        {engine.open(), bad, Phase::Prefill, 0}};
    engine.executor->run(batch);
    EXPECT_TRUE(failsWith(batch[0].status, "first in the Embed kernel embed"));
    EXPECT_TRUE(batch[0].logits.empty());
    EXPECT_TRUE(failsWith(batch[2].status, "first in the Embed kernel embed"));
    EXPECT_TRUE(std::ranges::equal(batch[1].logits,
                                   std::span(expected).subspan(first * kVocab, count * kVocab)));
  }
}

TEST_P(EitherPlan, AReplayDoesNotOverwriteANeighboursLogits) {
  PlanBuilder poisoned = model();
  poisonEmbedding(poisoned);
  Engine engine(poisoned);
  const Tokens good = {1};
  const Tokens bad(100, kRareToken); // so long that its replay reaches the other's row
  std::vector<SequenceStep> batch = {{engine.open(), good},
                                     {engine.open(), bad, Phase::Prefill, 100}};
  engine.executor->run(batch);
  EXPECT_TRUE(failsWith(batch[1].status, "non-finite"));
  EXPECT_TRUE(std::ranges::equal(batch[0].logits, Engine(model()).allLogits(good)));
}

TEST_P(EitherPlan, MaskedScoresAreNotBlamed) {
  PlanBuilder poisoned = model();
  const int matrix = poisoned.find("2.down_proj").kernel.AsLinear()->matrix_weight;
  const float nan = NAN;
  std::memcpy(&poisoned.weightSection[poisoned.plan.weights[matrix]->offset], &nan, sizeof nan);
  poisoned.reseal();
  Engine engine(poisoned);
  EXPECT_TRUE(failsWith(engine.run({engine.open(), randomTokens(30, 1)}).status,
                        "first in the Linear kernel layers.2.down_proj"));
}

TEST(Executor, BlamesTheCacheTypeForItsOverflow) {
  PlanBuilder model = tinyModel({.cacheType = fb::CacheType::F16});
  model.find("qkv_proj").kernel.AsLinear()->alpha = 1e6;
  Engine engine(model);
  const SequenceStep done = engine.run({engine.open(), randomTokens(4, 1)});
  EXPECT_TRUE(failsWith(done.status, "layers.0.attention"));
  EXPECT_TRUE(failsWith(done.status, "--kv-type bf16"));
}

TEST_P(EitherPlan, ANormThatOverflowsIsAnErrorAndNotZeros) {
  PlanBuilder huge = model();
  huge.find("2.down_proj").kernel.AsLinear()->alpha = 1e30F;
  Engine engine(huge);
  EXPECT_TRUE(failsWith(engine.run({engine.open(), randomTokens(4, 1)}).status, "kernel lm_head"));
}

TEST(Executor, FindsAFaultInTheLastRecurrentLayerEvenWithoutLogits) {
  PlanBuilder poisoned = tinyModel({.layers = {{.recurrent = true}, {.recurrent = true}}});
  const fb::DeltaRuleT &last = *poisoned.find("layers.2.delta_rule").kernel.AsDeltaRule();
  std::memcpy(&poisoned.weightSection[poisoned.plan.weights[last.decay_bias_weight]->offset],
              std::array{NAN}.data(), sizeof(float));
  poisoned.reseal();
  Engine engine(poisoned);
  for (const int64_t outputs : {0, 1})
    EXPECT_TRUE(
        failsWith(engine.run({engine.open(), randomTokens(40, 1), Phase::Prefill, outputs}).status,
                  "first in the DeltaRule kernel layers.2.delta_rule"));
}

TEST(Executor, SeesANonFiniteValueAtAnyIndex) {
  for (size_t size = 1; size < 40; ++size)
    for (size_t i = 0; i < size; ++i)
      for (const float value : {NAN, -NAN, INFINITY, -INFINITY}) {
        Logits values(size, -3.4e38F);
        ASSERT_TRUE(allFinite(values));
        values[i] = value;
        ASSERT_FALSE(allFinite(values)) << i << " of " << size;
      }
}

TEST(Executor, RefusesAStepThatIsTooLargeAndCarriesOn) {
  Engine engine(tinyModel({.fused = false}), {.workspaceLimitBytes = 1 << 20});
  const SequenceStep done = engine.run({engine.open(), randomTokens(400, 1)});
  EXPECT_TRUE(failsWith(done.status, "room for 1 MiB; use a smaller --chunk, or compile with -O2"));
  EXPECT_TRUE(succeeded(engine.run({engine.open(), randomTokens(10, 1)}).status));

  PlanBuilder vast = tinyModel();
  vast.buffer({kT, kT, 1 << 24, 1 << 12});
  Engine unlimited(vast);
  EXPECT_TRUE(failsWith(unlimited.run({unlimited.open(), randomTokens(50, 1)}).status, "buffers"));
}

TEST(Executor, ChecksBoundsInStepsThatTheLoaderDidNotTry) {
  PlanBuilder model = tinyModel();
  model.plan.slots[0]->sizes = {Dim(24 * 100)};
  Engine engine(model);
  EXPECT_TRUE(succeeded(engine.run({engine.open(), randomTokens(100, 1)}).status));
  EXPECT_TRUE(failsWith(engine.run({engine.open(), randomTokens(101, 1)}).status,
                        "view 0: it needs 2424 elements but slot 0 has 2400"));
}

TEST_P(EitherPlan, AStepNoLargerThanAnEarlierOneAllocatesNothing) {
  Engine engine(model(), {}, std::make_unique<IdleBackend>());
  const Tokens tokens = randomTokens(200, 1);
  std::vector<SequenceStep> batch = {{engine.open(), tokens}, {engine.open(), tokens}};
  engine.executor->run(batch);
  const int64_t beforeOpening = allocations;
  for (SequenceStep &entry : batch)
    entry = {engine.open(), std::span(tokens).first(1), Phase::Decode};
  const int64_t beforeDecoding = allocations;
  EXPECT_GT(beforeDecoding, beforeOpening);
  for (int i = 0; i < 70; ++i)
    engine.executor->run(batch);
  EXPECT_EQ(allocations, beforeDecoding);
  EXPECT_EQ(batch[1].sequence->length(), 70);
}

TEST(Executor, ObserverSeesEachLaunchAndTheKeysReallyVisited) {
  Engine engine(tinyModel({.layers = kMixedLayers}));
  Sequence *sequence = engine.open();
  ASSERT_TRUE(succeeded(engine.executor->fillCache(*sequence, 1000, 1)));
  Recorder recorder;
  engine.executor->setObserver(&recorder);
  ASSERT_TRUE(succeeded(engine.run({sequence, Tokens{1}, Phase::Decode}).status));
  EXPECT_EQ(recorder.started.size(), engine.plan->program().launches.size());

  const LaunchEvent &head = recorder.events.at("lm_head");
  EXPECT_EQ(head.kind, "Linear");
  EXPECT_EQ(head.output->shape[1], kVocab);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(head.output->data) % 64, 0U);
  EXPECT_EQ(head.cost.flops, 2 * 24 * kVocab);
  EXPECT_EQ(head.cost.bytes, 4 * (64 * 24 + 24 + kVocab));
  EXPECT_EQ(recorder.events.at("layers.0.append").output, nullptr);

  // Position 1000 is the ninth of block 62. MoBA keeps two whole blocks too, having scored 61.
  constexpr int kFlopsPerKey = 4 * 2 * (8 + 8);
  EXPECT_EQ(recorder.events.at("layers.0.attention").cost.flops, 20 * kFlopsPerKey);
  EXPECT_EQ(recorder.events.at("layers.1.attention").cost.flops,
            (9 + 32) * kFlopsPerKey + 61 * 4 * 2 * 8);
  EXPECT_EQ(recorder.events.at("layers.2.attention").cost.flops, 1001 * kFlopsPerKey);
}

TEST(Executor, SkipsTheOutputHeadWhenNoLogitsAreWanted) {
  Engine engine(tinyModel());
  Recorder recorder;
  engine.executor->setObserver(&recorder);
  ASSERT_TRUE(succeeded(engine.run({engine.open(), Tokens{1, 2}, Phase::Prefill, 0}).status));
  EXPECT_TRUE(recorder.events.contains("layers.1.append"));
  EXPECT_FALSE(recorder.events.contains("lm_head"));
}

TEST_P(EitherPlan, AFilledCacheIsReadAndDependsOnlyOnItsSeed) {
  Engine engine(model());
  const auto decodeAtDepth = [&](uint32_t seed) {
    Sequence *sequence = engine.open();
    EXPECT_TRUE(succeeded(engine.executor->fillCache(*sequence, 333, seed)));
    EXPECT_EQ(sequence->length(), 333);
    const SequenceStep done = engine.run({sequence, Tokens{1}, Phase::Decode});
    return Logits(done.logits.begin(), done.logits.end());
  };
  const Logits first = decodeAtDepth(1);
  EXPECT_NE(decodeAtDepth(2), first);
  EXPECT_EQ(decodeAtDepth(1), first);
  EXPECT_TRUE(failsWith(engine.executor->fillCache(*engine.open(), 5000, 1), "has room for 4096"));
}

} // namespace
} // namespace attnrt::test
