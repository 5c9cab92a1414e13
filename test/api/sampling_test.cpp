#include "runtime/request/option_table.h"
#include "runtime/sampling/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>

namespace attnrt {
namespace {

using Ids = std::vector<int32_t>;

std::vector<float> randomLogits(size_t count, uint32_t seed, float spread = 2) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> logits(count);
  std::generate(logits.begin(), logits.end(), [&] { return normal(random); });
  return logits;
}

int32_t draw(const std::vector<float> &logits, const Sampling &settings, const Ids &seen = {},
             const Ids &banned = {}) {
  static Sampler sampler; // shared, as in an engine, so that stale scratch space would show
  return sampler.draw(logits, SamplingState(settings, seen, banned)).token;
}

int32_t drawNext(const std::vector<float> &logits, SamplingState &state) {
  const int32_t token = Sampler().draw(logits, state).token;
  state.append(token);
  return token;
}

/// The logits processors of transformers, one after another, in float64 and with a full sort.
std::vector<double> probabilities(const std::vector<float> &logits, const Sampling &settings,
                                  const Ids &seen, const Ids &banned) {
  constexpr double kRemoved = -std::numeric_limits<double>::infinity();
  std::vector<double> scores(logits.begin(), logits.end());
  for (const int32_t id : std::set(seen.begin(), seen.end()))
    scores[id] *= scores[id] < 0 ? settings.repetitionPenalty : 1.0 / settings.repetitionPenalty;
  for (const int32_t id : banned)
    scores[id] = kRemoved;
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  const auto softmax = [&] {
    std::vector<double> p(scores.size());
    for (size_t id = 0; id < p.size(); ++id)
      p[id] = std::exp((scores[id] - scores[order[0]]) / settings.temperature);
    const double sum = std::accumulate(p.begin(), p.end(), 0.0);
    for (double &value : p)
      value /= sum;
    return p;
  };

  for (size_t rank = settings.topK; settings.topK > 0 && rank < order.size(); ++rank)
    scores[order[rank]] = kRemoved;
  std::vector<double> p = softmax();
  double tail = 0;
  for (size_t rank = order.size() - 1; rank > 0; --rank) {
    tail += p[order[rank]];
    if (tail <= 1.0 - settings.topP)
      scores[order[rank]] = kRemoved;
  }
  p = softmax();
  for (size_t id = 0; id < p.size(); ++id)
    if (p[id] < settings.minP * p[order[0]])
      scores[id] = kRemoved;
  return softmax();
}

const std::vector<Sampling> kSettings = {
    {.temperature = 1},
    {.temperature = 0.5f, .repetitionPenalty = 1.5f},
    {.temperature = 2, .topK = 7},
    {.temperature = 3, .topK = 100},
    {.temperature = 1.5f, .topP = 0.6f},
    {.temperature = 1, .topP = 0},
    {.temperature = 1.5f, .minP = 0.2f},
    {.temperature = 2, .topP = 0.5f, .minP = 0.15f},
    {.temperature = 3, .topK = 20, .topP = 0.7f},
    {.temperature = 2, .topK = 40, .topP = 0.9f, .minP = 0.3f, .repetitionPenalty = 0.7f},
    {.temperature = 1, .topK = 1'000'000, .topP = 0.95f}};

TEST(Sampler, BiasesAndPenaltiesFollowOpenAisFormula) {
  const std::vector<float> logits = randomLogits(70, 3);
  const Sampling settings = {.presencePenalty = 0.75f,
                             .frequencyPenalty = 0.375f,
                             .logitBiases = {{5, 9}, {69, 7.5f}, {0, -100}}};
  SamplingState state(settings, Ids{5, 5, 69}, {}); // the prompt does not count
  std::vector<double> scores(logits.begin(), logits.end());
  for (const LogitBias &entry : settings.logitBiases)
    scores[entry.token] += entry.bias;
  std::set<int32_t> drawn;
  for (int i = 0; i < 100; ++i) {
    const auto best = static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
    ASSERT_EQ(drawNext(logits, state), best) << i;
    scores[best] -= 0.375 + (drawn.insert(best).second ? 0.75 : 0);
  }
  EXPECT_GT(drawn.size(), 5u);
}

TEST(Logprobs, AreTheLogarithmsOfSoftmaxWithTiesToTheLowerId) {
  for (const size_t count : {1, 3, 64, 1000}) {
    std::vector<float> logits = randomLogits(count, 5, 20);
    logits.back() = std::ranges::max(logits);
    double total = 0;
    for (const double logit : logits)
      total += std::exp(logit);
    Ids order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int32_t id) { return std::pair(-logits[id], id); });
    for (const size_t top : {0, 1, 20}) {
      const Logprobs found = logprobsOf(logits, order.back(), top);
      EXPECT_NEAR(found.chosen.logprob, logits[order.back()] - std::log(total), 1e-5);
      ASSERT_EQ(found.top.size(), std::min(top, count));
      for (size_t rank = 0; rank < found.top.size(); ++rank) {
        EXPECT_EQ(found.top[rank].token, order[rank]);
        EXPECT_NEAR(found.top[rank].logprob, logits[order[rank]] - std::log(total), 1e-5);
      }
    }
  }
}

