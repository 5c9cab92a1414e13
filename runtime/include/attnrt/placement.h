#pragma once

#include <cstdint>
#include <string>

namespace attnrt {

/// What of a model is on a GPU. The rest runs on the CPU.
struct Placement {
  /// The GPU has the last layers with their cache, and the output head.
  int64_t layers = 0;
  int64_t deviceLayers = 0;
  /// Layers with routed experts, and how many have those on the GPU.
  int64_t expertLayers = 0;
  int64_t deviceExpertLayers = 0;
  bool embeddingOnDevice = true;
  /// Of sparse feed-forward networks, in all layers. The GPU has the first of each network.
  int64_t neurons = 0;
  int64_t deviceNeurons = 0;
  /// The context that was taken in the place of the model's, to make room for weights; or 0.
  int64_t shortenedContext = 0;

  /// The GPU's memory. The last three add up to no more than the budget.
  int64_t budgetBytes = 0;
  int64_t weightBytes = 0;
  int64_t workspaceBytes = 0;
  /// The most that the cache may grow to. It is taken as requests start.
  int64_t cacheBytes = 0;

  /// Prediction layers in use, those of them that the GPU has, and what they take beside the budget
  /// above.
  int64_t predictionLayers = 0;
  int64_t devicePredictionLayers = 0;
  int64_t predictionBytes = 0;

  /// For people: how the ranks of a sharded plan exchange their sums. Empty for any other plan.
  std::string peers;

  /// 0, unless the budget holds nothing at all: then the least that would.
  int64_t neededBytes = 0;
  bool usesDevice() const { return neededBytes == 0; }
};

/// A few lines for people, each with its newline.
std::string toString(const Placement &placement);

} // namespace attnrt
