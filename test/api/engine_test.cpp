#include "attnrt/engine_thread.h"
#include "runtime/api/engine_internals.h"
#include "runtime/support/files.h"
#include "runtime/support/utf8.h"
#include "runtime/text/compile_tokenizer.h"
#include "runtime/text/tokenizer.h"
#include "test/api/harness.h"
#include "test/support/outcome.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <random>
#include <thread>

namespace attnrt::test {
namespace {

TEST(Scheduler, ResultsDoNotDependOnThreadsChunksNeighboursOrArrival) {
  std::mt19937 random(7);
  for (const bool fused : {true, false}) {
    const Model model =
        open(tinyModel({.fused = fused, .layers = {{}, {.window = 20}, {.mobaBlock = 16}}}));
    std::vector<Request> requests;
    std::vector<Record> alone;
    for (const uint32_t length : {1, 5, 64, 70, 131}) {
      requests.push_back({.prompt = randomPrompt(length, length),
                          .maxTokens = 2 + length % 7,
                          .sampling = Sampling{.temperature = 1.5f, .topK = 30, .seed = length}});
      alone.push_back(runAlone(model, requests.back(), true));
    }
    for (const auto &[threads, chunk] : {std::pair{1, 1}, {2, 3}, {3, 37}, {2, 512}}) {
      SCOPED_TRACE(testing::Message() << "fused " << fused << ", chunk " << chunk);
      Harness harness(model, {.threads = threads, .chunk = chunk});
      std::vector<const Record *> together;
      for (const Request &request : requests) {
        together.push_back(&harness.submit(request, random() % 2 == 0));
        if (random() % 2 == 0)
          harness.engine.step();
      }
      for (const StepReport &step : harness.drain())
        EXPECT_LE(step.prefillTokens + step.decodeTokens, chunk);
      for (size_t i = 0; i < requests.size(); ++i) {
        EXPECT_EQ(together[i]->completion.tokens, alone[i].tokens);
        EXPECT_EQ(together[i]->logits, alone[i].logits);
        EXPECT_TRUE(together[i]->promptLogits.empty() ||
                    together[i]->promptLogits == alone[i].promptLogits);
      }
    }
  }
}

TEST(Scheduler, DecodingGivesTheLogitsOfPrefillingTheSameTokens) {
  const Model model = open(tinyModel());
  const Record decoded = runAlone(model, {.prompt = {7}, .maxTokens = 70});
  Ids text = {7};
  text.insert(text.end(), decoded.tokens.begin(), decoded.tokens.end() - 1);
  const Record prefilled = runAlone(model, {.prompt = text, .maxTokens = 0}, true);
  EXPECT_EQ(prefilled.promptLogits, decoded.logits);
  EXPECT_TRUE(prefilled.tokens.empty());
  EXPECT_EQ(decoded.completion.timings.prefillTokens, 1);
  EXPECT_EQ(decoded.completion.timings.decodeTokens, 69);
}

TEST(Scheduler, ALongPromptDoesNotStallDecoding) {
  Harness harness(open(tinyModel()), {.threads = 1, .chunk = 8});
  const Record &talker = harness.submit({.prompt = {1}, .maxTokens = 50});
  harness.engine.step();
  harness.submit({.prompt = randomPrompt(70)});
  for (size_t i = 2; i < 12; ++i) {
    EXPECT_EQ(harness.engine.step().prefillTokens, 7);
    EXPECT_EQ(talker.tokens.size(), i);
  }
  EXPECT_EQ(harness.engine.step().decodeTokens, 2);
}

TEST(Scheduler, AShortPromptPassesALongOneWhichKeepsHalfItsSpeed) {
  Harness harness(open(tinyModel()), {.threads = 1, .chunk = 16});
  const Record &longest = harness.submit({.prompt = randomPrompt(320), .maxTokens = 1});
  const Record &longer = harness.submit({.prompt = randomPrompt(300, 2), .maxTokens = 1});
  harness.engine.step();
  const Record &medium = harness.submit({.prompt = randomPrompt(20, 3), .maxTokens = 1});
  const Record &shortest = harness.submit({.prompt = randomPrompt(8, 4), .maxTokens = 1});
  harness.engine.step();
  EXPECT_EQ(shortest.finishes, 1);
  EXPECT_EQ(medium.finishes, 0);
  for (uint32_t step = 2; step < 1 + 304 / 8; ++step) {
    harness.submit({.prompt = randomPrompt(30, step + 10), .maxTokens = 1});
    EXPECT_EQ(harness.engine.step().prefillTokens, 16);
  }
  EXPECT_EQ(medium.finishes, 1);
  EXPECT_EQ(longest.finishes, 1);
  EXPECT_EQ(longer.finishes, 0);
}

TEST(Scheduler, RequestsWithoutALimitRunTogetherAndEndWithTheCacheFull) {
  const Model model = open(tinyModel());
  Harness harness(model, {.threads = 1, .cacheBytes = 10 * pageBytes(), .speculation = false});
  const Record &first = harness.submit({.prompt = {1}, .maxTokens = kNoTokenLimit});
  const Record &second = harness.submit({.prompt = {2}, .maxTokens = kNoTokenLimit});
  harness.engine.step();
  EXPECT_EQ(harness.engine.step().decodeTokens, 2);
  harness.drain();
  EXPECT_EQ(harness.engine.stats().preemptions, 1);
  EXPECT_EQ(first.tokens.size(), 640u);
  EXPECT_EQ(second.logits, runAlone(model, {.prompt = {2}, .maxTokens = 640}).logits);
  EXPECT_EQ(second.completion.timings.decodeTokens, 639);
  EXPECT_TRUE(failsWith(harness.engine.submit({.prompt = Ids(641), .maxTokens = kNoTokenLimit}),
                        "of cache for 641 tokens"));
}

TEST(Scheduler, APromptsLastTokenAloneIsStillPrefillAndOnlyItGetsLogits) {
  Harness harness(open(tinyModel()), {.threads = 1, .chunk = 4});
  std::vector<std::pair<bool, int64_t>> heads; // whether decoding, and the rows of logits
  harness.engine.setObserver([&](const KernelEvent &event) {
    if (event.output.shape.size() == 2 && event.output.shape[1] == 50)
      heads.emplace_back(event.decodeOnly, event.output.shape[0]);
  });
  harness.submit({.prompt = randomPrompt(9), .maxTokens = 2});
  harness.drain();
  std::erase(heads, std::pair<bool, int64_t>(false, 0));
  EXPECT_EQ(heads, (std::vector<std::pair<bool, int64_t>>{{false, 1}, {true, 1}}));
}

TEST(Scheduler, PromptLogitsOfALargeVocabularyComeInBoundedSteps) {
  constexpr int kVocabulary = 1 << 16;
  Harness harness(open(tinyModel({.layers = {{}}, .vocabSize = kVocabulary})));
  int64_t rows = 0;
  take(harness.engine.submit(
      {.prompt = randomPrompt(300), .onPromptLogits = [&](std::span<const float>) { ++rows; }}));
  EXPECT_EQ(harness.engine.step().prefillTokens, (64 << 20) / (4 * kVocabulary));
  EXPECT_EQ(rows, 256);
}

TEST(Scheduler, RequestsWaitTheirTurnForASmallCache) {
  const int64_t page = pageBytes();
  Harness harness(open(tinyModel()), {.threads = 1, .cacheBytes = 3 * page});
  const Record &first = harness.submit({.prompt = randomPrompt(65), .maxTokens = 3});
  const Record &large = harness.submit({.prompt = randomPrompt(190), .maxTokens = 3});
  const Record &small = harness.submit({.prompt = {1}, .maxTokens = 3});
  EXPECT_TRUE(failsWith(harness.engine.submit({.prompt = randomPrompt(190), .maxTokens = 4}),
                        "of cache for 193 tokens"));

  EXPECT_EQ(harness.engine.step().kvBytes, 3 * page);
  EXPECT_TRUE(large.tokens.empty());
  EXPECT_EQ(small.tokens.size(), 1u);
  const std::vector<StepReport> steps = harness.drain();
  for (const StepReport &step : steps)
    EXPECT_LE(step.kvBytes, 3 * page);
  EXPECT_EQ(steps.back().kvBytes, 0);
  for (const Record *record : {&first, &large, &small})
    EXPECT_EQ(record->completion.tokens.size(), 3u);
  EXPECT_EQ(large.completion.peakKvBytes, 3 * page);
}

TEST(Scheduler, ShortRequestsPassOneThatWaitsForCacheWithoutDelayingIt) {
  const Model model = open(tinyModel());
  Harness harness(model, {.threads = 1, .cacheBytes = 10 * pageBytes()});
  const Record &first = harness.submit({.prompt = randomPrompt(60), .maxTokens = 40});
  const Record &large = harness.submit({.prompt = randomPrompt(600, 2), .maxTokens = 1});
  std::vector<const Record *> passers;
  const Request brief = {.prompt = {1, 2}, .maxTokens = 6};
  for (int step = 0; step < 40 + 3; ++step) { // the large prompt is three chunks
    passers.push_back(&harness.submit(brief));
    harness.engine.step();
    EXPECT_TRUE(first.finishes == 1 || passers.back()->tokens.size() == 1) << step;
  }
  EXPECT_EQ(large.finishes, 1);
  harness.drain();
  const Record alone = runAlone(model, brief);
  for (const Record *passer : passers)
    EXPECT_EQ(passer->logits, alone.logits);
}

TEST(Scheduler, ACrowdOfLongAnswersTakesTurnsAndLetsAShortRequestIn) {
  struct Crowd {
    int vocabulary, chunk, size;
  };
  // More than a step has logits for, than it has tokens, and than there are seats.
  for (const Crowd crowd : {Crowd{152'000, 256, 128}, {50, 16, 40}, {50, 256, 400}}) {
    Harness harness(open(tinyModel({.layers = {{}}, .vocabSize = crowd.vocabulary})),
                    {.threads = 1, .chunk = crowd.chunk});
    std::vector<int> drawn(crowd.size);
    for (int &count : drawn)
      take(harness.engine.submit(
          {.prompt = {1},
           .maxTokens = 2000,
           .sampling = Sampling{.temperature = 1},
           .onToken = [&count](int32_t, std::span<const float>) { ++count; }}));
    while (drawn[std::min(crowd.size, 256) - 1] < 2 && harness.engine.stats().steps < 20)
      harness.engine.step();
    const Record &brief = harness.submit({.prompt = {2, 3}, .maxTokens = 1});
    harness.engine.step();
    EXPECT_EQ(brief.finishes, 1) << crowd.size;
    EXPECT_LT(harness.engine.stats().steps, 20) << crowd.size;
  }
}

TEST(Scheduler, CancellingFreesPagesForThoseWaiting) {
  const int64_t page = pageBytes();
  Harness harness(open(tinyModel()), {.threads = 1, .cacheBytes = 2 * page});
  const Record &running = harness.submit({.prompt = randomPrompt(70), .maxTokens = 50});
  const Record &waiting = harness.submit({.prompt = {1}, .maxTokens = 5});
  const Record &next = harness.submit({.prompt = {2}, .maxTokens = 5});
  EXPECT_EQ(harness.engine.step().kvBytes, 2 * page);
  for (const RequestId id : {running.id, waiting.id, running.id, RequestId{999}})
    harness.engine.cancel(id);
  EXPECT_EQ(harness.engine.step().kvBytes, page);
  EXPECT_EQ(harness.drain().back().kvBytes, 0);

  for (const Record *record : {&running, &waiting}) {
    EXPECT_EQ(record->finishes, 1);
    EXPECT_EQ(record->completion.reason, FinishReason::Cancelled);
  }
  EXPECT_EQ(running.completion.tokens.size(), 1u);
  EXPECT_EQ(next.completion.reason, FinishReason::Length);
}

TEST(Scheduler, OtherThreadsAndCallbacksMaySubmitAndCancel) {
  constexpr int kClients = 3, kEach = 20;
  Harness harness(open(tinyModel()), {.threads = 2, .chunk = 16, .cacheBytes = 3 * pageBytes()});
  Engine &engine = harness.engine;
  int finished = 0;
  const auto followUp = [&](const Completion &) {
    take(engine.submit(
        {.prompt = {1}, .maxTokens = 1, .onFinish = [&](const Completion &) { ++finished; }}));
  };
  std::atomic<int> clientsLeft = kClients;
  std::vector<std::jthread> clients(kClients);
  for (std::jthread &client : clients)
    client = std::jthread([&] {
      for (int i = 0; i < kEach; ++i) {
        const RequestId id = take(
            engine.submit({.prompt = randomPrompt(1 + i), .maxTokens = 4, .onFinish = followUp}));
        std::this_thread::yield();
        if (i % 3 == 0)
          engine.cancel(id);
      }
      --clientsLeft;
    });
  while (clientsLeft > 0 || !engine.idle())
    engine.step();
  EXPECT_EQ(finished, kClients * kEach);
  EXPECT_EQ(engine.step().kvBytes, 0);
}

TEST(EngineThread, WakesForRequestsAndCancelsThoseLeft) {
  Completion endless;
  std::promise<size_t> answers[3];
  {
    EngineThread thread(take(Engine::create(open(tinyModel()), {.context = kMaxContext})));
    for (std::promise<size_t> &drawn : answers) {
      take(thread.submit({.prompt = {1}, .maxTokens = 5, .onFinish = [&](const Completion &done) {
                            drawn.set_value(done.tokens.size());
                          }}));
      EXPECT_EQ(drawn.get_future().get(), 5u);
    }
    EXPECT_EQ(thread.engine().stats().decodeTokens, 3 * 4);
    take(thread.submit({.prompt = {1},
                        .maxTokens = kNoTokenLimit,
                        .onFinish = [&](Completion done) { endless = std::move(done); }}));
  }
  EXPECT_EQ(endless.reason, FinishReason::Cancelled);
}

TEST(Scheduler, FillerTokensTakeCacheButNoSteps) {
  Harness harness(open(tinyModel()));
  EngineInternals::setFillerTokens(harness.engine, 640);
  const Record &record = harness.submit({.prompt = {1}, .maxTokens = 1});
  EXPECT_EQ(harness.engine.step().prefillTokens, 1);
  EXPECT_EQ(record.completion.peakKvBytes, 11 * pageBytes());
}

TEST(Generation, EndsAtTheContext) {
  const Model model = open(tinyModel({.contextLength = 10}));
  for (const size_t length : {6, 9, 10}) {
    const Completion completion = runAlone(model, {.prompt = randomPrompt(length)}).completion;
    EXPECT_EQ(completion.tokens.size(), 10 - length);
    EXPECT_EQ(completion.reason, FinishReason::Length);
  }
  const Request longer = {.prompt = randomPrompt(11)};
  EXPECT_TRUE(failsWith(Harness(model).engine.submit(longer),
                        "11 tokens, but this model's maximum context length is 10"));
  EXPECT_TRUE(Harness(model, {.threads = 1, .context = 12}).engine.submit(longer));
}

TEST(Generation, EveryStopIdStopsUnlessIgnored) {
  PlanBuilder builder = tinyModel();
  Request request = {.prompt = {1, 2}, .sampling = Sampling{.temperature = 50, .seed = 1}};
  const Ids free = runAlone(open(builder), request).tokens;
  for (const Ids &stopIds : {Ids{free[3], free[9]}, Ids{free[9], free[3]}}) {
    builder.plan.text->stop_ids = stopIds;
    const auto stop = std::find_first_of(free.begin(), free.end(), stopIds.begin(), stopIds.end());
    const Completion stopped = runAlone(open(builder), request).completion;
    EXPECT_EQ(stopped.tokens, Ids(free.begin(), stop + 1));
    EXPECT_EQ(stopped.reason, FinishReason::Stop);
  }
  request.ignoreEos = true;
  const Ids endless = runAlone(open(builder), request).tokens;
  EXPECT_EQ(endless.size(), 256u);
  EXPECT_EQ(std::ranges::count(endless, free[3]) + std::ranges::count(endless, free[9]), 0);
}

TEST(Generation, NonFiniteLogitsFailTheRequestAndFreeItsPages) {
  PlanBuilder builder = tinyModel();
  builder.find("o_proj").kernel.AsLinear()->alpha = 3e38f;
  Harness harness(open(builder));
  const Record &record = harness.submit({.prompt = randomPrompt(20)});
  EXPECT_EQ(harness.drain().back().kvBytes, 0);
  EXPECT_EQ(record.completion.reason, FinishReason::Failed);
  EXPECT_NE(record.completion.error.message.find("o_proj"), std::string::npos);
}

TEST(Generation, AFailedAllocationEndsOnlyItsRequest) {
  Harness harness(open(tinyModel()));
  Completion failed;
  take(harness.engine.submit(
      {.prompt = {1},
       .onToken = [](int32_t, std::span<const float>) { throw std::bad_alloc(); },
       .onFinish = [&](Completion completion) { failed = std::move(completion); }}));
  const Record &neighbour = harness.submit({.prompt = {1}, .maxTokens = 3});
  EXPECT_EQ(harness.drain().back().kvBytes, 0);
  EXPECT_EQ(failed.error.message, "out of memory");
  EXPECT_EQ(neighbour.tokens.size(), 3u);
}

/// A byte-level tokenizer, and a vocabulary padded to about twice its size.
class GenerationWithText : public testing::Test {
protected:
  GenerationWithText() { builder.plan.text->tokenizer = compiled; }

  const std::vector<uint8_t> compiled =
      take(compileTokenizer(take(readFile(ATTNC_FIXTURES "/tokenizers/smollm2.json", 1 << 20))));
  const Tokenizer tokenizer = take(Tokenizer::load(compiled));
  PlanBuilder builder = tinyModel({.vocabSize = 1000});
  Request request = {.prompt = take(tokenizer.encode("Hello")),
                     .maxTokens = 120,
                     .sampling = Sampling{.temperature = 50, .seed = 2}};
};

TEST_F(GenerationWithText, StreamsValidPiecesAndNeverDrawsPadding) {
  const Record record = runAlone(open(builder), request);
  EXPECT_LT(std::ranges::max(record.tokens), tokenizer.idLimit());
  EXPECT_EQ(record.logits.size(), 120u * 1000);
  EXPECT_TRUE(std::ranges::all_of(record.pieces, isValidUtf8));
  EXPECT_EQ(record.streamed(), tokenizer.decode(record.tokens));
  EXPECT_EQ(record.streamed(), record.completion.text);
}

TEST_F(GenerationWithText, AStopStringSpansTokensAndIsNeverStreamed) {
  const Model model = open(builder);
  const Record free = runAlone(model, request);
  const std::string &text = free.completion.text;
  request.stop = {"never", free.pieces[20] + free.pieces[21] + free.pieces[22]};
  const Record stopped = runAlone(model, request);
  EXPECT_EQ(stopped.completion.reason, FinishReason::Stop);
  EXPECT_EQ(stopped.completion.text, text.substr(0, text.find(request.stop[1])));
  EXPECT_EQ(stopped.streamed(), stopped.completion.text);

  // The start of a stop string that never completes is held back, and released at the end.
  request.stop = {free.pieces.back() + "never"};
  EXPECT_EQ(runAlone(model, request).completion.text, text);
}

TEST_F(GenerationWithText, UnusableStopStringsAreRefused) {
  Harness harness(open(builder));
  for (const std::string &stop : {std::string(), std::string("\xFF"), std::string(1025, 'a')}) {
    request.stop = {stop};
    EXPECT_TRUE(failsWith(harness.engine.submit(request), "1 to 1024 bytes of UTF-8"));
  }
  request.stop.assign(65, "a");
  EXPECT_TRUE(failsWith(harness.engine.submit(request), "the limit is 64"));
}

TEST(Api, BadRequestsAreRefused) {
  PlanBuilder builder = tinyModel({.vocabSize = 2});
  builder.plan.text->stop_ids = {0, 1};
  const Model model = open(builder);
  Engine engine = take(Engine::create(model));
  EXPECT_TRUE(failsWith(engine.submit({}), "the prompt is empty"));
  EXPECT_TRUE(failsWith(engine.submit({.prompt = {0, 2}}), "token 2 of the prompt is 2"));
  EXPECT_TRUE(failsWith(engine.submit({.prompt = {-1}}), "token 1 of the prompt is -1"));
  EXPECT_TRUE(failsWith(engine.submit({.prompt = {0}, .maxTokens = -1}), "0 or more"));
  EXPECT_TRUE(failsWith(engine.submit({.prompt = {0}, .sampling = Sampling{.topP = 2}}), "top_p"));
  EXPECT_TRUE(
      failsWith(engine.submit({.prompt = {0}, .sampling = Sampling{.logitBiases = {{2, 1}}}}),
                "'logit_bias' has the token 2"));
  EXPECT_TRUE(failsWith(engine.submit({.prompt = {0}, .stop = {"a"}}), "no tokenizer"));
  EXPECT_TRUE(failsWith(engine.submit({.prompt = {0}, .ignoreEos = true}), "no token that may"));
  EXPECT_TRUE(failsWith(model.encode("text"), "no tokenizer"));
  EXPECT_TRUE(engine.idle());
}

TEST(Api, BadOptionsAndDefaultsAreRefused) {
  PlanBuilder builder = tinyModel();
  const Model model = open(builder);
  EXPECT_TRUE(failsWith(Engine::create(model, {.device = "gpu"}), "no device \"gpu\""));
  EXPECT_TRUE(failsWith(Engine::create(model, {.device = "cuda:1x"}), "no device"));
  EXPECT_TRUE(failsWith(Engine::create(model, {.vramBytes = 1}), "add --device cuda"));
  EXPECT_TRUE(failsWith(Engine::create(model, {.instructionSet = "mmx"}), "mmx"));
  EXPECT_TRUE(failsWith(Engine::create(model, {.threads = -1}), "thread count"));
  EXPECT_TRUE(failsWith(Engine::create(model, {.context = kMaxContext + 1}), "context"));
  EXPECT_TRUE(failsWith(Engine::create(model, {.chunk = -1}), "chunk"));
  EXPECT_TRUE(failsWith(Engine::create(model, {.cacheBytes = -1}), "cache"));

  builder.plan.text->request_defaults = R"({"top_p": 7})";
  EXPECT_TRUE(failsWith(Model::open(PlanFile(builder.bytes()).path()), "'top_p' is 7"));
}

TEST(Api, TheSamplingDefaultsOfFormat1AreRead) {
  PlanBuilder builder = tinyModel();
  builder.plan.text->sampling = std::make_unique<fb::SamplingDefaultsT>(
      fb::SamplingDefaultsT{{}, 0.6f, 20, 0.95f, 0.05f, 1.1f});
  const Sampling read = open(builder).info().sampling;
  EXPECT_EQ(std::tuple(read.temperature, read.topK, read.topP, read.minP, read.repetitionPenalty),
            std::tuple(0.6f, 20, 0.95f, 0.05f, 1.1f));
}

} // namespace
} // namespace attnrt::test
