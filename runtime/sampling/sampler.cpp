#include "runtime/sampling/sampler.h"

#include "runtime/sampling/noise.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

namespace attnrt {
namespace {

// Every supported processor has 128-bit vectors, and they are enough to make the passes over the
// vocabulary a fraction of a percent of a step.
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
constexpr size_t kLanes = 4;

/// Scores are scanned in blocks, most of which one comparison rules out.
constexpr size_t kBlock = kNoiseBlock;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();

Floats splat(float value) { return Floats{value, value, value, value}; }
Floats larger(Floats a, Floats b) { return a > b ? a : b; }

Floats load(const float *source) {
  Floats lanes;
  std::memcpy(&lanes, source, sizeof lanes);
  return lanes;
}

/// Calls visit(first id, scores of the block), with -infinity after the last score.
template <class Visitor>
void forEachBlock(std::span<const float> scores, Visitor visit) {
  size_t first = 0;
  for (; first + kBlock <= scores.size(); first += kBlock)
    visit(first, scores.data() + first);
  if (first < scores.size()) {
    std::array<float, kBlock> padded;
    padded.fill(-kInfinity);
    std::copy(scores.data() + first, scores.data() + scores.size(), padded.begin());
    visit(first, padded.data());
  }
}

float blockMaximum(const float *block) {
  Floats even = load(block);
  Floats odd = load(block + kLanes);
  for (size_t i = 2 * kLanes; i < kBlock; i += 2 * kLanes) {
    even = larger(even, load(block + i));
    odd = larger(odd, load(block + i + kLanes));
  }
  const Floats lanes = larger(even, odd);
  return std::max({lanes[0], lanes[1], lanes[2], lanes[3]});
}

/// e^x for x <= 0, to two units in the last place; 0 where that would be subnormal.
Floats exponential(Floats x) {
  const Floats lowest = splat(-87.0f);
  const Floats clamped = larger(x, lowest);
  // Adding 1.5 * 2^23 rounds x / ln 2 to an integer n, and leaves n in the low bits.
  constexpr float kRounder = 12582912.0f;
  const Floats shifted = clamped * 1.44269504f + kRounder;
  const Floats n = shifted - kRounder;
  const Floats r = clamped - n * 0.693359375f + n * 2.12194440e-4f; // ln 2 in two parts
  Floats series = splat(1.0f / 5040);
  for (const float term : {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f})
    series = series * r + term;
  const Ints exponent = std::bit_cast<Ints>(shifted) - std::bit_cast<int32_t>(kRounder) + 127;
  return x < lowest ? splat(0) : series * std::bit_cast<Floats>(exponent << 23);
}

/// The two largest of some values, and the first id that has the largest.
struct Leaders {
  double first = -kInfinity;
  double second = -kInfinity;
  size_t id = 0;

  void add(double value, size_t valueId) {
    second = std::max(second, std::min(first, value));
    if (value > first) {
      first = value;
      id = valueId;
    }
  }

