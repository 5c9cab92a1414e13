#include "compiler/calibrate/passages.h"
#include "compiler/calibrate/probes.h"
#include "compiler/calibrate/product_inputs.h"
#include "runtime/backend/rows.h"
#include "test/entries/compiled.h"
#include "test/support/outcome.h"

#include <cmath>
#include <filesystem>

namespace attnc {
namespace {

using namespace attnrt::test;
using Values = std::vector<float>;

constexpr int64_t kTokens = 70;

void ignore(const Stream & /*stream*/) {}

Passage passageOf(int64_t length, int seed) {
  Passage tokens(length);
  std::ranges::generate(tokens, [random = std::mt19937(seed)]() mutable { return random() % 20; });
  return tokens;
}

struct Walker {
  explicit Walker(std::span<const std::byte> bytes)
      : plan(take(openPlan(bytes))), walk(take(LayerWalk::create(*plan, cores))) {}

  size_t weightNamed(std::string_view part) const {
    const auto &weights = plan->info().weights;
    const auto found = std::ranges::find_if(
        weights, [&](const auto &weight) { return weight.name.find(part) != std::string::npos; });
    return &weights.at(found - weights.begin()) - weights.data();
  }

  const Cores cores = take(Cores::create(1));
  std::unique_ptr<attnrt::Plan> plan;
  std::unique_ptr<LayerWalk> walk;
};

/// By the engine, which runs the whole model at once.
Values logitsOf(std::span<const std::byte> plan, const Passage &tokens) {
  auto engine = take(attnrt::Engine::create(open(plan), {.threads = 1, .context = kPassageTokens}));
  Values logits;
  attnrt::Request request = {.prompt = tokens, .maxTokens = 1};
  request.onPromptLogits = [&](auto row) { logits.insert(logits.end(), row.begin(), row.end()); };
  take(engine.submit(std::move(request)));
  while (!engine.idle())
    engine.step();
  return logits;
}

std::vector<std::string> allFixtures() {
  std::vector<std::string> names;
  for (const std::string folder : {"models/", "families/"})
    for (const auto &entry : std::filesystem::directory_iterator(ATTNC_FIXTURES "/" + folder))
      names.push_back(folder + entry.path().filename().string());
  return names;
}

TEST(LayerWalkTest, GivesTheEnginesLogitsForEveryFamily) {
  for (const std::string &fixture : allFixtures())
    for (const std::string level : {"-O0", "-O2"}) {
      SCOPED_TRACE(fixture + level);
      const std::vector<std::byte> plan = compiled(fixture, level + " -t 1");
      const Walker walker(plan);
      // The second passage comes between any two layers of the first.
      const std::array passages = {passageOf(kTokens, 1), passageOf(kTokens - 9, 2)};
      std::array streams = {Stream{passages[1]}, Stream{passages[0]}};
      ASSERT_GT(walker.walk->stages().size(), 2);
      for (size_t stage = 0; stage < walker.walk->stages().size(); ++stage)
        for (Stream &stream : streams)
          ASSERT_TRUE(succeeded(walker.walk->advance(stream, stage, {})));
      const attnrt::Tensor &logits = walker.walk->output();
      EXPECT_TRUE(std::ranges::equal(std::span(logits.data, kTokens * logits.shape[1]),
                                     logitsOf(plan, passages[0])));
    }
}

struct Recorder final : InputListener {
  struct Record {
    std::vector<Values> rows;
    std::vector<RowOrigin> origins;
    int finished = 0;
  };

  Recorder(const Walker &walker, int64_t least) : least(least) {
    const Passage passage = passageOf(kTokens, 3);
    Stream stream = {passage};
    for (size_t stage = 0; stage < walker.walk->stages().size(); ++stage)
      EXPECT_TRUE(
          succeeded(measureStage(*walker.walk, stage, {&stream, 1}, walker.cores, *this, ignore)));
  }

  bool wants(size_t /*weight*/) const override { return true; }
  int64_t leastExpertRows(const attnrt::Matrix & /*gateUp*/) const override { return least; }

  attnrt::Status take(MatrixId matrix, const attnrt::Tensor &rows,
                      std::span<const RowOrigin> origins) override {
    Record &record = records[matrix];
    for (int64_t i = 0; i < std::ssize(origins); ++i) {
      record.rows.emplace_back(rowAt(rows, i), rowAt(rows, i) + rowLength(rows));
      record.origins.push_back(origins[i]);
    }
    return {};
  }

  attnrt::Status finish(MatrixId matrix) override {
    ++records[matrix].finished;
    return {};
  }

