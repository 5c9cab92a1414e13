#pragma once

#include "compiler/calibrate/cores.h"
#include "runtime/engine/kv_cache.h"
#include "runtime/engine/workspace.h"
#include "runtime/plan/plan.h"

#include <map>

namespace attnc {

using Passage = std::vector<int32_t>;
/// The most tokens in one.
inline constexpr int64_t kPassageTokens = 512;

/// A passage on its way through the model.
struct Stream {
  std::span<const int32_t> tokens;
  /// What later stages read, by the launch that it is put back for and its view.
  std::map<std::pair<size_t, int>, std::vector<float>> held;
};

/// A packed weight of the plan, in another type and in panels.
struct Substitute {
  size_t weight = 0;
  attnrt::WeightType type = {};
  const std::byte *data = nullptr;
};

/// Runs a plan a layer at a time over any number of passages. Each layer's weights are then read
/// from the disk once, and what is measured of them can be dropped before the next. Between layers,
/// a passage keeps its hidden states but no cache.
class LayerWalk {
public:
  /// Both must outlive it.
  static attnrt::Result<std::unique_ptr<LayerWalk>> create(const attnrt::Plan &plan,
                                                           const Cores &cores);

  /// Launches that run together: a layer with what comes before it, or all after the last layer.
  struct Stage {
    size_t first = 0;
    size_t end = 0;
    /// Views that are written before it, and read in it or later.
    std::vector<int> given;
    /// Earlier launches that write a cache which it reads.
    std::vector<size_t> replayed;
  };

  std::span<const Stage> stages() const { return stages_; }
  const attnrt::Program &program() const { return program_; }
  /// It may be changed before a stage, or by who watches its launch.
  attnrt::Kernel &kernel(size_t launch) { return program_.kernels[launch]; }
  /// The index among the plan's weights of one of the program's matrices.
  size_t weightOf(const attnrt::Matrix &matrix) const { return weights_.at(matrix.data); }

  struct Options {
    /// Called before each launch, when its inputs have their values.
    std::function<attnrt::Status(size_t launch)> watch;
    /// The stream is left unfinished before this launch, once that has been watched.
    size_t stopAt = SIZE_MAX;
    std::optional<Substitute> substitute;
  };

  /// Takes a stream that has been through the stages before `stage` through that one.
  attnrt::Status advance(Stream &stream, size_t stage, const Options &options);

  /// After the last stage, until the next call: each token's logits, or else its hidden state.
  const attnrt::Tensor &output() const;

private:
  LayerWalk(const attnrt::Plan &plan, attnrt::Program program, const Cores &cores);

  void findStages();
  attnrt::Status runStage(Stream &stream, size_t stage, const Options &options);
  void hold(Stream &stream, size_t launch, std::span<const int> views) const;
  void restore(const Stream &stream, size_t launch, std::span<const int> views) const;

  bool ragged_;
  attnrt::Program program_;
  attnrt::Workspace workspace_;
  attnrt::Backend &backend_;
  attnrt::KvCache cache_;
  std::vector<Stage> stages_;
  std::vector<bool> isReplayed_; // [launches]
  std::map<const std::byte *, size_t> weights_;
};

} // namespace attnc
