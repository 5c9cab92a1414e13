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
};

/// A few lines for people, each with its newline.
std::string toString(const Placement &placement);

} // namespace attnrt