TEST(Sampler, FrequenciesMatchTheFormulas) {
  constexpr int kDraws = 4000;
  const std::vector<float> logits = randomLogits(150, 1);
  const Ids seen = {3, 17, 17, 40, 41, 90, 149, draw(logits, {})};
  const Ids banned = {0, 64};
  for (size_t index = 0; index < kSettings.size(); ++index) {
    Sampling settings = kSettings[index];
    std::vector<int> counts(logits.size());
    for (int seed = 0; seed < kDraws; ++seed) {
      settings.seed = seed;
      ++counts.at(draw(logits, settings, seen, banned));
    }
    const std::vector<double> p = probabilities(logits, settings, seen, banned);
    for (size_t id = 0; id < p.size(); ++id) {
      const double deviation = std::sqrt(kDraws * p[id] * (1 - p[id]));
      EXPECT_NEAR(counts[id], kDraws * p[id], p[id] > 0 ? 4.5 * deviation + 2 : 0)
          << "settings " << index << ", id " << id;
    }
  }
}

/// The draws' quantiles in the order of rank are uniform, by Kolmogorov and Smirnov's test.
TEST(Sampler, SuccessiveDrawsFromALargeVocabularyFollowTheFormulas) {
  constexpr int kDraws = 1500;
  std::vector<float> logits = randomLogits(20'011, 2, 3);
  std::mt19937 random(1);
  for (const bool ascending : {false, true}) {
    if (ascending) // the worst order for a running threshold
      std::ranges::sort(logits);
    Ids order(logits.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int32_t id) { return -logits[id]; });
    for (Sampling settings : kSettings) {
      settings.repetitionPenalty = 1;
      settings.seed = random();
      const Ids banned = {order[0]};
      const std::vector<double> p = probabilities(logits, settings, {}, banned);
      std::vector<int> counts(logits.size());
      SamplingState state(settings, {}, banned);
      for (int i = 0; i < kDraws; ++i)
        ++counts[drawNext(logits, state)];
      double gap = 0;
      for (const int32_t id : order) {
        ASSERT_TRUE(p[id] > 0 || counts[id] == 0);
        gap += counts[id] - kDraws * p[id];
        ASSERT_LT(std::abs(gap), 2 * std::sqrt(kDraws));
      }
    }
  }
}

TEST(Sampler, ADrawDependsOnThePositionButNotOnEarlierDraws) {
  const std::vector<float> flat(1000);
  const Sampling settings = {.temperature = 1, .seed = 9};
  SamplingState state(settings, Ids{1}, {});
  std::set<int32_t> drawn;
  for (size_t position = 1; position < 20; ++position) {
    const int32_t token = drawNext(flat, state);
    EXPECT_EQ(token, draw(flat, settings, Ids(position)));
    drawn.insert(token);
  }
  EXPECT_GT(drawn.size(), 15u);
}

