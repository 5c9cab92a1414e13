// What is guessed and how much of it is run. The times are made up.

#include "runtime/speculation/lookup.h"
#include "runtime/speculation/speculator.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <random>

namespace attnrt {
namespace {

using Ids = std::vector<int32_t>;

Ids lookUp(const Ids &text, int64_t most) {
  const SamplingState sampling({}, text, {});
  Proposal proposal = {.text = {text}, .sampling = &sampling, .most = most};
  const PassCost passes(1);
  Lookup lookup;
  lookup.propose({&proposal, 1}, {passes});
  Ids tokens;
  for (const Guess &guess : proposal.guesses)
    tokens.push_back(guess.token);
  return tokens;
}

TEST(Lookup, ContinuesTheLongestMatchAndRepeatsAPeriod) {
  EXPECT_EQ(lookUp({1, 2, 3, 4, 5, 6, 9, 4, 8, 1, 2, 3, 4}, 2), (Ids{5, 6}));
  EXPECT_EQ(lookUp({9, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1}, 5), (Ids{2, 1, 2, 1, 2}));
  EXPECT_EQ(lookUp({1, 2, 3}, 5), Ids());
  EXPECT_EQ(lookUp({1}, 5), Ids());
}

TEST(Lookup, FollowsACopyThroughAGrowingTextAndFindsItAgainAfterAnEdit) {
  std::mt19937 random(1);
  Ids text(3000);
  std::ranges::generate(text, [&] { return random() % 20; });
  RepeatFinder finder;
  int missed = 0;
  for (int source = 0; source < 3000; ++source) {
    const RepeatFinder::Repeat repeat = finder.find(text);
    ASSERT_TRUE(std::equal(text.end() - repeat.length, text.end(),
                           text.begin() + repeat.next - repeat.length));
    missed += repeat.length == 0 || text[repeat.next] != text[source] ? 1 : 0;
    text.push_back(text[source]);
    source += source % 300 == 299 ? 7 : 0;
  }
  EXPECT_LT(missed, 10 * 8); // for each edit, at most the longest run that is indexed
}

/// Guesses 1 for ever, and claims even odds at first.
struct Ones final : Proposer {
  void propose(std::span<Proposal> proposals, const Prices &) override {
    for (Proposal &proposal : proposals)
      proposal.guesses.assign(proposal.most, {1, &odds});
  }
  void forget(RequestId, const PrefixCache::Text &) override {}

  Odds odds{0.5};
};

using Machine = std::function<double(double rows)>;

/// How many times faster than without guesses, on a machine whose speed drifts and stutters.
double speedup(const Machine &machine, int64_t sequences, double accuracy) {
  std::vector<std::unique_ptr<Proposer>> proposers;
  proposers.push_back(std::make_unique<Ones>());
  Speculator speculator(std::move(proposers), PassCost(12));
  std::mt19937 random(1);
  std::bernoulli_distribution isRight(accuracy);
  std::lognormal_distribution<double> noise(0, 0.05);
  double tokens = 0, seconds = 0;
  for (int step = 0; step < 1500; ++step) {
    std::vector<Proposal> proposals(sequences, {.most = kMostGuesses});
    speculator.propose(proposals, 256 - sequences);
    Speculator::Outcome outcome = {.sequences = sequences};
    for (const Proposal &proposal : proposals) {
      Ids drawn;
      do
        drawn.push_back(isRight(random) ? 1 : 0);
      while (drawn.back() == 1 && std::ssize(drawn) <= proposal.chosen);
      Speculator::judge(proposal, drawn);
      outcome.guesses += proposal.chosen;
      outcome.drawn += std::ssize(drawn);
    }
    const double pass = machine(static_cast<double>(sequences + outcome.guesses));
    outcome.passSeconds =
        pass * noise(random) * (step % 37 == 0 ? 3 : 1) * (1 + 0.3 * std::sin(step / 100.0));
    speculator.record(outcome);
    tokens += static_cast<double>(outcome.drawn);
    seconds += pass;
  }
  return tokens / seconds * machine(static_cast<double>(sequences)) /
         static_cast<double>(sequences);
}

/// With the best fixed number of guesses for each sequence.
double bestSpeedup(const Machine &machine, int64_t sequences, double accuracy) {
  double best = 0, tokens = 0;
  const auto rows = static_cast<double>(sequences);
  for (int guesses = 0; guesses <= kMostGuesses && sequences * (guesses + 1) <= 256; ++guesses) {
    tokens += std::pow(accuracy, guesses);
    best = std::max(best, tokens * machine(rows) / machine(rows * (guesses + 1)));
  }
  return best;
}

TEST(Speculator, NearsTheBestLengthOnAnyMachineAndStopsWhereNoneHelps) {
  const Machine machines[] = {
      [](double rows) { return rows; }, [](double rows) { return std::max(rows, 6.0); },
      [](double rows) { return std::ceil(rows / 12); }, [](double rows) { return 100 + rows; }};
  for (size_t machine = 0; machine < std::size(machines); ++machine)
    for (const int64_t sequences : {1, 4, 36})
      for (const double accuracy : {0.0, 0.4, 0.7, 0.95}) {
        const double best = bestSpeedup(machines[machine], sequences, accuracy);
        EXPECT_GT(speedup(machines[machine], sequences, accuracy), best > 1 ? 0.88 * best : 0.97)
            << "machine " << machine << ", " << sequences << " sequences, accuracy " << accuracy
            << ", best " << best;
      }
}

} // namespace
} // namespace attnrt
