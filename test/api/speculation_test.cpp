#include "runtime/api/engine_internals.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/speculation/draft_model.h"
#include "runtime/speculation/speculator.h"
#include "runtime/support/files.h"
#include "runtime/text/compile_tokenizer.h"
#include "test/api/harness.h"
#include "test/support/outcome.h"

#include <gtest/gtest.h>

#include <map>

namespace attnrt::test {
namespace {

/// What each request will draw, after its prompt.
struct Script {
  size_t promptLength = 0;
  Ids answer;

  std::optional<int32_t> at(const Proposal &proposal, size_t guess) const {
    const size_t index = proposal.text.tokens.size() - promptLength + guess;
    return index < answer.size() ? std::optional(answer[index]) : std::nullopt;
  }
};
using Scripts = std::map<RequestId, Script>;

/// Proposes any number of tokens, each right with the given chance, at odds that no price deters.
class Oracle final : public Proposer {
public:
  Oracle(const Scripts &scripts, double accuracy) : scripts_(scripts), isRight_(accuracy) {}

  void propose(std::span<Proposal> proposals, const Prices &) override {
    irresistible_ = Odds(1.5);
    for (Proposal &proposal : proposals) {
      const int64_t count =
          std::min<int64_t>(proposal.most, random_() % (random_() % 4 == 0 ? 40 : 6));
      for (int64_t i = 0; i < count; ++i) {
        const int32_t token = scripts_.at(proposal.request).at(proposal, i).value_or(0);
        proposal.guesses.push_back({isRight_(random_) ? token : (token + 1) % 50, &irresistible_});
      }
    }
  }
  void forget(RequestId, const PrefixCache::Text &) override {}

private:
  const Scripts &scripts_;
  std::bernoulli_distribution isRight_;
  std::mt19937 random_{3};
  Odds irresistible_{1};
};

template <class... Proposers>
void speculate(Harness &harness, std::unique_ptr<Proposers>... each) {
  std::vector<std::unique_ptr<Proposer>> proposers;
  (proposers.push_back(std::move(each)), ...);
  EngineInternals::speculateWith(
      harness.engine, std::make_unique<Speculator>(std::move(proposers), PassCost(1000)));
}

std::vector<std::pair<int32_t, float>> flattened(const std::vector<Logprobs> &places) {
  std::vector<std::pair<int32_t, float>> entries;
  for (const Logprobs &place : places) {
    entries.emplace_back(place.chosen.token, place.chosen.logprob);
    for (const TokenLogprob &entry : place.top)
      entries.emplace_back(entry.token, entry.logprob);
  }
  return entries;
}

PlanBuilder withTokenizer(const TinyModelOptions &options, const std::string &name) {
  PlanBuilder builder = tinyModel(options);
  builder.plan.text->tokenizer = take(
      compileTokenizer(take(readFile(ATTNC_FIXTURES "/tokenizers/" + name + ".json", 1 << 20))));
  return builder;
}

struct Architecture {
  const char *name;
  TinyModelOptions options;
  const char *compiled = nullptr; // a plan among the fixtures, instead
};

/// Requests of every kind, with what they give without speculation. The later ones go on from
/// earlier ones' answers, and so take pages that have been cut back.
class Speculation : public testing::TestWithParam<Architecture> {
protected:
  Speculation() {
    std::mt19937 random(2);
    for (uint32_t i = 0; i < 12; ++i) {
      Request request = {.maxTokens = i < 2 ? 490 : 1 + static_cast<int64_t>(random() % 90),
                         .sampling = Sampling{.temperature = i % 3 == 2 ? 0 : 1.5f,
                                              .topK = i % 4 == 1 ? 20 : 0,
                                              .topP = i % 2 == 0 ? 0.9f : 1,
                                              .repetitionPenalty = i % 5 == 2 ? 1.3f : 1,
                                              .seed = i,
                                              .frequencyPenalty = i % 4 == 0 ? 0.2f : 0},
                         .ignoreEos = true,
                         .logprobs = i % 3};
      if (i >= 8) {
        request.prompt = requests[i - 4].prompt;
        std::ranges::copy(expected[i - 4]->tokens, std::back_inserter(request.prompt));
        request.maxTokens = 20;
      }
      std::ranges::copy(randomPrompt(1 + random() % (i >= 2 && i < 8 ? 70 : 9), i),
                        std::back_inserter(request.prompt));
      if (i >= 3 && i < 8)
        addStops(request, i);
      requests.push_back(request);
      expected.push_back(&runPlainly(request));
      scripts[i + 1] = {request.prompt.size(), expected.back()->tokens};
    }
  }

  const Record &runPlainly(const Request &request) {
    const Record &record = plain.submit(request);
    plain.drain();
    return record;
  }

  void addStops(Request &request, uint32_t kind) {
    request.maxTokens = 80;
    const Record &free = runPlainly(request);
    if (kind % 2 == 0 && model.info().hasTokenizer)
      request.stop = {free.pieces[free.pieces.size() / 2] +
                      free.pieces[free.pieces.size() / 2 + 1]};
    else
      request.stopIds = {free.tokens.at(3), free.tokens.at(50)};
    request.minTokens = kind > 4 ? 17 : 0;
  }

