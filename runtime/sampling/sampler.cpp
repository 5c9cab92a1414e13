#include "runtime/sampling/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace attnrt {
namespace {

// Every supported processor has 128-bit vectors, and they are enough to make the passes over the
// vocabulary a fraction of a percent of a step.
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
constexpr size_t kLanes = 4;

/// Scores are scanned in blocks, most of which one comparison rules out.
constexpr size_t kBlock = 64;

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

int32_t argmax(std::span<const float> scores) {
  float best = -kInfinity;
  size_t id = 0;
  forEachBlock(scores, [&](size_t first, const float *block) {
    if (const float maximum = blockMaximum(block); maximum > best) {
      best = maximum;
      id = first;
    }
  });
  while (scores[id] < best)
    ++id;
  return static_cast<int32_t>(id);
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

/// Finds the item on which `target` falls when the weights are laid end to end, and reduces it to
/// an offset into that item. If rounding carries it past the end, the last item with weight wins.
template <class Weight>
size_t locate(double &target, size_t count, Weight weight) {
  size_t last = 0;
  for (size_t i = 0; i < count; ++i) {
    if (target < weight(i))
      return i;
    target -= weight(i);
    last = weight(i) > 0 ? i : last;
  }
  target = kInfinity;
  return last;
}

uint64_t seedFor(const Sampling &settings) {
  if (settings.seed || settings.temperature == 0)
    return settings.seed.value_or(0);
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

} // namespace

Logprobs logprobsOf(std::span<const float> logits, int32_t chosen, size_t top) {
  const float best = logits[argmax(logits)];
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
    : settings_(settings), banned_(banned), generator_(seedFor(settings)) {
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

void SamplingState::remember(int32_t token) {
  if (settings_.presencePenalty != 0 || settings_.frequencyPenalty != 0)
    ++timesDrawn_[token];
  if (settings_.repetitionPenalty == 1)
    return;
  const auto place = std::lower_bound(penalised_.begin(), penalised_.end(), token);
  if (place == penalised_.end() || *place != token)
    penalised_.insert(place, token);
}

double SamplingState::uniform() { return static_cast<double>(generator_() >> 11) * 0x1p-53; }

bool Sampler::outranks(const Candidate &a, const Candidate &b) {
  return a.score > b.score || (a.score == b.score && a.id < b.id);
}

int32_t Sampler::sample(std::span<const float> logits, SamplingState &state) {
  if (state.takesLargestLogit() && state.banned_.empty())
    return argmax(logits);
  const std::span<const float> scores = adjust(logits, state);
  const int32_t token =
      state.settings_.temperature == 0 ? argmax(scores) : drawAtRandom(scores, state);
  state.remember(token);
  return token;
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

int32_t Sampler::drawAtRandom(std::span<const float> scores, SamplingState &state) {
  const Sampling &settings = state.settings_;
  const float best = scores[argmax(scores)];
  double total = 0;
  if (settings.topK > 0 && static_cast<size_t>(settings.topK) < scores.size()) {
    total = weighTopK(scores, best, settings);
  } else {
    total = weighAll(scores, best, settings.temperature);
    if (settings.topP == 1 && settings.minP == 0)
      return drawFromAll(state.uniform() * total);
    // Tokens this light cannot make up the share that top-p drops, even if all of them are.
    const auto negligible = static_cast<float>((1.0 - settings.topP) * total / scores.size());
    collectHeavy(scores, std::max(settings.minP, std::min(negligible, 1.0f)));
  }
  // Top-p and min-p each keep a prefix of the ranking, so they commute once `total` is known.
  if (settings.topP < 1)
    keepMass(settings.topP * total);
  return drawFromCandidates(state.uniform());
}

double Sampler::weighTopK(std::span<const float> scores, float best, const Sampling &settings) {
  // Pruning only at twice the count keeps the work linear, even when the scores ascend.
  const auto count = static_cast<size_t>(settings.topK);
  float threshold = -kInfinity;
  candidates_.clear();
  forEachBlock(scores, [&](size_t first, const float *block) {
    if (blockMaximum(block) <= threshold)
      return;
    for (size_t i = 0; i < kBlock; ++i)
      if (block[i] > threshold)
        candidates_.push_back({static_cast<int32_t>(first + i), block[i]});
    if (candidates_.size() >= 2 * count)
      threshold = keepBest(count);
  });
  if (candidates_.size() > count)
    keepBest(count);

  double total = 0;
  for (Candidate &candidate : candidates_) {
    candidate.weight = exponential(splat((candidate.score - best) / settings.temperature))[0];
    total += candidate.weight;
  }
  std::erase_if(candidates_, [&](const Candidate &c) { return c.weight < settings.minP; });
  return total;
}

double Sampler::weighAll(std::span<const float> scores, float best, float temperature) {
  blockWeights_.resize((scores.size() + kBlock - 1) / kBlock);
  weights_.resize(blockWeights_.size() * kBlock);
  double total = 0;
  forEachBlock(scores, [&](size_t first, const float *block) {
    float *weights = weights_.data() + first;
    Floats sum = splat(0);
    for (size_t i = 0; i < kBlock; i += kLanes) {
      const Floats lanes = exponential((load(block + i) - best) / temperature);
      std::memcpy(weights + i, &lanes, sizeof lanes);
      sum += lanes;
    }
    blockWeights_[first / kBlock] = double{sum[0]} + sum[1] + sum[2] + sum[3];
    total += blockWeights_[first / kBlock];
  });
  return total;
}

void Sampler::collectHeavy(std::span<const float> scores, float leastWeight) {
  candidates_.clear();
  for (size_t first = 0; first < scores.size(); first += kBlock) {
    if (blockWeights_[first / kBlock] < leastWeight)
      continue;
    for (size_t id = first; id < std::min(first + kBlock, scores.size()); ++id)
      if (weights_[id] >= leastWeight)
        candidates_.push_back({static_cast<int32_t>(id), scores[id], weights_[id]});
  }
}

float Sampler::keepBest(size_t count) {
  ranked_ = candidates_;
  const auto last = ranked_.begin() + static_cast<ptrdiff_t>(count - 1);
  std::nth_element(ranked_.begin(), last, ranked_.end(), outranks);
  keepUpTo(*last);
  return last->score;
}

void Sampler::keepMass(double mass) {
  // Bisects the ranking for the candidate that completes the mass; each half costs half as much.
  ranked_ = candidates_;
  auto begin = ranked_.begin();
  auto end = ranked_.end();
  while (end - begin > 1) {
    const auto middle = begin + (end - begin) / 2;
    std::nth_element(begin, middle, end, outranks);
    double better = 0;
    std::for_each(begin, middle, [&](const Candidate &c) { better += c.weight; });
    if (better >= mass) {
      end = middle;
    } else {
      mass -= better;
      begin = middle;
    }
  }
  keepUpTo(*begin);
}

void Sampler::keepUpTo(const Candidate &last) {
  std::erase_if(candidates_, [&](const Candidate &c) { return outranks(last, c); });
}

int32_t Sampler::drawFromAll(double target) const {
  const size_t first =
      kBlock * locate(target, blockWeights_.size(), [&](size_t i) { return blockWeights_[i]; });
  const size_t offset = locate(target, kBlock, [&](size_t i) { return weights_[first + i]; });
  return static_cast<int32_t>(first + offset);
}

int32_t Sampler::drawFromCandidates(double uniform) const {
  double total = 0;
  for (const Candidate &candidate : candidates_)
    total += candidate.weight;
  double target = uniform * total;
  const auto weight = [&](size_t i) { return candidates_[i].weight; };
  return candidates_[locate(target, candidates_.size(), weight)].id;
}

} // namespace attnrt
