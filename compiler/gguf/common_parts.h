#pragma once

#include "compiler/gguf/translation.h"

// What several architectures have.
namespace attnc::gguf {

/// `count` rows from `start` on, of each of `runs` runs of `length`.
Order partOfRuns(int64_t runs, int64_t length, int64_t start, int64_t count);

void nameDecoder(Translation &t);

/// As transformers' `rope_parameters`. `logUnit` is what the file's log multiplier is for an
/// `mscale_all_dim` of 1, in an architecture that has one.
Json readScaledRope(Translation &t, double logUnit = 0);

/// Llama 3's scaling, like LongRoPE, is stored as a divisor for each frequency.
Json readRope(Translation &t, double logUnit = 0);

struct Heads {
  int64_t keys = 0;
  int64_t dim = 0;
};

/// Llama's layers, with the rows in transformers' order.
Heads readDecoder(Translation &t, std::string_view modelType, double logUnit = 0);

void readPermutedDecoder(Translation &t, std::string_view modelType, double logUnit = 0);

/// The pattern is a flag for each layer, or a period whose last layer is the full one.
std::vector<bool> readWindows(Translation &t, int64_t period);

/// Makes the config's RoPE that of the full layers. The others' is not scaled.
void splitRopeByLayerType(Translation &t, const Json &slidingTheta);

/// Gate and up are two stacks, or one that has a half for each.
void readExperts(Translation &t, std::string_view countKey, std::string_view gate,
                 std::string_view up, std::string_view down);

void readExperts(Translation &t, std::string_view countKey);

void readDeepseekExperts(Translation &t);

} // namespace attnc::gguf
