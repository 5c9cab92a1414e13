#pragma once

#include "attnrt/result.h"
#include "runtime/plan/mapped_file.h"
#include "runtime/plan/program.h"

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

struct PlanWeight {
  std::string_view name;
  WeightType type = WeightType::F32;
  bool packed = false; // as in format/panels.h; otherwise row-major f32
  std::vector<int64_t> shape;
  std::span<const std::byte> data;
  uint64_t checksum = 0;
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

/// All of a plan but its program. Views and spans point into the mapped file.
struct PlanInfo {
  std::string path;
  uint32_t formatVersion = 0;
  int64_t fileBytes = 0;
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
};

/// A plan file, mapped and checked. It never changes, so threads may share it.
class Plan {
public:
  /// Checks everything that docs/plan-format.md lists, without reading the weights.
  static Result<std::unique_ptr<Plan>> open(const std::string &path);

  const PlanInfo &info() const { return info_; }

  /// For describing the plan: its tensors are not bound.
  const Program &program() const { return program_; }

  /// The same program with tensors of its own, for an executor to bind. The plan must outlive it.
  Result<Program> instantiate() const;

  /// Reads every weight and compares its checksum.
  Status checkWeights() const;

private:
  Plan() = default;
  Status load();

  MappedFile file_;
  std::span<const std::byte> flatBuffer_;
  PlanInfo info_;
  Program program_;
};

} // namespace attnrt