TEST(Sampler, ADrawStandsUntilItsLogitFallsByItsLead) {
  Sampler sampler;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::vector<float> logits = randomLogits(3000, seed);
    const SamplingState state({.temperature = 0.7f * static_cast<float>(seed % 3), .seed = seed},
                              {}, {});
    const Draw first = sampler.draw(logits, state);
    logits[first.token] -= first.lead - 1e-3f;
    EXPECT_EQ(sampler.draw(logits, state).token, first.token);
    logits[first.token] -= 2e-3f;
    EXPECT_NE(sampler.draw(logits, state).token, first.token);
  }
}

TEST(Sampler, TiesGoToTheLowestIdWhereverTheyAre) {
  for (const int size : {1, 2, 63, 64, 65, 200}) {
    for (int first = 0; first < size; ++first) {
      std::vector<float> logits(size, -7);
      logits[first] = logits[(first + size) / 2] = logits.back() = -3;
      EXPECT_EQ(draw(logits, {}), first);
      EXPECT_EQ(draw(logits, {.temperature = 1, .topK = 1, .seed = 1}), first);
      EXPECT_EQ(draw(logits, {.temperature = 1, .topP = 0, .seed = 1}), first);
    }
  }
}

TEST(Sampler, ThePenaltyCountsATokenOnceAndCoversThoseDrawn) {
  const std::vector<float> logits = {4, 3, 1.9f, -1};
  const Ids prompt = {0, 0, 0, 99}; // 99 is a padding id, beyond the logits that may be drawn
  SamplingState state({.repetitionPenalty = 2}, prompt, {});
  EXPECT_EQ(drawNext(logits, state), 1); // 2, 3, 1.9
  EXPECT_EQ(drawNext(logits, state), 0); // 2, 1.5, 1.9
  EXPECT_EQ(drawNext(logits, state), 0);
  EXPECT_EQ(draw({-1, -1.5f}, {.repetitionPenalty = 2}, {0}), 1);
}

TEST(Sampler, ExtremeValuesStillGiveAnAllowedToken) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  constexpr float kSmallest = std::numeric_limits<float>::denorm_min();
  const std::vector<float> logits = {kLargest, -kLargest, kLargest / 2, 0, -kLargest};
  for (Sampling settings : kSettings) {
    settings.seed = 3;
    settings.temperature = kSmallest;
    EXPECT_EQ(draw(logits, settings, {}, {0}), 2);
    settings.temperature = kLargest;
    for (const float penalty : {kSmallest, kLargest}) {
      settings.repetitionPenalty = penalty;
      EXPECT_EQ(draw(logits, settings, {1, 2}, {0, 2, 3, 4}), 1);
      EXPECT_EQ(draw(logits, settings, {1, 2}, {0, 1, 3, 4}), 2);
    }
  }
}

TEST(Sampler, WithoutASeedRequestsDiffer) {
  const std::vector<float> flat(10'000);
  std::set<int32_t> drawn;
  for (int i = 0; i < 8; ++i)
    drawn.insert(draw(flat, {.temperature = 1}));
  EXPECT_GT(drawn.size(), 1u);
}

TEST(Sampling, SettingsOutOfRangeAreNamed) {
  const std::pair<Sampling, const char *> cases[] = {{{.temperature = -1}, "temperature"},
                                                     {{.temperature = NAN}, "temperature"},
                                                     {{.topK = -2}, "top_k"},
                                                     {{.topP = 1.5f}, "top_p"},
                                                     {{.minP = NAN}, "min_p"},
                                                     {{.repetitionPenalty = 0}, "penalty"}};
  for (const auto &[settings, name] : cases) {
    const Status status = checkRanges(settings);
    ASSERT_FALSE(status) << name;
    EXPECT_NE(status.error().message.find(name), std::string::npos);
  }
}

} // namespace
} // namespace attnrt
