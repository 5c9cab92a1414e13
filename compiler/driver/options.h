#pragma once

#include "runtime/format/types.h"
#include "runtime/support/json_field.h"

#include <filesystem>
#include <optional>
#include <vector>

namespace attnc {

enum class Emit : uint8_t { Attn, Plan };

/// What attnc's command line asks for; docs/attnc.md explains each.
struct CompileOptions {
  std::filesystem::path model;
  /// May be empty with `emit` or `explain`.
  std::filesystem::path output;
  /// Empty for the model's folder.
  std::filesystem::path checkpoint;
  bool randomWeights = false;
  int optLevel = 2;
  std::optional<attnrt::WeightType> weightType;
  std::optional<attnrt::CacheType> cacheType;
  std::optional<int64_t> slidingWindow;
  /// From --set, then --moba.
  std::vector<attnrt::Override> overrides;
  std::optional<Emit> emit;
  bool explain = false;
  /// Of a model or checkpoint that is given by name; empty for main.
  std::string revision;

  bool modelIsIr() const { return model.extension() == ".mlir"; }
  bool writesPlan() const { return !emit && !output.empty(); }
};

} // namespace attnc
