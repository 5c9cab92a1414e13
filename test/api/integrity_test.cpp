// Weights that are damaged, and plans that change while they are in use.

#include "runtime/format/container.h"
#include "runtime/support/signals.h"
#include "test/api/harness.h"
#include "test/support/outcome.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace attnrt::test {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kChanged = "changed while it was in use";
/// Its embedding and its head are of four pieces.
constexpr int kWideVocab = 5000;
constexpr int64_t kRowBytes = 24 * sizeof(float);

Completion ask(Harness &harness, Ids prompt = {1, 2, 3}) {
  const Record &record = harness.submit({.prompt = std::move(prompt), .maxTokens = 1});
  harness.drain();
  return record.completion;
}

Status outcomeOf(const Completion &completion) {
  if (completion.reason != FinishReason::Failed)
    return {};
  EXPECT_TRUE(completion.tokens.empty());
  return completion.error;
}

void flip(PlanBuilder &model, int weight, uint64_t byte) {
  model.weightSection[model.plan.weights[weight]->offset + byte] ^= std::byte{1};
}

TEST(DamagedWeight, EveryWeightOfEveryKernelIsChecked) {
  for (const bool fused : {true, false})
    for (size_t weight = 0; weight < tinyModel().plan.weights.size(); ++weight) {
      PlanBuilder model = tinyModel({.fused = fused});
      flip(model, static_cast<int>(weight), 0);
      Harness harness(open(model));
      const std::string message = "weight w" + std::to_string(weight) + " fails its checksum";
      ASSERT_TRUE(failsWith(outcomeOf(ask(harness)), message));
      ASSERT_TRUE(failsWith(harness.engine.health(), message));
      ASSERT_TRUE(failsWith(outcomeOf(ask(harness)), message));
    }
}

TEST(DamagedWeight, OfADraftIsRefusedAtTheStart) {
  PlanBuilder draft = tinyModel();
  flip(draft, 2, 0);
  const PlanFile file(draft.bytes());
  EXPECT_TRUE(failsWith(Engine::create(open(tinyModel()), {.draft = file.path()}),
                        "weight w2 fails its checksum"));
}

TEST(DamagedWeight, AnyByteOfALargeMatrixIsCheckedWithOneChecksumOrMany) {
  for (const bool inPieces : {false, true}) {
    PlanBuilder model = tinyModel({.vocabSize = kWideVocab});
    model.reseal(inPieces);
    const int head = model.find("lm_head").kernel.AsLinear()->matrix_weight;
    const uint64_t size = model.plan.weights[head]->bytes;
    for (const std::string &set : {instructionSets().front(), instructionSets().back()}) {
      const EngineOptions options = {.instructionSet = set, .threads = 3};
      Harness intact(open(model), options);
      EXPECT_TRUE(succeeded(outcomeOf(ask(intact))));
      for (const uint64_t byte :
           {0UL, format::kPieceBytes - 1UL, size / 2, size - 1100, size - 1}) {
        flip(model, head, byte);
        Harness damaged(open(model), options);
        EXPECT_TRUE(failsWith(outcomeOf(ask(damaged)), "fails its checksum")) << set << byte;
        flip(model, head, byte);
      }
    }
  }
}

TEST(DamagedWeight, AnEmbeddingsRowWaitsForItsUseIfItHasAChecksumOfItsOwn) {
  for (const bool inPieces : {false, true}) {
    PlanBuilder model = tinyModel({.vocabSize = kWideVocab});
    model.reseal(inPieces);
    flip(model, 0, 4000 * kRowBytes);
    Harness harness(open(model));
    EXPECT_EQ(static_cast<bool>(outcomeOf(ask(harness))), inPieces);
    EXPECT_TRUE(failsWith(outcomeOf(ask(harness, {1, 4000})), "weight w0 fails"));
  }
}