  Draw draw(double unit) const {
    return {static_cast<int32_t>(id),
            static_cast<float>(std::min<double>((first - second) * unit, kLargest))};
  }
};

uint64_t seedFor(const Sampling &settings) {
  if (settings.seed || settings.temperature == 0)
    return settings.seed.value_or(0);
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

} // namespace

Logprobs logprobsOf(std::span<const float> logits, int32_t chosen, size_t top) {
  float best = -kInfinity;
  forEachBlock(logits,
               [&](size_t, const float *block) { best = std::max(best, blockMaximum(block)); });
  double total = 0;
  Logprobs result;
  std::vector<TokenLogprob> &ranked = result.top; // with their logits, at first
  const auto isAbove = [](float logit, const TokenLogprob &entry) { return logit > entry.logprob; };
  float threshold = top > 0 ? -kInfinity : kInfinity;
  forEachBlock(logits, [&](size_t first, const float *block) {
    Floats sum = splat(0);
    for (size_t i = 0; i < kBlock; i += kLanes)
      sum += exponential(load(block + i) - best);
    total += double{sum[0]} + sum[1] + sum[2] + sum[3];
    if (blockMaximum(block) <= threshold)
      return;
    for (size_t i = 0; i < kBlock; ++i) {
      if (block[i] <= threshold)
        continue;
      ranked.insert(std::upper_bound(ranked.begin(), ranked.end(), block[i], isAbove),
                    {static_cast<int32_t>(first + i), block[i]});
      if (ranked.size() >= top) {
        ranked.resize(top);
        threshold = ranked.back().logprob;
      }
    }
  });
  const double logTotal = std::log(total);
  const auto logprobOf = [&](float logit) {
    return static_cast<float>(std::max<double>(double{logit} - best - logTotal, -kLargest));
  };
  result.chosen = {chosen, logprobOf(logits[chosen])};
  for (TokenLogprob &entry : ranked)
    entry.logprob = logprobOf(entry.logprob);
  return result;
}

SamplingState::SamplingState(const Sampling &settings, std::span<const int32_t> prompt,
                             std::span<const int32_t> banned)
    : settings_(settings), banned_(banned), seed_(seedFor(settings)),
      position_(std::ssize(prompt)) {
  if (settings_.repetitionPenalty == 1)
    return;
  penalised_.assign(prompt.begin(), prompt.end());
  std::sort(penalised_.begin(), penalised_.end());
  penalised_.erase(std::unique(penalised_.begin(), penalised_.end()), penalised_.end());
}

bool SamplingState::shiftsLogits() const {
  return settings_.repetitionPenalty != 1 || settings_.presencePenalty != 0 ||
         settings_.frequencyPenalty != 0 || !settings_.logitBiases.empty();
}

std::optional<RandomDraw> SamplingState::plainDraw() const {
  if (shiftsLogits())
    return std::nullopt;
  return RandomDraw{settings_.temperature, settings_.topK, settings_.topP,
                    settings_.minP,        seed_,          position_};
}

void SamplingState::append(int32_t token) {
  ++position_;
  if (settings_.presencePenalty != 0 || settings_.frequencyPenalty != 0)
    ++timesDrawn_[token];
  if (settings_.repetitionPenalty == 1)
    return;
  const auto place = std::lower_bound(penalised_.begin(), penalised_.end(), token);
  if (place == penalised_.end() || *place != token)
    penalised_.insert(place, token);
}

Draw Sampler::draw(std::span<const float> logits, const SamplingState &state) {
  scan(adjust(logits, state));
  return pick(state);
}

Draw Sampler::pick(const SamplingState &state) {
  return state.isGreedy() ? largest() : drawAtRandom(state);
}

std::optional<int32_t> Sampler::drawAdmitted(std::span<const float> logits,
                                             const SamplingState &state, TokenFilter &filter) {
  constexpr int kMostTries = 8;
  const Sampling &settings = state.settings_;
  scan(adjust(logits, state));
  // Without a filter by rank, a race's winner is the same whichever of the losers are left out.
  if (state.isGreedy() || (settings.topK == 0 && settings.topP == 1 && settings.minP == 0))
    if (const int32_t token = pick(state).token; filter.admits(token))
      return token;

  for (int tries = siftLeaders(state, filter) ? kMostTries : 0; tries > 0; --tries) {
    const int32_t token = pick(state).token;
    if (filter.admits(token))
      return token;
    ban(token);
  }

  ownScores();
  const std::span<const uint32_t> mask = filter.mask();
  for (size_t first = 0; first < adjusted_.size(); first += 32) {
    const std::span<float> scores =
        std::span(adjusted_).subspan(first, std::min<size_t>(32, adjusted_.size() - first));
    if (const uint32_t bits = mask[first / 32]; bits == 0)
      std::ranges::fill(scores, -kInfinity);
    else
      for (uint32_t refused = ~bits; refused != 0; refused &= refused - 1)
        if (const size_t lane = std::countr_zero(refused); lane < scores.size())
          scores[lane] = -kInfinity;
  }
  scan(adjusted_);
  return maxima_[bestBlock_] == -kInfinity ? std::nullopt : std::optional(pick(state).token);
}

void Sampler::ownScores() {
  if (scores_.data() != adjusted_.data())
    adjusted_.assign(scores_.begin(), scores_.end());
  scores_ = adjusted_;
}

void Sampler::ban(int32_t token) {
  ownScores();
  adjusted_[token] = -kInfinity;
  const size_t index = token / kBlock;
  maxima_[index] = std::ranges::max(block(index));
  if (index == bestBlock_)
    bestBlock_ = std::ranges::max_element(maxima_) - maxima_.begin();
}

bool Sampler::siftLeaders(const SamplingState &state, TokenFilter &filter) {
  constexpr size_t kLeaders = 128;
  constexpr int32_t kEnough = 32;
  /// A token this far below an admitted one is less than a 100,000th as likely.
  constexpr float kFarBelow = 12;
  const Sampling &settings = state.settings_;
  lastOfBest(kLeaders);
  std::ranges::sort(ranked_, [](const Rank &a, const Rank &b) { return !a.admits(b); });
  int32_t wanted = state.isGreedy()    ? 1
                   : settings.topK > 0 ? std::min(settings.topK, kEnough)
                                       : kEnough;
  float enough = -kInfinity;
  for (const Rank &leader : ranked_) {
    if (leader.score < enough)
      return true;
    if (!filter.admits(leader.id))
      ban(leader.id);
    else if (--wanted == 0)
      return true;
    else
      enough = std::max(enough, leader.score - kFarBelow * settings.temperature);
  }
  return false;
}

std::span<const float> Sampler::adjust(std::span<const float> logits, const SamplingState &state) {
  if (!state.changesLogits())
    return logits;
  adjusted_.assign(logits.begin(), logits.end());
  const auto change = [&](size_t id, auto newScore) {
    if (id < adjusted_.size())
      adjusted_[id] = std::clamp(newScore(adjusted_[id]), -kLargest, kLargest);
  };
  const Sampling &settings = state.settings_;
  for (const LogitBias &entry : settings.logitBiases)
    change(entry.token, [&](float score) { return score + entry.bias; });
  const float penalty = settings.repetitionPenalty;
  for (const int32_t id : state.penalised_)
    change(id, [&](float score) { return score < 0 ? score * penalty : score / penalty; });
  for (const auto &[id, times] : state.timesDrawn_) {
    const float cost =
        settings.presencePenalty + settings.frequencyPenalty * static_cast<float>(times);
    change(id, [&](float score) { return score - cost; });
  }
  for (const size_t id : state.banned_)
    if (id < adjusted_.size())
      adjusted_[id] = -kInfinity;
  return adjusted_;
}

void Sampler::scan(std::span<const float> scores) {
  scores_ = scores;
  maxima_.clear();
  forEachBlock(scores, [&](size_t, const float *block) { maxima_.push_back(blockMaximum(block)); });
  bestBlock_ = std::ranges::max_element(maxima_) - maxima_.begin();
}

std::span<const float> Sampler::block(size_t index) const {
  const std::span<const float> rest = scores_.subspan(index * kBlock);
  return rest.first(std::min(rest.size(), kBlock));
}

Draw Sampler::largest() const {
  Leaders leaders;
  for (size_t id = bestBlock_ * kBlock; const float score : block(bestBlock_))
    leaders.add(score, id++);
  for (size_t index = 0; index < maxima_.size(); ++index)
    if (index != bestBlock_ && maxima_[index] > leaders.second)
      leaders.second = maxima_[index];
  return leaders.draw(1);
}

Draw Sampler::drawAtRandom(const SamplingState &state) {
  const Sampling &settings = state.settings_;
  const bool hasTopK = settings.topK > 0 && static_cast<size_t>(settings.topK) < scores_.size();
  const Rank last = hasTopK ? lastOfBest(settings.topK) : Rank{-kLargest, INT32_MAX};
  // Top-p needs no sorting: if it drops the winner, it drops all below, and the rest race again.
  std::optional<double> kept;
  for (Draw winner = race(last, state);;) {
    const Rank above = {scores_[winner.token], winner.token - 1};
    const double better = settings.topP == 1 ? 0 : weightOf(above, settings.temperature);
    if (better > 0 && !kept)
      kept = settings.topP * weightOf(last, settings.temperature);
    if (better == 0 || better < *kept)
      return winner;
    winner = race(above, state);
  }
}

Draw Sampler::race(const Rank &last, const SamplingState &state) const {
  const double temperature = state.settings_.temperature;
  const double lightest = std::log(double{state.settings_.minP});
  const auto logWeight = [&](double score) { return (score - maxima_[bestBlock_]) / temperature; };
  const uint64_t key = noiseKey(state.seed_, state.position_);
  Leaders leaders;
  const auto enter = [&](size_t index) {
    const BlockNoise noise(key, index);
    const auto mayLead = [&](float score) {
      return score >= last.score && logWeight(score) >= lightest &&
             logWeight(score) + noise.bound() > leaders.second;
    };
    if (!mayLead(maxima_[index]))
      return;
    for (size_t id = index * kBlock; const float score : block(index)) {
      if (mayLead(score) && last.admits({score, static_cast<int32_t>(id)}))
        leaders.add(logWeight(score) + noise.at(id % kBlock), id);
      ++id;
    }
  };
  enter(bestBlock_); // first, since it rules out the most
  for (size_t index = 0; index < maxima_.size(); ++index)
    if (index != bestBlock_)
      enter(index);
  return leaders.draw(temperature);
}

Sampler::Rank Sampler::lastOfBest(size_t count) {
  float threshold = -kInfinity;
  // At least `count` scores reach the count-th best of the blocks' maxima.
  if (count < maxima_.size()) {
    rankedMaxima_ = maxima_;
    const auto last = rankedMaxima_.begin() + static_cast<ptrdiff_t>(count - 1);
    std::ranges::nth_element(rankedMaxima_, last, std::greater());
    threshold = std::nextafter(*last, -kInfinity);
  }
  const auto prune = [&] {
    const auto last = ranked_.begin() + static_cast<ptrdiff_t>(count - 1);
    std::nth_element(ranked_.begin(), last, ranked_.end(),
                     [](const Rank &a, const Rank &b) { return !a.admits(b); });
    threshold = last->score;
    ranked_.resize(count);
  };
  // Pruning only at twice the count keeps the work linear, even when the scores ascend.
  ranked_.clear();
  for (size_t index = 0; index < maxima_.size(); ++index) {
    if (maxima_[index] <= threshold)
      continue;
    for (auto id = static_cast<int32_t>(index * kBlock); const float score : block(index)) {
      if (score > threshold)
        ranked_.push_back({score, id});
      ++id;
    }
    if (ranked_.size() >= 2 * count)
      prune();
  }
  if (ranked_.size() < count)
    return {-kLargest, INT32_MAX};
  prune();
  return ranked_.back();
}

double Sampler::weightOf(const Rank &last, float temperature) const {
  // A million tokens this far below the best weigh less than one rounding of its weight.
  constexpr float kNegligible = -31;
  const float best = maxima_[bestBlock_];
  double total = 0;
  forEachBlock(scores_, [&](size_t first, const float *block) {
    const float maximum = maxima_[first / kBlock];
    if (maximum < last.score || (maximum - best) / temperature < kNegligible)
      return;
    Floats sum = splat(0);
    Ints ids = Ints{0, 1, 2, 3} + static_cast<int32_t>(first);
    for (size_t i = 0; i < kBlock; i += kLanes, ids += int32_t{kLanes}) {
      const Floats scores = load(block + i);
      const Ints admitted = (scores > last.score) | ((scores == last.score) & (ids <= last.id));
      sum += admitted != 0 ? exponential((scores - best) / temperature) : splat(0);
    }
    total += double{sum[0]} + sum[1] + sum[2] + sum[3];
  });
  return total;
}

} // namespace attnrt
