#include "runtime/engine/division.h"

#include "runtime/backend/weight_parts.h"

namespace attnrt {
namespace {

const float *skipped(const float *values, int64_t count) {
  return values != nullptr ? values + count : nullptr;
}

/// `first` begins a panel.
kernel::SparseFfn neuronsOf(kernel::SparseFfn ffn, int64_t first, int64_t count) {
  for (Matrix *matrix : {&ffn.gate, &ffn.up, &ffn.down})
    if (matrix->rows > 0) {
      matrix->data += format::matrixBytes(matrix->type, first, matrix->columns);
      matrix->rows = count;
    }
  for (const float **vector : {&ffn.gateBias, &ffn.upBias, &ffn.floors})
    *vector = skipped(*vector, first);
  return ffn;
}

} // namespace

std::optional<kernel::SparseFfn> hotPart(const Kernel &kernel, int64_t shares) {
  const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel);
  const int64_t count =
      ffn == nullptr ? 0 : roundDown(ffn->gate.rows * shares / kNeuronShares, format::kPanelRows);
  return count > 0 ? std::optional(neuronsOf(*ffn, 0, count)) : std::nullopt;
}

Kernel coldPart(const Kernel &kernel, int64_t shares) {
  const std::optional<kernel::SparseFfn> hot = hotPart(kernel, shares);
  if (!hot)
    return kernel;
  const auto &ffn = std::get<kernel::SparseFfn>(kernel);
  return neuronsOf(ffn, hot->gate.rows, ffn.gate.rows - hot->gate.rows);
}

SumTensors sumTensorsOf(Kernel &kernel) {
  if (auto *ffn = std::get_if<kernel::SparseFfn>(&kernel))
    return {ffn->residual, ffn->out};
  auto &experts = std::get<kernel::Experts>(kernel);
  return {experts.residual, experts.out};
}

bool isWorthStreaming(const Kernel &kernel) {
  if (const auto *experts = std::get_if<kernel::Experts>(&kernel))
    return experts->routes->shape[0] * rowLength(*experts->routes) >=
           kLeastStreamedRows * allExpertsOf(*experts);
  if (const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel))
    return ffn->out->shape[0] >= kLeastStreamedRows;
  const auto *linear = std::get_if<kernel::Linear>(&kernel);
  return linear != nullptr && linear->out->shape[0] >= kLeastStreamedRows;
}

std::vector<Kernel> inGroups(const kernel::Experts &experts, int64_t most) {
  std::vector<Kernel> groups;
  for (int64_t first = 0; first < experts.down.count; first += most) {
    kernel::Experts group = experts;
    const int64_t count = lesser(most, experts.down.count - first);
    group.gateUp = {experts.gateUp[first], count};
    group.down = {experts.down[first], count};
    group.gateUpBias = skipped(experts.gateUpBias, first * experts.gateUp.first.rows);
    group.downBias = skipped(experts.downBias, first * experts.down.first.rows);
    group.firstExpert += first;
    group.allExperts = allExpertsOf(experts);
    if (first > 0)
      group.residual = experts.out;
    groups.emplace_back(group);
  }
  return groups;
}

} // namespace attnrt