/// Token t goes to expert t alone, whose matrices fill whole pieces.
PlanBuilder expertsModel() {
  constexpr int kExperts = 4;
  constexpr int kWidth = 256;
  std::vector<float> identity(size_t{kExperts} * kWidth);
  for (int i = 0; i < kExperts; ++i)
    identity[i * kWidth + i] = 1;
  PlanBuilder model;
  model.plan.vocab_size = kExperts;
  model.plan.context_length = 64;
  model.plan.ragged = true;
  const int table = model.matrix(kExperts, kWidth, identity);
  const auto stack = [&](int64_t rows) {
    const int weight =
        model.matrix(kExperts * rows, kWidth, std::vector(kExperts * rows * kWidth, 0.01F));
    model.plan.weights[weight]->shape = {kExperts, rows, kWidth};
    return weight;
  };
  const int hidden = model.buffer({kT, kWidth});
  const int scores = model.buffer({kT, kExperts});
  const int routes = model.buffer({kT, 2, 1});
  const int mixed = model.buffer({kT, kWidth});
  model.plan.logits = model.buffer({kT, kExperts});
  model.launch("embed", fb::EmbedT{.table_weight = table, .out = hidden});
  model.launch("router", fb::LinearT{.input = hidden, .matrix_weight = table, .out = scores});
  fb::RouteT route;
  route.logits = scores;
  route.out = routes;
  model.launch("route", route);
  fb::ExpertsT experts;
  experts.input = hidden;
  experts.routes = routes;
  experts.gate_up_weight = stack(int64_t{2} * kWidth);
  experts.down_weight = stack(kWidth);
  experts.out = mixed;
  model.launch("experts", experts);
  model.launch("head",
               fb::LinearT{.input = mixed, .matrix_weight = table, .out = model.plan.logits});
  return model;
}

TEST(DamagedWeight, AnExpertWaitsForItsUseIfItHasChecksumsOfItsOwn) {
  for (const std::string &set : {instructionSets().front(), instructionSets().back()})
    for (const int stack : {1, 2})
      for (const bool inPieces : {false, true}) {
        PlanBuilder model = expertsModel();
        model.reseal(inPieces);
        flip(model, stack, model.plan.weights[stack]->bytes / 4 * 3 - 1); // the end of expert 2
        Harness harness(open(model), {.instructionSet = set, .threads = 2});
        EXPECT_EQ(static_cast<bool>(outcomeOf(ask(harness, {0, 1, 3}))), inPieces);
        EXPECT_TRUE(failsWith(outcomeOf(ask(harness, {2, 0})), "fails its checksum"));
      }
}

class ServedPlan : public testing::Test {
protected:
  ServedPlan() { write(path_, bytes_); }
  ~ServedPlan() override { fs::remove(path_); }

  static void write(const fs::path &path, std::span<const std::byte> bytes,
                    std::ios::openmode mode = std::ios::trunc) {
    std::ofstream(path, std::ios::binary | mode)
        .write(reinterpret_cast<const char *>(bytes.data()), std::ssize(bytes));
  }

  /// A file's times may be too coarse to tell a write from the one just before it.
  Model openSettled() const {
    fs::last_write_time(path_, fs::last_write_time(path_) - std::chrono::hours(1));
    return take(Model::open(path_));
  }

  /// Empties the file after the step's first launch, so that the next ones raise SIGBUS.
  Status truncateDuringAStep(Harness &harness) const {
    harness.engine.setObserver([&](const KernelEvent &) { fs::resize_file(path_, 0); });
    return outcomeOf(ask(harness));
  }

  const fs::path path_ =
      fs::path(testing::TempDir()) / ("attnrt-served-" + std::to_string(getpid()));
  const std::vector<std::byte> bytes_ = tinyModel({.vocabSize = kWideVocab}).bytes();
  const std::vector<std::byte> other_ = tinyModel({.vocabSize = kWideVocab, .seed = 2}).bytes();
};

TEST_F(ServedPlan, AnotherPlanOfTheSameSizeIsNoticed) {
  ASSERT_EQ(other_.size(), bytes_.size());
  for (const std::ios::openmode mode : {std::ios::trunc, std::ios::in}) {
    write(path_, bytes_);
    Harness harness(openSettled());
    EXPECT_TRUE(succeeded(outcomeOf(ask(harness))));
    write(path_, other_, mode);
    EXPECT_TRUE(failsWith(harness.engine.health(), kChanged));
    write(path_, bytes_, mode);
    EXPECT_TRUE(failsWith(outcomeOf(ask(harness)), kChanged));
  }
}

