#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace attnrt {

struct LogitBias {
  int32_t token = 0;
  float bias = 0;
};

/// How a token is drawn from logits. Biases come first, then the penalties, the temperature, top-k,
/// top-p and min-p, as in transformers. Among equal logits the lower id ranks first.
struct Sampling {
  /// 0 takes the likeliest token.
  float temperature = 0;
  /// 0 keeps every token.
  int32_t topK = 0;
  /// Keeps the fewest tokens whose probabilities reach this sum.
  float topP = 1;
  /// Drops tokens less likely than this share of the likeliest.
  float minP = 0;
  /// Divides the positive logits of tokens already in the sequence, and multiplies the negative.
  float repetitionPenalty = 1;
  /// Without one, every request draws its own.
  std::optional<uint64_t> seed;
  /// Subtracted from the logit of each token generated so far: once, and once for each time.
  float presencePenalty = 0;
  float frequencyPenalty = 0;
  /// Added to the logits.
  std::vector<LogitBias> logitBiases;
};

struct TokenLogprob {
  int32_t token = 0;
  float logprob = 0;
};

struct Logprobs {
  TokenLogprob chosen;
  /// Likeliest first.
  std::vector<TokenLogprob> top;
};

/// The natural logarithms of softmax(logits) at the index `chosen`, and at the `top` likeliest.
Logprobs logprobsOf(std::span<const float> logits, int32_t chosen, size_t top);

} // namespace attnrt
