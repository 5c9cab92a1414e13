#include "runtime/backend/rows.h"
#include "runtime/cpu/reference/reference.h"

#include <algorithm>
#include <cmath>

namespace attnrt::reference {
namespace {

Row probabilities(const kernel::Route &route, int64_t token) {
  Row p = readRow(rowAt(*route.logits, token), rowLength(*route.logits));
  if (route.score == kernel::Route::Score::Softmax)
    return softmax(p);
  for (double &value : p)
    value = route.score == kernel::Route::Score::Sigmoid
                ? 1 / (1 + std::exp(-value))
                : std::sqrt(std::max(value, 0.0) + std::log1p(std::exp(-std::abs(value))));
  return p;
}

/// The experts of the kept groups, ascending.
std::vector<int64_t> candidatesOf(const kernel::Route &route, const Row &ranks) {
  const int64_t size = std::ssize(ranks) / route.groups;
  Row groupRanks(route.groups);
  for (int64_t group = 0; group < route.groups; ++group) {
    const Row members(ranks.begin() + group * size, ranks.begin() + (group + 1) * size);
    for (const int64_t i :
         bestOf(members, route.groupScore == kernel::Route::GroupScore::Best ? 1 : 2))
      groupRanks[group] += members[i];
  }
  std::vector<int64_t> candidates;
  for (const int64_t group : bestOf(groupRanks, route.keptGroups))
    for (int64_t i = 0; i < size; ++i)
      candidates.push_back(group * size + i);
  return candidates;
}

std::vector<int64_t> chosenBy(const kernel::Route &route, int64_t token, Row ranks) {
  std::vector<int64_t> chosen;
  if (route.chosen != nullptr) {
    for (const double index : readRow(rowAt(*route.chosen, token), rowLength(*route.chosen)))
      chosen.push_back(indexFrom(static_cast<float>(index), std::ssize(ranks) - 1));
    return chosen;
  }
  for (size_t e = 0; route.bias != nullptr && e < ranks.size(); ++e)
    ranks[e] += route.bias[e];
  const std::vector<int64_t> candidates = candidatesOf(route, ranks);
  Row candidateRanks;
  for (const int64_t expert : candidates)
    candidateRanks.push_back(ranks[expert]);
  for (const int64_t i : bestOf(candidateRanks, rowLength(*route.out)))
    chosen.push_back(candidates[i]);
  return chosen;
}

Row affine(const MatrixStack &stack, const float *biases, int64_t expert, const Row &input) {
  Row y = product(stack[expert], input);
  for (size_t n = 0; biases != nullptr && n < y.size(); ++n)
    y[n] += biases[expert * y.size() + n];
  return y;
}

} // namespace

void run(const kernel::Route &route, const Step &) {
  const Tensor &out = *route.out;
  for (int64_t t = 0; t < out.shape[0]; ++t) {
    const Row p = probabilities(route, t);
    const std::vector<int64_t> chosen = chosenBy(route, t, p);
    double sum = 1e-20; // as in DeepSeek's own code, against sigmoids that all underflow
    for (const int64_t expert : chosen)
      sum += p[expert];
    for (size_t i = 0; i < chosen.size(); ++i) {
      const int64_t expert = chosen[i];
      const double gain = route.gains != nullptr ? route.gains[expert] : 1;
      rowAt(out, t, 0)[i] = static_cast<float>(expert);
      rowAt(out, t, 1)[i] =
          static_cast<float>(route.scale * gain * p[expert] / (route.normalise ? sum : 1));
    }
  }
}

void run(const kernel::Experts &experts, const Step &) {
  const Tensor &routes = *experts.routes;
  const int64_t width = rowLength(*experts.out);
  for (int64_t t = 0; t < routes.shape[0]; ++t) {
    Row out =
        experts.residual != nullptr ? readRow(rowAt(*experts.residual, t), width) : Row(width);
    for (int64_t i = 0; i < routes.shape[2]; ++i) {
      const int64_t all = experts.allExperts > 0 ? experts.allExperts : experts.down.count;
      const int64_t expert = indexFrom(rowAt(routes, t, 0)[i], all - 1) - experts.firstExpert;
      if (expert < 0 || expert >= experts.down.count)
        continue;
      const double weight = rowAt(routes, t, 1)[i];
      Row input = readRow(rowAt(*experts.input, t), width);
      for (double &value : input)
        value *= experts.weighsInput ? weight : 1;
      const Row y = affine(experts.gateUp, experts.gateUpBias, expert, input);
      Row hidden(experts.down.first.columns);
      for (int64_t n = 0; n < std::ssize(hidden); ++n) {
        const int64_t gate = n + roundDown(n, format::kPanelRows);
        hidden[n] = gated(y[gate], y[gate + format::kPanelRows], experts.gating);
      }
      const Row result = affine(experts.down, experts.downBias, expert, hidden);
      for (int64_t n = 0; n < width; ++n)
        out[n] += (experts.weighsInput ? 1 : weight) * result[n];
    }
    writeRow(out, rowAt(*experts.out, t));
  }
}

} // namespace attnrt::reference
