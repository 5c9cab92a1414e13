#pragma once

#include "attnrt/result.h"
#include "runtime/backend/kernels.h"
#include "runtime/plan/extent.h"

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

// A plan's program once it has been checked: what plan.fbs describes, without FlatBuffers.
namespace attnrt {

struct View {
  int slot = 0;
  int64_t offset = 0;
  int rank = 0;
  std::array<Extent, kMaxRank> shape;
  std::array<Extent, kMaxRank> strides;

  std::span<const Extent> dimensions() const { return std::span(shape).first(rank); }
  bool operator==(const View &) const = default;
};

struct Launch {
  std::string_view name;
  int layer = -1;          // of the model; -1 outside the layers
  std::string_view part;   // in a layer, what its like in the others have too
  std::string_view kind;   // the kernel's name in plan.fbs
  std::vector<int> inputs; // views
  int output = -1;         // a view; CacheAppend has none
};

/// Its kernels point into its `tensors`, so it moves but is never copied.
struct Program {
  Program() = default;
  Program(Program &&) = default;
  Program &operator=(Program &&) = default;

  /// Gives `tensors` their shapes and strides for one step, and `slotElements[slots]` the slots'
  /// sizes. Fails if a size overflows or a view leaves its slot.
  Status evaluate(const StepShape &shape, std::span<int64_t> slotElements);

  /// The longest context in which RoPE is as the model was first trained, if that depends on it.
  std::optional<int64_t> shortContext() const;
  /// Gives every RopeTable the frequencies of a sequence of that length.
  void fitRope(int64_t context);

  /// Whether a view of rank 2 has a row for each token, and not only for those with outputs.
  bool hasEveryRow(int view) const { return views[view].shape[0] == kTokens; }

  std::vector<CacheLayer> layers;
  std::vector<std::vector<Extent>> slots;
  std::vector<View> views;
  std::vector<Tensor> tensors; // [views]
  std::vector<Launch> launches;
  std::vector<Kernel> kernels; // [launches]
  // Views, or -1. An embedding model has no logits, and only a predictor is given hidden states.
  int logits = -1;
  int states = -1;
  int givenStates = -1;
  /// What fitRope has computed.
  std::vector<std::vector<float>> stretchedFrequencies;
};

} // namespace attnrt