  /// A cache too small for the first two requests together.
  Harness tightHarness() {
    return Harness(model, {.threads = 2,
                           .context = 640,
                           .chunk = 48,
                           .cacheBytes = expected[0]->completion.peakKvBytes * 15 / 10});
  }

  EngineStats runAndCompare(Harness &harness) {
    std::vector<const Record *> found;
    for (const Request &request : requests) {
      if (found.size() == 2 || found.size() == 8)
        harness.drain();
      found.push_back(&harness.submit(request));
    }
    harness.drain();
    int64_t drafted = 0, accepted = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      SCOPED_TRACE(i);
      const Completion &ours = found[i]->completion, &theirs = expected[i]->completion;
      EXPECT_EQ(ours.tokens, theirs.tokens) << ours.error.message;
      EXPECT_EQ(ours.reason, theirs.reason);
      EXPECT_EQ(found[i]->pieces, expected[i]->pieces);
      EXPECT_TRUE(found[i]->logits == expected[i]->logits);
      EXPECT_TRUE(flattened(ours.logprobs) == flattened(theirs.logprobs));
      EXPECT_EQ(ours.timings.decodeTokens, std::ssize(ours.tokens) - 1);
      drafted += ours.timings.draftedTokens;
      accepted += ours.timings.acceptedTokens;
    }
    const EngineStats stats = harness.engine.stats();
    EXPECT_EQ(std::pair(drafted, accepted), std::pair(stats.draftedTokens, stats.acceptedTokens));
    EXPECT_EQ(stats.activeKvBytes, 0);
    return stats;
  }

  static std::vector<std::byte> planBytes(Architecture architecture) {
    if (architecture.compiled != nullptr) {
      const std::string text =
          take(readFile(std::string(ATTNC_FIXTURES "/plans/v1/") + architecture.compiled, 1 << 20));
      const auto bytes = std::as_bytes(std::span(text));
      return {bytes.begin(), bytes.end()};
    }
    architecture.options.vocabSize = 600;
    return withTokenizer(architecture.options, "smollm2").bytes();
  }

  const std::vector<std::byte> bytes = planBytes(GetParam());
  const Model model = take(Model::open(PlanFile(bytes).path()));
  Harness plain{
      model,
      {.threads = 1, .context = 640, .chunk = 48, .prefixReuse = false, .speculation = false}};
  std::vector<Request> requests;
  std::vector<const Record *> expected;
  Scripts scripts;
};

TEST_P(Speculation, ChangesNothingWhetherGuessesAreRightWrongOrEither) {
  for (const double accuracy : {1.0, 0.0, 0.8}) {
    SCOPED_TRACE(accuracy);
    Harness harness = tightHarness();
    speculate(harness, std::make_unique<Oracle>(scripts, accuracy));
    const EngineStats stats = runAndCompare(harness);
    EXPECT_GT(stats.draftedTokens, 500);
    EXPECT_EQ(stats.acceptedTokens > 300, accuracy > 0);
    EXPECT_EQ(stats.acceptedTokens == 0, accuracy == 0);
    EXPECT_GT(stats.preemptions, 0);
    EXPECT_GT(stats.cachedTokens, 0);
  }
  EXPECT_EQ(plain.engine.stats().draftedTokens, 0);
}

TEST_P(Speculation, ChangesNothingWithLookupAndADraftOfAnotherKind) {
  const PlanFile draft(tinyModel({.layers = {{.window = 9}, {.mobaBlock = 16}},
                                  .vocabSize = static_cast<int>(model.info().vocabSize)})
                           .bytes());
  Harness harness(model, {.threads = 2, .context = 640, .draft = draft.path()});
  runAndCompare(harness);
}

/// Has a draft guess any number of tokens whatever they cost, counts those that are wrong, and then
/// spoils some, so that the draft has to take them back.
class Examiner final : public Proposer {
public:
  Examiner(std::unique_ptr<Proposer> draft, const Scripts &scripts, int64_t &right, int64_t &wrong)
      : draft_(std::move(draft)), scripts_(scripts), right_(right), wrong_(wrong) {}