  int64_t least;
  std::map<MatrixId, Record> records;
};

double productOf(const Walker &walker, MatrixId matrix, int64_t row, const Values &input) {
  const attnrt::PlanWeight &weight = walker.plan->info().weights[matrix.weight];
  const size_t matrixBytes = weight.data.size() / (weight.shape.size() == 3 ? weight.shape[0] : 1);
  Values weights(input.size());
  attnrt::format::unpackRow(weight.type, &weight.data[matrix.index * matrixBytes],
                            std::ssize(input), row, weights.data());
  return std::inner_product(input.begin(), input.end(), weights.begin(), 0.0);
}

constexpr const char *kExact = "--weight-type f32 --kv-type f32 -t 1";

TEST(ProductInputsTest, AreThoseAfterAFusedNorm) {
  const std::vector<std::byte> plan = compiled("models/llama-odd", kExact);
  const Walker walker(plan);
  const Recorder recorder(walker, 0);
  const auto &[head, record] =
      *recorder.records.find({measurableWeights(*walker.walk).back().at(0)});
  const Values logits = logitsOf(plan, passageOf(kTokens, 3));
  ASSERT_EQ(record.rows.size(), kTokens);
  for (int64_t token = 0; token < kTokens; ++token) {
    EXPECT_EQ(record.origins[token].position, token);
    EXPECT_NEAR(productOf(walker, head, 5, record.rows[token]),
                logits[token * walker.plan->info().vocabSize + 5], 1e-4);
  }
}

TEST(ProductInputsTest, AnExpertHearsItsOwnTokensAndBorrowsTheRest) {
  const Walker walker(compiled("models/mixtral", kExact));
  constexpr int64_t kLeast = 40;
  const Recorder recorder(walker, kLeast);
  const size_t gateUp = walker.weightNamed("0.block_sparse_moe.experts.*.w1");
  const size_t down = walker.weightNamed("0.block_sparse_moe.experts.*.w2");
  std::vector<int> seats(kTokens);
  int64_t borrowed = 0;
  for (int64_t expert = 0; expert < walker.plan->info().weights[down].shape[0]; ++expert) {
    const Recorder::Record &inputs = recorder.records.at({gateUp, expert});
    const Recorder::Record &neurons = recorder.records.at({down, expert});
    EXPECT_EQ(inputs.finished, 1);
    EXPECT_EQ(neurons.finished, 1);
    const int64_t own = std::ranges::count(inputs.origins, false, &RowOrigin::borrowed);
    ASSERT_EQ(std::ssize(inputs.rows), attnrt::greater(own, kLeast));
    borrowed += std::ssize(inputs.rows) - own;
    for (size_t i = 0; i < inputs.rows.size(); ++i) {
      seats[inputs.origins[i].position] += inputs.origins[i].borrowed ? 0 : 1;
      const double gate = productOf(walker, {gateUp, expert}, 3, inputs.rows[i]);
      const double up = productOf(walker, {gateUp, expert}, 16 + 3, inputs.rows[i]);
      EXPECT_NEAR(neurons.rows.at(i)[3], gate / (1 + std::exp(-gate)) * up, 1e-4);
    }
  }
  EXPECT_GT(borrowed, 0);
  EXPECT_EQ(seats, std::vector<int>(kTokens, 2));
}

double meanDivergence(const Values &expected, const Values &actual, int64_t vocabSize) {
  double total = 0;
  for (size_t first = 0; first < expected.size(); first += vocabSize) {
    const auto logSum = [&](const Values &logits) {
      return std::log(std::transform_reduce(&logits[first], &logits[first] + vocabSize, 0.0,
                                            std::plus(), [](double x) { return std::exp(x); }));
    };
    const double p = logSum(expected);
    const double q = logSum(actual);
    for (size_t i = first; i < first + vocabSize; ++i)
      total += std::exp(expected[i] - p) * (expected[i] - p - actual[i] + q);
  }
  return total * static_cast<double>(vocabSize) / static_cast<double>(expected.size());
}

TEST(ProbesTest, MeasureWhatOneRoundedMatrixCosts) {
  const Walker walker(compiled("models/llama-odd", kExact));
  const auto rounded = take(openPlan(compiled("models/llama-odd", "--weight-type q6")));
  const std::vector<std::vector<size_t>> weights = measurableWeights(*walker.walk);
  const auto substituteFor = [&](size_t weight) {
    const attnrt::PlanWeight &other = rounded->info().weights[weight];
    return Substitute{weight, other.type, other.data.data()};
  };
  const std::array passages = {passageOf(kTokens, 4)};
  Probes probes(*walker.walk, walker.cores, passages);
  for (size_t stage = 0; stage < weights.size(); ++stage) {
    std::vector<Substitute> substitutes;
    std::ranges::transform(weights[stage], std::back_inserter(substitutes), substituteFor);
    ASSERT_TRUE(succeeded(probes.advance(stage, substitutes, ignore)));
  }

  // The same, one matrix at a time and at its true size.
  const auto logitsWith = [&](std::optional<Substitute> substitute) {
    Stream stream = {passages[0]};
    for (size_t stage = 0; stage < weights.size(); ++stage)
      EXPECT_TRUE(walker.walk->advance(stream, stage, {.substitute = substitute}));
    const attnrt::Tensor &logits = walker.walk->output();
    return Values(logits.data, logits.data + kTokens * logits.shape[1]);
  };
  const Values exact = logitsWith(std::nullopt);
  for (const std::vector<size_t> &stage : weights)
    for (const size_t weight : stage) {
      const double expected =
          meanDivergence(exact, logitsWith(substituteFor(weight)), walker.plan->info().vocabSize);
      EXPECT_NEAR(probes.divergences().at(weight) / expected, 1, 0.3) << weight;
    }
}

TEST(PassagesTest, ComeFromAllOverALongText) {
  const attnrt::Model model = open(compiled("models/llama3.1"));
  std::string text;
  for (const char *word : {"één ", "twö ", "三 ", "four "})
    for (const size_t end = text.size() + 50000; text.size() < end;)
      text += word;
  const std::vector<Passage> passages = take(cutPassages(model, text, 4 * kPassageTokens));
  ASSERT_EQ(passages.size(), 4);
  for (auto passage = passages.begin();
       const char *word : {"één één", "twö twö", "三 三", "four four"}) {
    EXPECT_EQ(passage->size(), kPassageTokens);
    EXPECT_EQ(passage->front(), take(model.encode("")).at(0));
    EXPECT_NE(take(model.decode(*passage++)).find(word), std::string::npos) << word;
  }
}

} // namespace
} // namespace attnc
