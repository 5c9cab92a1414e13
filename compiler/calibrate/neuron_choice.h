#pragma once

#include "compiler/calibrate/gram.h"
#include "compiler/calibrate/neuron_study.h"

namespace attnc {

/// How one sparse network chooses its neurons, fitted to the inputs that it has met.
class NeuronChoice {
public:
  struct Network {
    /// With its gate in panels.
    attnrt::kernel::SparseFfn ffn;
    const WeightRecipe &gate;
    const WeightRecipe &down;
  };

  /// The last `tuningRows` of the inputs set the thresholds, and the others fit the predictor.
  static attnrt::Result<NeuronChoice> fit(const Network &network, const attnrt::Tensor &inputs,
                                          int64_t tuningRows, const SparsitySettings &settings,
                                          const Cores &cores, const Lapack &lapack);

  /// Neurons of tokens.
  struct Counts {
    int64_t all = 0;
    int64_t firing = 0;
    int64_t computed = 0;
    int64_t found = 0;
  };

  /// Makes the kernel, which is about to run, choose so. It then refers to this.
  attnrt::Status apply(attnrt::kernel::SparseFfn &ffn, Counts &counts);

  void moveInto(Measurements &measurements) &&;

private:
  NeuronChoice(const Network &network, const Cores &cores) : network_(network), cores_(&cores) {}

  attnrt::Result<std::vector<float>>
  multiply(const attnrt::Tensor &inputs, const attnrt::Matrix &matrix, const float *bias) const;
  attnrt::Result<std::vector<float>> predict(const attnrt::Tensor &inputs) const;
  attnrt::Status fitPredictor(std::span<float> gates, int64_t wantedRank, const Lapack &lapack);
  attnrt::Status tunePredictor(const attnrt::Tensor &inputs, std::span<const float> gates,
                               double recall);
  attnrt::Status fitFloors(const attnrt::Tensor &inputs, std::span<const float> gates, double keep);
  bool fires(float gate, int64_t neuron) const;

  /// One of the predictor's two matrices.
  struct Factor {
    std::vector<float> values;
    std::vector<std::byte> packed;
    attnrt::Matrix matrix;
  };
  static attnrt::Status pack(Factor &factor, attnrt::WeightType type, int64_t rows);

  Network network_;
  const Cores *cores_;
  std::vector<float> rates_;
  std::vector<float> floors_;
  Factor in_;
  Factor out_;
  std::vector<float> bias_;
  std::vector<float> scores_;
  attnrt::Tensor wanted_;
};

} // namespace attnc