  void propose(std::span<Proposal> proposals, const Prices &prices) override {
    doubtful_ = Odds(0.7);
    irresistible_ = Odds(1.5);
    for (Proposal &proposal : proposals) {
      proposal.most = std::min<int64_t>(proposal.most, random_() % (random_() % 4 == 0 ? 40 : 6));
      proposal.guesses.resize(std::min<size_t>(proposal.guesses.size(), proposal.most));
      for (Guess &hint : proposal.guesses)
        hint.odds = &doubtful_;
    }
    draft_->propose(proposals,
                    {.passes = prices.passes, .sequences = prices.sequences, .speedup = 0});
    for (Proposal &proposal : proposals) {
      for (size_t i = 0; Guess &guess : proposal.guesses) {
        const std::optional<int32_t> drawn = scripts_.at(proposal.request).at(proposal, i++);
        if (drawn && guess.odds != &doubtful_)
          ++(guess.token == drawn ? right_ : wrong_);
        guess = {random_() % 5 == 0 ? 0 : guess.token, &irresistible_};
      }
    }
  }
  void follow(RequestId request, const PrefixCache::Text &text, const SequenceStep &step) override {
    draft_->follow(request, text, step);
  }
  void forget(RequestId request, const PrefixCache::Text &text) override {
    draft_->forget(request, text);
  }

private:
  std::unique_ptr<Proposer> draft_;
  const Scripts &scripts_;
  int64_t &right_, &wrong_;
  std::mt19937 random_{4};
  Odds doubtful_{1}, irresistible_{1};
};

TEST_P(Speculation, AModelIsItsOwnPerfectDraftEvenWhenSampling) {
  auto loaded = std::make_shared<LoadedModel>();
  loaded->plan = take(openPlan(bytes));
  loaded->info = model.info();
  loaded->drawableLimit = model.info().vocabSize;
  while (model.info().hasTokenizer &&
         model.tokenBytes(static_cast<int32_t>(loaded->drawableLimit - 1)).empty())
    --loaded->drawableLimit;
  auto draft = std::make_unique<DraftModel>(
      loaded, take(Executor::create(*loaded->plan, take(cpu::createBackend({})))),
      DraftModel::Options{
          .chunk = 64, .logitRows = 40, .cacheBytes = 1 << 30, .prefixCacheBytes = 1 << 30});
  int64_t right = 0, wrong = 0;
  Harness harness = tightHarness();
  speculate(harness, std::make_unique<Oracle>(scripts, 0.7),
            std::make_unique<Examiner>(std::move(draft), scripts, right, wrong));
  runAndCompare(harness);
  EXPECT_GT(right, 1000);
  // It does not know which tokens were the prompt's.
  if (decodesAsItPrefills(loaded->plan->program().kernels)) {
    EXPECT_EQ(wrong, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Each, Speculation,
    testing::Values(
        Architecture{"Dense", {}}, Architecture{"Q4", {.cacheType = fb::CacheType::Q4}},
        Architecture{"Windows",
                     {.layers = {{.window = 5}, {.window = 70}, {}, {}, {}},
                      .cacheType = fb::CacheType::Q8}},
        Architecture{"SmallBlocks",
                     {.layers = {{.mobaBlock = 16}, {}}, .cacheType = fb::CacheType::F16}},
        Architecture{"LargeBlocks", {.layers = {{.mobaBlock = 64}, {}}}},
        Architecture{"DenseDecode", {.layers = {{.mobaBlock = 16, .decodesDensely = true}, {}}}},
        Architecture{"Recurrent", {.layers = {{.recurrent = true}, {}, {}, {}}}},
        Architecture{"Latents", {}, "latent-q8.bin"}, Architecture{"Indexer", {}, "dsa-O2.bin"},
        Architecture{"Unfused",
                     {.fused = false, .layers = {{.mobaBlock = 16}, {.window = 9}, {}}}}),
    [](const auto &info) { return info.param.name; });

TEST(Guesses, ThatOverflowDoNotFailTheRequest) {
  constexpr int32_t kPoison = 49;
  const Model model =
      open(tinyModel({.layers = {{.mobaBlock = 16}, {}}, .infiniteToken = kPoison}));
  const Request request = {
      .prompt = {1, 2},
      .maxTokens = 100,
      .sampling = Sampling{.temperature = 1, .seed = 1, .logitBiases = {{kPoison, -100}}}};
  Harness plain(model, {.threads = 1, .speculation = false});
  const Record &expected = plain.submit(request);
  const Record &poisoned = plain.submit({.prompt = {kPoison}});
  plain.drain();
  ASSERT_EQ(poisoned.completion.reason, FinishReason::Failed);

  Scripts scripts = {{1, {2, expected.tokens}}};
  std::fill(scripts[1].answer.begin() + 40, scripts[1].answer.end(), kPoison);
  Harness harness(model);
  speculate(harness, std::make_unique<Oracle>(scripts, 1));
  const Record &found = harness.submit(request);
  harness.drain();
  EXPECT_TRUE(found.logits == expected.logits);
  EXPECT_GT(harness.engine.stats().draftedTokens, found.completion.timings.draftedTokens);
}

TEST(Draft, IsRefusedByNameIfItsVocabularyDiffers) {
  const auto withText = [](const char *name, int size) {
    return withTokenizer({.vocabSize = size}, name);
  };
  const auto create = [](const PlanBuilder &target, const PlanBuilder &draft,
                         bool speculation = true) {
    return Engine::create(open(target),
                          {.speculation = speculation, .draft = PlanFile(draft.bytes()).path()});
  };
  EXPECT_TRUE(failsWith(create(tinyModel(), tinyModel({.vocabSize = 51})), "51 tokens against 50"));
  EXPECT_TRUE(
      failsWith(create(withText("smollm2", 2000), withText("llama3", 2000)), "another vocabulary"));
  EXPECT_TRUE(create(withText("smollm2", 2000), withText("smollm2", 1000)))
      << "only padding differs";
  EXPECT_TRUE(failsWith(create(tinyModel(), tinyModel(), false), "speculation is off"));
}

} // namespace
} // namespace attnrt::test
