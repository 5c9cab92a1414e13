// The engine on the emulator.

#include "test/api/harness.h"
#include "test/cuda/emulator/emulator.h"
#include "test/support/outcome.h"

namespace attnrt::test {
namespace {

const EngineOptions kOnGpu = {.device = "cuda", .threads = 1, .context = 64, .chunk = 8};

class GpuEngine : public testing::Test {
protected:
  ~GpuEngine() override { emulator::settings().failingCall = emulator::settings().fatalCall = 0; }

  static FinishReason ask(Harness &harness) {
    const Record &record = harness.submit({.prompt = {1, 2, 3}, .maxTokens = 2});
    harness.drain();
    return record.completion.reason;
  }
};

TEST_F(GpuEngine, OnlyAFatalErrorEndsItsHealth) {
  Harness harness(open(tinyModel()), kOnGpu);
  EXPECT_EQ(ask(harness), FinishReason::Length);
  emulator::settings().failingCall = emulator::counters().calls + 5;
  EXPECT_EQ(ask(harness), FinishReason::Failed);
  EXPECT_TRUE(succeeded(harness.engine.health()));
  EXPECT_EQ(ask(harness), FinishReason::Length);

  emulator::settings().fatalCall = emulator::counters().calls + 5;
  EXPECT_EQ(ask(harness), FinishReason::Failed);
  EXPECT_TRUE(failsWith(harness.engine.health(), "cudaErrorIllegalAddress"));
  emulator::settings().fatalCall = 0;
  EXPECT_TRUE(failsWith(harness.engine.health(), "until this process is restarted"));
}

TEST_F(GpuEngine, AFatalErrorShowsThoughNoRequestGetsAsFarAsAKernel) {
  Harness harness(open(tinyModel()), kOnGpu);
  emulator::settings().fatalCall = emulator::counters().calls + 1;
  EXPECT_EQ(ask(harness), FinishReason::Failed);
  EXPECT_TRUE(failsWith(harness.engine.health(), "the GPU is unusable"));
  emulator::settings().fatalCall = 0;
}

TEST_F(GpuEngine, NoDamagedWeightIsUploaded) {
  for (size_t weight = 0; weight < tinyModel().plan.weights.size(); ++weight) {
    PlanBuilder model = tinyModel();
    model.weightSection[model.plan.weights[weight]->offset] ^= std::byte{1};
    EXPECT_TRUE(failsWith(Engine::create(open(model), kOnGpu),
                          "weight w" + std::to_string(weight) + " fails its checksum"));
  }
}

} // namespace
} // namespace attnrt::test
