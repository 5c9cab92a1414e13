// Prediction layers, against what scripts/fixtures/make_predictors.py has from transformers.

#include "runtime/cpu/cpu_backend.h"
#include "runtime/speculation/prediction_layers.h"
#include "runtime/support/json_field.h"
#include "test/entries/compiled.h"
#include "test/support/outcome.h"

#include <cmath>
#include <cstring>

namespace attnrt::test {
namespace {

const std::string kTrained = "predictors/deepseek-v3-trained";
const std::string kRandom = "predictors/deepseek-v3.2";
const std::string kRecurrent = "predictors/qwen3.5-moe";
constexpr int64_t kVocabulary = 61;
constexpr int64_t kAmple = 1 << 30;

struct Reference {
  explicit Reference(const std::string &fixture) {
    const auto idsOf = [](const JsonField &list) {
      Ids ids;
      for (const JsonField &id : list.elements())
        ids.push_back(static_cast<int32_t>(id.integer({0, kVocabulary})));
      return ids;
    };
    const JsonField file = take(JsonField::read(ATTNC_FIXTURES "/" + fixture + "/reference.json"));
    tokens = idsOf(file["tokens"]);
    std::ranges::transform(file["guesses"].elements(), std::back_inserter(guesses), idsOf);
    const std::string npy = readFixture(fixture + "/logits.npy");
    const std::string data = npy.substr(npy.find('\n', 10) + 1);
    logits.resize(data.size() / sizeof(float));
    std::memcpy(logits.data(), data.data(), data.size());
  }

  Ids tokens;
  std::vector<Ids> guesses = {{}, {}}; // by the length of the text
  std::vector<float> logits;
};

std::unique_ptr<Executor> executorFor(const Plan &plan, size_t entry) {
  return take(Executor::create(plan, take(cpu::createBackend({})), {.entry = entry}));
}

/// The fixture, and the level.
class Layers : public testing::TestWithParam<std::tuple<std::string, int>> {
protected:
  Layers() {
    model.plan = take(
        openPlan(compiled(std::get<0>(GetParam()), "--weight-type f32 --kv-type f32 -O" +
                                                       std::to_string(std::get<1>(GetParam())))));
    model.drawableLimit = kVocabulary;
    target = executorFor(*model.plan, 0);
    cache.emplace(model.plan->program().layers, target->backend(), kAmple);
    passes.record(1, 1);
  }

  void createProposer(int64_t cacheBytes = kAmple) {
    std::vector<std::unique_ptr<SideModel>> layers;
    for (size_t entry = 1; entry <= model.plan->predictors(); ++entry)
      layers.push_back(std::make_unique<SideModel>(
          executorFor(*model.plan, entry),
          SideModel::Options{
              .chunk = 32, .logitRows = 2, .cacheBytes = cacheBytes, .prefixCacheBytes = kAmple}));
    proposer.emplace(model, std::move(layers));
  }

  /// A request whose text is the reference's first `length` tokens.
  struct Reading {
    RequestId id;
    std::string salt;
    std::unique_ptr<Sequence> sequence;
    size_t length = 0;
  };

  PrefixCache::Text textOf(const Reading &reading) const {
    return {std::span(reference.tokens).first(reading.length), reading.salt};
  }

  /// Runs the model up to `end`, and then on `wrong` guesses, which it takes back.
  void run(Reading &reading, int64_t end, Phase phase, bool follows = true, int wrong = 0) {
    Ids tokens(reference.tokens.begin() + reading.sequence->length(),
               reference.tokens.begin() + end);
    tokens.insert(tokens.end(), wrong, 0);
    SequenceStep step = {.sequence = reading.sequence.get(),
                         .tokens = tokens,
                         .phase = phase,
                         .outputs = phase == Phase::Decode ? std::ssize(tokens) : 0,
                         .wantsStates = true};
    reading.sequence->makeTentative(end);
    target->run({&step, 1});
    ASSERT_TRUE(succeeded(step.status));
    reading.sequence->cutBack(end);
    reading.length = std::max<size_t>(reading.length, end + 1);
    if (follows)
      proposer->follow(reading.id, textOf(reading), step);
  }

  /// The proposer hears nothing of the first `reused` tokens, as after a hit in the prefix cache.
  Reading start(int64_t prompt, int64_t reused = 0, std::string salt = "") {
    Reading reading = {++lastId, std::move(salt), take(cache->open({.length = 256, .chunk = 256})),
                       static_cast<size_t>(prompt)};
    if (reused > 0)
      run(reading, reused, Phase::Prefill, false);
    while (reading.sequence->length() < prompt)
      run(reading, std::min(reading.sequence->length() + 45, prompt), Phase::Prefill);
    return reading;
  }

  std::vector<Ids> guess(std::span<Reading> readings, int64_t most) {
    std::vector<Proposal> proposals;
    for (const Reading &reading : readings)
      proposals.push_back({reading.id, textOf(reading), &greedy, 100, most});
    proposer->propose(proposals,
                      {.passes = passes, .sequences = std::ssize(readings), .speedup = 0});
    std::vector<Ids> guesses;
    for (const Proposal &proposal : proposals)
      std::ranges::transform(proposal.guesses, std::back_inserter(guesses.emplace_back()),
                             &Guess::token);
    return guesses;
  }

