#include "runtime/api/engine_internals.h"
#include "test/api/harness.h"

#include <gtest/gtest.h>

namespace attnrt::test {
namespace {

Ids joined(Ids first, const Ids &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Architecture {
  const char *name;
  TinyModelOptions options;
};

class PrefixReuse : public testing::TestWithParam<Architecture> {};

/// Conversations that go on, branch and rewind, in a cache that holds little more than one.
TEST_P(PrefixReuse, ChangesNoBitOfAnyLogitThroughEvictionsAndPauses) {
  constexpr int64_t kLongest = 760;
  const Model model = open(tinyModel(GetParam().options));
  const Request longest = {.prompt = Ids(kLongest), .maxTokens = 1};
  const int64_t limit = runAlone(model, longest).completion.peakKvBytes * 3 / 2;
  Harness plain(model, {.threads = 1, .prefixReuse = false});
  Harness tight(model, {.threads = 1, .chunk = 50, .cacheBytes = limit});

  std::mt19937 random(5);
  std::vector<Ids> texts = {{}};
  std::vector<std::pair<const Record *, const Record *>> results;
  for (uint32_t i = 0; i < 24; ++i) {
    Ids prompt = texts[texts.size() - 1 - random() % std::min<size_t>(texts.size(), 3)];
    if (random() % 3 == 0 || prompt.size() > 260)
      prompt.resize(random() % std::min<size_t>(prompt.size() + 1, 260));
    const Request request = {.prompt = joined(prompt, randomPrompt(1 + random() % 70, i)),
                             .maxTokens = i % 8 < 2 ? 430 : static_cast<int64_t>(random() % 40),
                             .sampling = Sampling{.temperature = 2, .seed = i}};
    const bool wantPromptLogits = i % 7 == 3;
    results.emplace_back(&plain.submit(request, wantPromptLogits),
                         &tight.submit(request, wantPromptLogits));
    plain.drain();
    texts.push_back(joined(request.prompt, results.back().first->tokens));
    for (size_t steps = i % 8 == 0 ? 0 : random() % 300; steps > 0; --steps) {
      tight.engine.step();
      const EngineStats stats = tight.engine.stats();
      ASSERT_LE(stats.activeKvBytes + stats.reusableKvBytes, limit);
    }
  }
  tight.drain();
  for (const auto &[expected, found] : results) {
    EXPECT_EQ(found->completion.tokens, expected->tokens);
    EXPECT_TRUE(found->logits == expected->logits);
    EXPECT_TRUE(found->promptLogits == expected->promptLogits);
  }
  EXPECT_GT(tight.engine.stats().cachedTokens, 200);
  EXPECT_EQ(tight.engine.stats().activeKvBytes, 0);
  EXPECT_EQ(plain.engine.stats().cachedTokens + plain.engine.stats().reusableKvBytes, 0);
}

TEST_P(PrefixReuse, APausedRequestResumesWithTheSameLogits) {
  const Model model = open(tinyModel(GetParam().options));
  const auto request = [](uint32_t seed) {
    return Request{.prompt = randomPrompt(60, seed),
                   .maxTokens = 400,
                   .sampling = Sampling{.temperature = 2, .seed = seed}};
  };
  const Record alone = runAlone(model, request(2), true);
  for (const bool reuse : {false, true}) {
    Harness harness(
        model,
        {.threads = 1, .cacheBytes = alone.completion.peakKvBytes * 19 / 10, .prefixReuse = reuse});
    harness.submit(request(1));
    const Record &paused = harness.submit(request(2), true);
    harness.drain();
    EXPECT_GT(harness.engine.stats().preemptions, 0);
    EXPECT_TRUE(paused.logits == alone.logits);
    EXPECT_TRUE(paused.promptLogits == alone.promptLogits);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Each, PrefixReuse,
    testing::Values(
        Architecture{"Dense", {.cacheType = fb::CacheType::Q4}},
        Architecture{"Window", {.layers = {{.window = 70}, {}, {}, {}}}},
        Architecture{"SmallBlocks", {.layers = {{.mobaBlock = 16}, {}}}},
        Architecture{"LargeBlocks", {.layers = {{.mobaBlock = 128}, {}}}},
        Architecture{"DenseDecode", {.layers = {{.mobaBlock = 16, .decodesDensely = true}, {}}}},
        Architecture{"Recurrent", {.layers = {{.recurrent = true}, {}, {}, {}}}},
        Architecture{"Unfused",
                     {.fused = false, .layers = {{.mobaBlock = 16, .decodesDensely = true}, {}}}}),
    [](const auto &info) { return info.param.name; });

int64_t cachedInSecondTurn(const TinyModelOptions &options) {
  Harness harness(open(tinyModel(options)));
  const Ids prompt = randomPrompt(100);
  const Record &first = harness.submit({.prompt = prompt, .maxTokens = 200});
  harness.drain();
  const Record &second = harness.submit({.prompt = joined(joined(prompt, first.tokens), {1, 2})});
  harness.drain();
  EXPECT_EQ(second.completion.timings.prefillTokens + second.completion.cachedTokens, 302);
  return second.completion.cachedTokens;
}

TEST(PrefixReuseOfAnswers, HoldsUnlessTheyWereDecodedWithOtherSettings) {
  EXPECT_EQ(cachedInSecondTurn({}), 299); // the last token drawn was never run
  EXPECT_EQ(cachedInSecondTurn({.layers = {{.window = 20}}}), 299);
  EXPECT_EQ(cachedInSecondTurn({.layers = {{.recurrent = true}}}), 299);
  EXPECT_EQ(cachedInSecondTurn({.layers = {{.mobaBlock = 16}}}), 288);
  EXPECT_EQ(cachedInSecondTurn({.layers = {{.mobaBlock = 16, .decodesDensely = true}}}), 96);
}

TEST(PrefixReuseOfPrompts, ServesRequestsThatArriveTogether) {
  Harness harness(open(tinyModel()), {.threads = 1, .chunk = 100});
  for (int i = 0; i < 4; ++i)
    harness.submit({.prompt = randomPrompt(500), .maxTokens = 9});
  harness.drain();
  EXPECT_EQ(harness.engine.stats().prefillTokens, 500 + 3);
}

TEST(PrefixReuseOfPrompts, LeavesOutFillerTokensAndPromptLogits) {
  Harness harness(open(tinyModel()));
  const auto cached = [&](int64_t fillerTokens, bool wantPromptLogits) {
    EngineInternals::setFillerTokens(harness.engine, fillerTokens);
    const Record &record =
        harness.submit({.prompt = randomPrompt(99), .maxTokens = 1}, wantPromptLogits);
    harness.drain();
    return record.completion.cachedTokens;
  };
  EXPECT_EQ(cached(64, false), 0);
  EXPECT_EQ(cached(0, false), 0);
  EXPECT_EQ(cached(64, false), 0);
  EXPECT_EQ(cached(0, true), 0);
  EXPECT_EQ(cached(0, false), 98);
}

int64_t cachedTokensOf(Harness &harness, Request request) {
  const Record &record = harness.submit(std::move(request));
  harness.drain();
  return record.completion.cachedTokens;
}

TEST(PrefixReuseOfPrompts, DoesNotConfirmAGuessAtOneToken) {
  const Ids secret = randomPrompt(120);
  // Neither the end of a chunk nor that of the guess may show.
  for (const ptrdiff_t known : {0, 9, 10, 64, 69, 70, 118}) {
    for (const Ids &after : {Ids{}, Ids{(secret[known + 1] + 1) % 50, 7}}) {
      for (const int32_t guess : {secret[known], (secret[known] + 1) % 50}) {
        Harness harness(open(tinyModel()), {.threads = 1, .chunk = 10});
        cachedTokensOf(harness, {.prompt = secret, .maxTokens = 3});
        Ids prompt(secret.begin(), secret.begin() + known);
        prompt.push_back(guess);
        EXPECT_EQ(cachedTokensOf(harness, {.prompt = joined(prompt, after), .maxTokens = 1}),
                  known / 64 * 64);
      }
    }
  }
}

TEST(PrefixReuseOfPrompts, GoesOnFromASnapshotThatAChunkLeftInPassing) {
  for (const TinyLayer &other : {TinyLayer{}, {.window = 20}, {.mobaBlock = 16}}) {
    const Model model = open(tinyModel({.layers = {{.recurrent = true}, other}}));
    Harness harness(model);
    cachedTokensOf(harness, {.prompt = joined(randomPrompt(230), {1, 2}), .maxTokens = 9});
    const Request request = {.prompt = joined(randomPrompt(230), {3, 4, 5}), .maxTokens = 30};
    const Record &record = harness.submit(request);
    harness.drain();
    EXPECT_EQ(record.completion.cachedTokens, 192);
    EXPECT_TRUE(record.logits == runAlone(model, request).logits);
  }
}

TEST(PrefixReuseOfPrompts, StaysWithinASalt) {
  Harness harness(open(tinyModel()));
  for (const int64_t expected : {0, 199})
    for (const char *salt : {"", "a", "ab"})
      EXPECT_EQ(
          cachedTokensOf(harness, {.prompt = randomPrompt(200), .maxTokens = 1, .cacheSalt = salt}),
          expected);
}

TEST(PrefixReuseOfPrompts, KeepsFewPagesThatAreMostlyEmpty) {
  Harness harness(open(tinyModel()));
  const Request useful = {.prompt = randomPrompt(640), .maxTokens = 1};
  cachedTokensOf(harness, useful);
  for (int32_t i = 0; i < 3000; ++i)
    harness.submit({.prompt = {i % 50, i / 50 % 50, i / 2500}, .maxTokens = 1 + i % 3});
  harness.drain();
  EXPECT_LE(harness.engine.stats().reusableKvBytes, (2 * 10 + 32) * pageBytes());
  EXPECT_EQ(cachedTokensOf(harness, useful), 639);
}

TEST(PrefixReuseOfPrompts, StaysWithinItsOwnLimit) {
  const int64_t limit = 3 * pageBytes();
  Harness harness(open(tinyModel()), {.threads = 1, .prefixCacheBytes = limit});
  harness.submit({.prompt = randomPrompt(500), .maxTokens = 1});
  harness.drain();
  EXPECT_EQ(harness.engine.stats().reusableKvBytes, limit);
}

} // namespace
} // namespace attnrt::test
