#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

/// A way to make one vector of the hidden states of a text's tokens.
enum class PoolingMode : uint8_t { FirstToken, Max, Mean, MeanSqrtLength, WeightedMean, LastToken };

/// As sentence-transformers names them, by PoolingMode.
inline constexpr std::array<std::string_view, 6> kPoolingModeNames = {
    "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"};

/// What an embedding model makes of its hidden states. See docs/embeddings.md.
struct EmbeddingInfo {
  /// Their results are put end to end, which makes `fullDimensions` values.
  std::vector<PoolingMode> pooling;
  int64_t fullDimensions = 0;
  /// How many of those are kept unless a request says.
  int64_t dimensions = 0;
  bool normalised = false;
  /// Whether the tokens of a prompt before the text are pooled too.
  bool poolsPrompt = true;
  bool truncatesLeft = false;
  /// By name. These are bytes from the plan, and need not be printable.
  std::map<std::string, std::string> prompts;
  /// Empty for none.
  std::string defaultPromptName;
};

} // namespace attnrt
