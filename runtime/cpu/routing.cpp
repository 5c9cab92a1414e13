#include "runtime/cpu/routing.h"

#include "runtime/backend/rows.h"
#include "runtime/plan/limits.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

namespace attnrt::cpu {
namespace {

using kernel::Route;

using Scores = std::array<float, limits::kExperts>;
using Indices = std::array<int16_t, limits::kExperts>;

void findProbabilities(Route::Score score, std::span<const float> logits, float *p) {
  if (score == Route::Score::Sigmoid) {
    std::ranges::transform(logits, p, [](float logit) { return 1 / (1 + std::exp(-logit)); });
    return;
  }
  if (score == Route::Score::SqrtSoftplus) {
    std::ranges::transform(logits, p, [](float logit) {
      return std::sqrt(logit > 20 ? logit : std::log1p(std::exp(logit)));
    });
    return;
  }
  const float largest = std::ranges::max(logits);
  float *end =
      std::ranges::transform(logits, p, [&](float logit) { return std::exp(logit - largest); }).out;
  const auto sum = static_cast<float>(std::accumulate(p, end, 0.0));
  std::transform(p, end, p, [&](float weight) { return weight / sum; });
}

/// A NaN would not be ordered. It goes first, so that it is chosen and shows in the result.
float ordered(float rank) { return std::isnan(rank) ? INFINITY : rank; }

/// Moves the `count` candidates of highest rank to the front, ascending, and returns them.
std::span<int16_t> keepBest(std::span<int16_t> candidates, int64_t count, const Scores &ranks) {
  std::ranges::partial_sort(candidates, candidates.begin() + count, [&](int16_t a, int16_t b) {
    return ranks[a] != ranks[b] ? ranks[a] > ranks[b] : a < b;
  });
  std::ranges::sort(candidates.first(count));
  return candidates.first(count);
}

float rankOfGroup(Route::GroupScore score, std::span<const float> ranks) {
  float best = -INFINITY;
  float second = -INFINITY;
  for (const float rank : ranks) {
    second = std::max(second, std::min(best, rank));
    best = std::max(best, rank);
  }
  return ordered(score == Route::GroupScore::Best ? best : best + second);
}

/// Lists the experts of the kept groups in `out`.
std::span<int16_t> findCandidates(const Route &route, const Scores &ranks, Indices &out) {
  const int64_t size = rowLength(*route.logits) / route.groups;
  Scores groupRanks;
  Indices groups;
  for (int64_t group = 0; group < route.groups; ++group) {
    groupRanks[group] = rankOfGroup(route.groupScore, std::span(ranks).subspan(group * size, size));
    groups[group] = static_cast<int16_t>(group);
  }
  int16_t *end = out.data();
  for (const int16_t group :
       keepBest(std::span(groups).first(route.groups), route.keptGroups, groupRanks)) {
    std::iota(end, end + size, static_cast<int16_t>(group * size));
    end += size;
  }
  return {out.data(), end};
}

/// The token's experts, in `out`.
std::span<const int16_t> choose(const Route &route, int64_t token, const Scores &p, Indices &out) {
  const int64_t experts = rowLength(*route.logits);
  const int64_t active = rowLength(*route.out);
  if (route.chosen != nullptr) {
    for (int64_t i = 0; i < active; ++i)
      out[i] = static_cast<int16_t>(indexFrom(rowAt(*route.chosen, token)[i], experts - 1));
    return std::span(out).first(active);
  }
  Scores ranks;
  for (int64_t expert = 0; expert < experts; ++expert)
    ranks[expert] = ordered(p[expert] + (route.bias != nullptr ? route.bias[expert] : 0));
  return keepBest(findCandidates(route, ranks, out), active, ranks);
}

} // namespace

void routeTokens(const Route &route, Range tokens) {
  const int64_t experts = rowLength(*route.logits);
  Scores p;
  Indices candidates;
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    findProbabilities(route.score, std::span(rowAt(*route.logits, token), experts), p.data());
    const std::span<const int16_t> chosen = choose(route, token, p, candidates);

    float sum = 1e-20F; // as in the reference
    for (const int16_t expert : chosen)
      sum += p[expert];
    for (size_t i = 0; i < chosen.size(); ++i) {
      rowAt(*route.out, token, 0)[i] = chosen[i];
      rowAt(*route.out, token, 1)[i] = p[chosen[i]] / (route.normalise ? sum : 1) * route.scale *
                                       (route.gains != nullptr ? route.gains[chosen[i]] : 1);
    }
  }
}

} // namespace attnrt::cpu
