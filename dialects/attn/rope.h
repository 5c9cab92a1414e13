#pragma once

#include "dialects/attn/dialect.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace attnc::attn {

/// The attributes of attn.rope_table. A kind ignores the fields that are not its own.
struct RopeParameters {
  RopeKind kind = RopeKind::Default;
  double theta = 10000;
  double factor = 1;
  int64_t originalContext = 0;
  double lowFreqFactor = 1;
  double highFreqFactor = 4;
  double betaFast = 32;
  double betaSlow = 1;
  bool truncate = true;
  std::optional<double> attentionFactor;
  std::optional<double> mscale;
  std::optional<double> mscaleAllDim;
  int64_t rotatedPairs = 0;
  std::vector<float> shortFactors;
  std::vector<float> longFactors;
};

/// The headDim / 2 frequencies, with the f32 roundings of transformers: a position multiplies
/// their error. They are those of a sequence within the original context.
std::vector<float> ropeFrequencies(const RopeParameters &rope, int64_t headDim);

/// What cosines and sines are multiplied by.
float ropeAmplitude(const RopeParameters &rope);

} // namespace attnc::attn
