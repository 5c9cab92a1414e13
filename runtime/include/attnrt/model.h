#pragma once

#include "attnrt/pooling.h"
#include "attnrt/result.h"
#include "attnrt/sampling.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

inline constexpr int64_t kAnyTokenCount = INT64_MAX;

/// A plan's weights of one type.
struct WeightSummary {
  std::string type; // such as "bf16" or "q4"
  int64_t tensors = 0;
  int64_t parameters = 0;
  int64_t bytes = 0;
};

/// What one layer keeps in the cache, and how it attends.
struct LayerInfo {
  std::string cacheType; // such as "f16"
  int64_t kvHeads = 0;
  int64_t keyDim = 0;
  int64_t valueDim = 0;
  /// MLA: the values are the latent, and the keys the RoPE key that all heads share.
  bool latent = false;
  /// Of the keys that DSA's indexer keeps besides; empty and 0 without one.
  std::string indexerCacheType;
  int64_t indexerKeyDim = 0;
  /// For people: "dense", "unfused", or a kernel with its parameters, such as "swa (window 1024)".
  std::string prefillAttention;
  std::string decodeAttention;
  /// Of a recurrent layer's state, which it keeps in the place of keys and values; else 0.
  int64_t stateBytes = 0;

  bool operator==(const LayerInfo &) const = default;
};

/// `modelType` and `producer` are bytes from the file, and need not be printable or UTF-8.
struct ModelInfo {
  std::string path;
  std::string modelType;
  std::string producer;
  int64_t formatVersion = 0;
  int64_t fileBytes = 0;
  int optLevel = 0;
  bool randomWeights = false;
  int64_t vocabSize = 0;
  int64_t contextLength = 0;
  /// Whether a step runs all its sequences in one pass over the weights.
  bool ragged = false;
  int64_t launches = 0;
  std::vector<WeightSummary> weights;
  std::vector<LayerInfo> layers;
  /// Without a tokenizer, prompts are ids and completions have no text.
  bool hasTokenizer = false;
  bool hasChatTemplate = false;
  std::vector<int32_t> stopIds;
  /// The checkpoint's defaults.
  Sampling sampling;
  /// Layers that guess tokens ahead, for speculation.
  std::vector<LayerInfo> predictionLayers;
  /// Of an embedding model, which generates no text.
  std::optional<EmbeddingInfo> embedding;

  /// How many processes the plan is sharded over. `weights` and `layers` are those of the first.
  int64_t ranks = 1;

  int64_t parameters() const;
};

struct LoadedModel;

/// A mapped plan and its tokenizer. It never changes: copies share it, on any threads.
class Model {
public:
  /// Checks the program, without reading the weights.
  static Result<Model> open(const std::string &path);

  const ModelInfo &info() const;

  /// `addSpecialTokens` asks for those that the tokenizer puts around a text, such as a BOS.
  /// `mostTokens` is the context's length: a text with more is refused, with the code
  /// "context_length_exceeded", as soon as that is certain.
  Result<std::vector<int32_t>> encode(std::string_view text, bool addSpecialTokens = true,
                                      int64_t mostTokens = kAnyTokenCount) const;

  /// Ids that only pad the vocabulary give no text, and bytes that are not UTF-8 become U+FFFD.
  Result<std::string> decode(std::span<const int32_t> ids, bool skipSpecialTokens = true) const;

  /// Reads every weight and compares its checksum.
  Status checkWeights() const;

  /// What a token adds in the middle of a text, which may be only part of a character. Empty for an
  /// id without a token, as all are without a tokenizer.
  std::string tokenBytes(int32_t id, bool skipSpecialTokens = false) const;

private:
  friend class ChatTemplate;
  friend class Engine;
  explicit Model(std::shared_ptr<const LoadedModel> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<const LoadedModel> loaded_;
};

} // namespace attnrt
