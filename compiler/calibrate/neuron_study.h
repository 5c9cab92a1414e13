#pragma once

#include "compiler/calibrate/sparsity_settings.h"
#include "compiler/weights/encoder.h"

#include <functional>

namespace attnc {

struct StudyJob {
  /// The model with exact sparsity, and one recipe for each of its weights.
  std::string plan;
  std::span<const WeightRecipe> recipes;
  SparsitySettings settings;
  /// Of the settings' file.
  std::optional<std::string> text;
  int threads = 1;
  std::function<void(int64_t done, int64_t total)> progress;
};

struct NeuronStudy {
  Measurements measurements;
  /// Of all the text.
  int64_t foundTokens = 0;
  int64_t wantedTokens = 0;

  // The rest is of held-out text, with every layer approximated.
  int64_t tokens = 0;
  /// The shares of all neurons that fire, and that are computed.
  double firing = 0;
  double computed = 0;
  /// The share of those that fire which are computed.
  double recall = 0;
  /// From the exact model, for a token.
  double divergence = 0;
};

class Lapack;

/// Measures the weights that attn-predict-neurons adds. docs/sparse-ffn.md has the method.
attnrt::Result<NeuronStudy> studyNeurons(const StudyJob &job, const Lapack &lapack);

} // namespace attnc