TEST_F(ServedPlan, AWriteToAWeightThatHadPassedIsNoticed) {
  Harness harness(openSettled());
  EXPECT_TRUE(succeeded(outcomeOf(ask(harness))));
  const auto time = fs::last_write_time(path_);
  std::vector<std::byte> bytes = bytes_;
  bytes[bytes.size() - 100'000] ^= std::byte{1};
  std::this_thread::sleep_for(std::chrono::milliseconds(20)); // a tick of the coarsest clock
  write(path_, bytes, std::ios::in);
  fs::last_write_time(path_, time);
  EXPECT_TRUE(failsWith(outcomeOf(ask(harness)), "fails its checksum"));
  EXPECT_FALSE(harness.engine.health());
}

TEST_F(ServedPlan, TruncationDuringAStepIsAnErrorThoughTheHostBlocksTheSignal) {
  setBlocked(SIGBUS, true);
  Harness harness(openSettled(), {.threads = 4});
  EXPECT_TRUE(failsWith(truncateDuringAStep(harness), kChanged));
  EXPECT_TRUE(setBlocked(SIGBUS, false));
}

TEST_F(ServedPlan, TheProgramOutlivesItsFile) {
  PlanBuilder model = tinyModel();
  model.plan.text->chat_template = "Hello";
  model.plan.text->tokenizer = {1, 2, 3};
  write(path_, model.bytes());
  const auto plan = take(Plan::open(path_));
  fs::resize_file(path_, 0);
  EXPECT_EQ(plan->info().text.chatTemplate, "Hello");
  EXPECT_EQ(plan->info().text.tokenizer[2], 3);
  EXPECT_TRUE(failsWith(plan->checkWeights(), kChanged));
}

TEST_F(ServedPlan, WhatLeavesTheContentsAloneIsHarmless) {
  Harness harness(openSettled());
  const Ids expected = ask(harness).tokens;
  const auto expectUnharmed = [&] {
    EXPECT_EQ(ask(harness).tokens, expected);
    EXPECT_TRUE(succeeded(harness.engine.health()));
  };
  fs::last_write_time(path_, fs::file_time_type::clock::now());
  expectUnharmed();
  fs::permissions(path_, fs::perms::owner_read);
  expectUnharmed();
  const fs::path next = path_.string() + ".next";
  write(next, other_);
  fs::rename(next, path_);
  expectUnharmed();
}

void raiseAnotherBusError() {
  const PlanFile empty({});
  const auto file =
      std::unique_ptr<FILE, int (*)(FILE *)>(fopen(empty.path().c_str(), "r"), fclose);
  const void *page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  static_cast<void>(*static_cast<const volatile char *>(page));
}

TEST_F(ServedPlan, TheHostsOwnBusErrorsStillEndIt) {
  const auto host = [&] {
    static_cast<void>(std::signal(SIGBUS, SIG_DFL));
    const Model model = openSettled();
    raiseAnotherBusError();
  };
  EXPECT_EXIT(host(), testing::KilledBySignal(SIGBUS), "");
}

TEST_F(ServedPlan, AHandlerThatTheHostAddsLaterGetsOnlyItsOwnSignalsAndMayPassThemOn) {
  static struct sigaction previous;
  const auto host = [&] {
    static_cast<void>(std::signal(SIGBUS, [](int) { _exit(7); }));
    Harness harness(openSettled());
    struct sigaction later = {};
    later.sa_flags = SA_SIGINFO;
    later.sa_sigaction = [](int signal, siginfo_t *info, void *context) {
      static_cast<void>(::write(STDERR_FILENO, "later;", 6));
      previous.sa_sigaction(signal, info, context);
    };
    sigaction(SIGBUS, &later, &previous);
    if (failsWith(truncateDuringAStep(harness), kChanged))
      raiseAnotherBusError();
  };
  EXPECT_EXIT(host(), testing::ExitedWithCode(7), "^later;$");
}

TEST_F(ServedPlan, TheLastModelPutsTheHostsHandlerBack) {
  const auto own = +[](int) {};
  const auto original = std::signal(SIGBUS, own);
  static_cast<void>(openSettled());
  EXPECT_EQ(std::signal(SIGBUS, original), own);
}

} // namespace
} // namespace attnrt::test
