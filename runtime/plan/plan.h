#pragma once

#include "attnrt/pooling.h"
#include "attnrt/result.h"
#include "runtime/plan/mapped_file.h"
#include "runtime/plan/program.h"
#include "runtime/plan/weight_seal.h"
#include "runtime/support/memory.h"

#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

namespace fb {
struct Plan;
} // namespace fb

struct PlanWeight {
  std::string_view name;
  WeightType type = WeightType::F32;
  bool packed = false; // as in format/panels.h; otherwise row-major f32
  bool byRows = false; // packed, but as in format/packed_rows.h
  std::vector<int64_t> shape;
  std::span<const std::byte> data;
};

struct PlanText {
  std::span<const uint8_t> tokenizer; // empty if the plan takes only ids
  std::string_view chatTemplate;
  std::string_view toolChatTemplate;
  /// Such as {"bos_token", "<s>"}.
  std::vector<std::pair<std::string_view, std::string_view>> namedTokens;
  std::vector<int32_t> stopIds; // each below the vocabulary's size
  /// A JSON object of options, or empty. Its values are not checked here.
  std::string requestDefaults;
};

/// All of a plan but its program. Only the weights' data is in the mapped file: other views and
/// spans point into a copy, which no writer of the file can spoil.
struct PlanInfo {
  std::string path;
  uint32_t formatVersion = 0;
  int64_t fileBytes = 0;
  /// The same for two files just if they are the same plan.
  uint64_t identity = 0;
  /// Of a sharded plan, the weights and the programs are those of one rank.
  int rank = 0;
  int ranks = 1;
  int64_t weightBytes = 0;
  std::string_view modelType;
  std::string_view producer;
  int optLevel = 0;
  bool randomWeights = false;
  int64_t vocabSize = 0;
  int64_t contextLength = 0;
  bool ragged = false;
  std::vector<PlanWeight> weights;
  PlanText text;
  /// Of a hidden state, if any program gives one.
  int64_t stateSize = 0;
  std::optional<EmbeddingInfo> embedding;

  /// Of what a step gives for each output.
  int64_t outputSize() const { return embedding ? stateSize : vocabSize; }
};

/// A plan file, mapped and checked. Threads may share it. Its weights are read under a
/// GuardedReading, and what comes of them counts only once their pieces have passed.
class Plan {
public:
  /// Checks everything that docs/plan-format.md lists, without reading the weights. Of a sharded
  /// plan, it maps only the part of that rank.
  static Result<std::unique_ptr<Plan>> open(const std::string &path, int rank = 0);

  const PlanInfo &info() const { return info_; }

  /// Entry 0 is the model's step, and entries 1 to this many are its prediction layers.
  size_t predictors() const { return programs_.size() - 1; }

  /// For describing the plan: its tensors are not bound.
  const Program &program(size_t entry = 0) const { return programs_[entry]; }

  /// The same program with tensors of its own, for an executor to bind. The plan must outlive it.
  Result<Program> instantiate(size_t entry = 0) const;

  /// Reads every weight and compares its checksum.
  Status checkWeights() const;

  /// One for each weight, in the order of the file.
  const std::deque<WeightSeal> &seals() const { return seals_; }
  /// Of the weight that begins at an address, or null.
  const WeightSeal *sealAt(const void *address) const;
  /// Takes the checksum that a piece was found to have. The wrong one ends the plan's health.
  void judge(const WeightSeal &seal, int64_t piece, uint64_t found) const;

  /// Fails, for good, once the file has changed or a weight is found damaged.
  Status health() const;
  /// Fails like health(). Otherwise it starts at 0, and grows whenever pieces that have passed may
  /// have been written to.
  Result<int64_t> revision() const;

private:
  Plan() = default;
  Status load();
  void sealWeights();

  MappedFile file_;
  Memory flatBuffer_;
  const fb::Plan *part_ = nullptr; // the rank's, in that
  PlanInfo info_;
  std::vector<Program> programs_; // [entries]
  std::deque<WeightSeal> seals_;
  mutable std::atomic<const WeightSeal *> damaged_ = nullptr; // the first found
};

} // namespace attnrt
