#pragma once

#include "attnrt/model.h"
#include "attnrt/request.h"

#include <span>
#include <vector>

namespace attnrt {

/// Whether the request asks for an embedding just if the model makes them, and for one that it can.
Status checkEmbedding(const Request &request, const ModelInfo &model);

/// Makes the embedding of a prompt from its hidden states, as they come.
class Pooler {
public:
  /// The settings have passed that check. `model` must outlive the pooler.
  Pooler(const EmbeddingInfo &model, const EmbeddingSettings &settings, int64_t promptLength);

  /// The states before this position play no part.
  int64_t firstPosition() const { return first_; }
  /// Takes those of the next positions, from the first on: [rows, state size].
  void add(std::span<const float> states);
  /// After the last position's.
  std::vector<float> embedding() const;

private:
  const EmbeddingInfo &model_;
  const EmbeddingSettings settings_;
  const int64_t stateSize_;
  const int64_t first_;
  int64_t next_;
  std::vector<double> pooled_; // [modes, state size], once there is a state
};

} // namespace attnrt
