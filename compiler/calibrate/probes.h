#pragma once

#include "compiler/calibrate/layer_walk.h"

namespace attnc {

/// Measures what each rounded matrix costs the model, alone.
///
/// A few passages go through the model as it is. At each layer a copy of them forks off for every
/// matrix, passes that layer with that one matrix rounded, and goes on beside the others. The
/// divergence of its logits is the answer, for the price of no second reading of the weights.
class Probes {
public:
  /// All must outlive it.
  Probes(LayerWalk &walk, const Cores &cores, std::span<const Passage> passages);

  /// Takes every copy through the stage, and forks one for each of that stage's `rounded`.
  /// `advanced` is called after each passage.
  attnrt::Status advance(size_t stage, std::span<const Substitute> rounded,
                         const std::function<void(const Stream &)> &advanced);

  /// After the last stage, by weight: the mean KL divergence or, where the model gives embeddings,
  /// the mean of 1 - cosine.
  const std::map<size_t, double> &divergences() const { return divergences_; }

private:
  struct Fork {
    Stream stream;
    size_t weight = 0;
    /// How many times its true size the difference from the trunk is.
    float gain = 1;
  };

  struct Tree {
    Stream trunk;
    std::vector<Fork> forks;
  };

  attnrt::Status judge(const Fork &fork, std::span<const float> expected);

  LayerWalk &walk_;
  const Cores &cores_;
  std::vector<Tree> trees_; // [passages]
  int64_t tokens_ = 0;
  std::map<size_t, double> divergences_;
};

/// Between two rows of the walk's output: their KL divergence, or for embeddings their cosine
/// distance.
double outputDistance(const LayerWalk &walk, std::span<const float> expected, const float *actual);

} // namespace attnc
