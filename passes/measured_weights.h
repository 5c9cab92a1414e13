#pragma once

#include "runtime/format/panels.h"

#include <string>
#include <string_view>

// What attn-predict-neurons and the study that measures its weights agree on.
namespace attnc {

/// The names of a sparse network's measured weights.
struct MeasuredNames {
  /// From the name of its gate's tensor.
  explicit MeasuredNames(std::string_view gate)
      : network_(gate.substr(0, gate.rfind('.', gate.rfind('.') - 1) + 1)) {}

  std::string rates() const { return network_ + "firing_rates"; }
  std::string floors() const { return network_ + "floors"; }
  std::string predictorIn() const { return network_ + "predictor_in.weight"; }
  std::string predictorOut() const { return network_ + "predictor_out.weight"; }
  std::string predictorBias() const { return network_ + "predictor_out.bias"; }

private:
  std::string network_;
};

struct PredictorShape {
  /// 0 for no predictor.
  int64_t rank;
  attnrt::WeightType inType;
  attnrt::WeightType outType;
};

/// For a gate of that type and shape; a `wantedRank` below 0 is an eighth of its columns.
constexpr PredictorShape predictorFor(attnrt::WeightType gate, int64_t neurons, int64_t columns,
                                      int64_t wantedRank) {
  using enum attnrt::WeightType;
  const int64_t rank =
      wantedRank < 0 ? attnrt::roundUp(columns / 8, attnrt::format::kBlockColumns) : wantedRank;
  const bool isQuantised = attnrt::format::isQuantised(gate);
  return {attnrt::lesser(rank, attnrt::lesser(neurons, columns)), isQuantised ? Q8 : gate,
          isQuantised ? Q4N : gate};
}

} // namespace attnc