  void expectGuesses(std::span<Reading> readings, int64_t most = 4) {
    for (size_t i = 0; Ids found : guess(readings, most)) {
      const size_t length = readings[i++].length;
      ASSERT_EQ(std::ssize(found), most);
      Ids expected = reference.guesses[length];
      expected.resize(std::min(expected.size(), found.size()));
      found.resize(expected.size());
      EXPECT_EQ(found, expected) << "after " << length << " tokens";
      compared += found.size();
    }
  }

  const Reference reference{std::get<0>(GetParam())};
  const SamplingState greedy{Sampling{.temperature = 0}, {}, {}};
  LoadedModel model;
  std::unique_ptr<Executor> target;
  std::optional<KvCache> cache;
  std::optional<PredictionLayers> proposer;
  PassCost passes{12};
  RequestId lastId = 0;
  size_t compared = 0;
};

TEST_P(Layers, GiveTheLogitsOfTransformers) {
  const int64_t stateSize = model.plan->info().stateSize;
  std::vector<float> states;
  std::vector<float> logits;
  for (size_t entry = 0; entry <= model.plan->predictors(); ++entry) {
    const auto executor = executorFor(*model.plan, entry);
    KvCache own(executor->program().layers, executor->backend(), kAmple);
    const auto sequence = take(own.open({.length = 256, .chunk = 256}));
    const auto tokens = std::span(reference.tokens).subspan(entry);
    SequenceStep step = {.sequence = sequence.get(),
                         .tokens = tokens,
                         .outputs = entry == 0 ? 0 : std::ssize(tokens),
                         .wantsStates = true,
                         .givenStates =
                             std::span(states).first(entry == 0 ? 0 : tokens.size() * stateSize)};
    executor->run({&step, 1});
    ASSERT_TRUE(succeeded(step.status));
    states.assign(step.states.begin(), step.states.end());
    logits.insert(logits.end(), step.logits.begin(), step.logits.end());
  }
  ASSERT_EQ(logits.size(), reference.logits.size());
  for (size_t first = 0; first < logits.size(); first += kVocabulary) {
    double error = 0, length = 0;
    for (size_t i = first; i < first + kVocabulary; ++i) {
      error += std::pow(logits[i] - reference.logits[i], 2);
      length += std::pow(reference.logits[i], 2);
    }
    ASSERT_LT(std::sqrt(error / length), 2e-4) << "row " << first / kVocabulary;
  }
}

TEST_P(Layers, GuessAsTransformersDoesHoweverTheTextGrows) {
  createProposer();
  std::mt19937 random(1);
  std::vector<Reading> readings;
  for (const int64_t prompt : {1, 2, 50, 64, 70})
    readings.push_back(start(prompt));
  for (int round = 0; !readings.empty(); ++round) {
    // For a while nothing is guessed, as in a large batch.
    if (round < 12 || round > 22)
      expectGuesses(readings, 1 + static_cast<int64_t>(random() % 4));
    for (Reading &reading : readings)
      run(reading, static_cast<int64_t>(reading.length + random() % 3), Phase::Decode, true,
          static_cast<int>(random() % 3));
    std::erase_if(readings, [](const Reading &reading) { return reading.length > 145; });
  }
  EXPECT_GT(compared, 400);
}

TEST_P(Layers, ReuseTheirOwnPrefixesAndGoOnWithoutThem) {
  createProposer();
  Reading first = start(100);
  expectGuesses({&first, 1});
  // The same prompt at once, one that parts from it, and then the next turn of a conversation.
  const int64_t layers = static_cast<int64_t>(model.plan->predictors());
  for (const auto [prompt, reused] : {std::pair<int64_t, int64_t>{100, 100 - layers}, {90, 64}}) {
    Reading other = start(prompt, reused);
    expectGuesses({&other, 1});
  }
  run(first, 110, Phase::Decode);
  proposer->forget(first.id, textOf(first));
  Reading next = start(130, 111 - layers);
  expectGuesses({&next, 1});
  EXPECT_GT(compared, 8);

  Reading stranger = start(130, 128, "another salt");
  EXPECT_EQ(guess({&stranger, 1}, 4)[0].size(), 4);
}

TEST_P(Layers, MakeNoGuessesWithoutRoom) {
  createProposer(1);
  Reading reading = start(10);
  EXPECT_EQ(guess({&reading, 1}, 4)[0], Ids());
}

INSTANTIATE_TEST_SUITE_P(Each, Layers,
                         testing::Combine(testing::Values(kTrained, kRandom, kRecurrent),
                                          testing::Values(0, 1, 2)));

/// attnc's flags.
class Predicting : public testing::TestWithParam<std::string> {};

TEST_P(Predicting, ChangesNoBitInBatchesWithReuseAndPreemption) {
  for (const std::string &fixture : {kTrained, kRandom}) {
    const Model model = open(compiled(fixture, GetParam()));
    ASSERT_FALSE(model.info().predictionLayers.empty());
    Harness plain(model, {.threads = 1, .prefixReuse = false, .speculation = false});
    std::vector<Request> requests;
    std::vector<const Record *> expected;
    for (uint32_t i = 0; i < 6; ++i) {
      Request request = {.prompt = randomPrompt(5 + 17 * i, i),
                         .maxTokens = i < 2 ? 390 : 40,
                         .sampling = Sampling{.temperature = i % 3 == 2 ? 0.0F : 1.0F, .seed = i},
                         .ignoreEos = true};
      if (i >= 4) {
        request.prompt = requests[i - 2].prompt;
        std::ranges::copy(expected[i - 2]->tokens, std::back_inserter(request.prompt));
      }
      requests.push_back(request);
      expected.push_back(&plain.submit(request));
      plain.drain();
    }

    // The first two start together, and neither can finish beside the other.
    Harness harness(model, {.threads = 1,
                            .context = 512,
                            .chunk = 48,
                            .cacheBytes = expected[0]->completion.peakKvBytes * 3 / 2});
    std::vector<const Record *> found;
    for (const Request &request : requests) {
      if (found.size() == 2 || found.size() == 4)
        harness.drain();
      found.push_back(&harness.submit(request));
    }
    harness.drain();
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_EQ(found[i]->tokens, expected[i]->tokens) << found[i]->completion.error.message;
      EXPECT_TRUE(found[i]->logits == expected[i]->logits) << i;
    }
    const EngineStats stats = harness.engine.stats();
    EXPECT_GT(stats.cachedTokens, 0);
    if (GetParam().find("window") == std::string::npos) {
      EXPECT_GT(stats.preemptions, 0);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Predicting,
                         testing::Values("", "-O0 --weight-type f16 --kv-type bf16",
                                         "--weight-type q8 --kv-type q8 --sliding-window 70",
                                         "--weight-type q4 --kv-type q4"));

/// Of the guesses that a proposer is made to give for the model's own text, the share that is
/// right.
double acceptance(const std::string &flags, float temperature) {
  LoadedModel model = {.plan = take(openPlan(compiled(kTrained, flags))),
                       .drawableLimit = kVocabulary};
  std::vector<std::unique_ptr<SideModel>> layers;
  layers.push_back(
      std::make_unique<SideModel>(executorFor(*model.plan, 1), SideModel::Options{32, 1, kAmple}));
  PredictionLayers proposer(model, std::move(layers));
  const auto target = executorFor(*model.plan, 0);
  KvCache cache(target->program().layers, target->backend(), kAmple);
  PassCost passes(12);
  passes.record(1, 1);
  Sampler sampler;
  int right = 0, all = 0;
  for (RequestId id = 1; id <= 20; ++id) {
    Ids text = randomPrompt(4, id);
    SamplingState sampling({.temperature = temperature, .seed = id}, text, {});
    const auto sequence = take(cache.open({.length = 64, .chunk = 64}));
    for (int i = 0; i < 25; ++i) {
      Proposal proposal = {id, {text}, &sampling, 100, 1};
      proposer.propose({&proposal, 1}, {.passes = passes, .sequences = 1, .speedup = 0});
      SequenceStep step = {.sequence = sequence.get(),
                           .tokens = std::span(text).subspan(sequence->length()),
                           .wantsStates = true};
      target->run({&step, 1});
      text.push_back(sampler.draw(step.logits, sampling).token);
      sampling.append(text.back());
      proposer.follow(id, {text}, step);
      all += i > 0 ? 1 : 0;
      right += i > 0 && proposal.guesses.at(0).token == text.back() ? 1 : 0;
    }
  }
  testing::Test::RecordProperty(flags + " at " + std::to_string(temperature), right * 100 / all);
  return static_cast<double>(right) / all;
}

TEST(TrainedLayer, IsNearlyAlwaysRight) {
  for (const char *flags : {"", "--weight-type q8 --kv-type q8", "--weight-type q4 --kv-type q4"}) {
    EXPECT_GT(acceptance(flags, 0), 0.9) << flags;
    EXPECT_GT(acceptance(flags, 1), 0.8) << flags;
  }
}

TEST(PredictionWeights, AreNotReadWithoutSpeculation) {
  std::vector<std::byte> bytes = compiled(kTrained);
  const auto plan = take(openPlan(bytes));
  const auto &weights = plan->info().weights;
  for (const PlanWeight &weight : weights)
    if (weight.name.starts_with("model.layers.2."))
      bytes.end()[weight.data.data() - std::to_address(weights.back().data.end())] ^= std::byte{1};
  for (const bool speculation : {false, true}) {
    Harness harness(open(bytes), {.threads = 1, .speculation = speculation});
    const Record &record = harness.submit({.prompt = randomPrompt(20), .maxTokens = 20});
    harness.drain();
    EXPECT_EQ(record.completion.error.message.find("damaged") != std::string::npos, speculation);
  }
}

} // namespace
} // namespace attnrt::test
