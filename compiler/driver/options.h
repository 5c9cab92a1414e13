#pragma once

#include "compiler/calibrate/sparsity_settings.h"
#include "runtime/format/types.h"
#include "runtime/support/json_field.h"

#include <filesystem>
#include <optional>
#include <vector>

namespace attnc {

enum class Emit : uint8_t { Attn, Plan };

enum class Command : uint8_t { Compile, CompileOnce, Download, ListCache, ClearCache };

/// A folder, or before it is located perhaps a name on the hub.
struct AdapterChoice {
  std::filesystem::path place;
  double scale = 1;
};

/// What attnc's command line asks for; docs/attnc.md explains each.
struct CompileOptions {
  Command command = Command::Compile;
  std::filesystem::path model;
  /// Empty unless the command is Compile, and then it may be with `emit` or `explain`.
  std::filesystem::path output;
  /// Empty for the model's folder.
  std::filesystem::path checkpoint;
  std::vector<AdapterChoice> adapters;
  bool randomWeights = false;
  int optLevel = 2;
  std::optional<attnrt::WeightType> weightType;
  /// The file of --calibrate; empty for text that the model writes.
  std::optional<std::filesystem::path> calibration;
  std::optional<SparsitySettings> sparsity;
  /// Keeps a ReLU network dense.
  bool noSparsity = false;
  int64_t ranks = 1;
  std::optional<attnrt::CacheType> cacheType;
  std::optional<int64_t> slidingWindow;
  /// From --set, then --moba and --sketch.
  std::vector<attnrt::Override> overrides;
  std::optional<Emit> emit;
  bool explain = false;
  /// Of a model or checkpoint that is given by name; empty for main.
  std::string revision;
  bool update = false;
  /// Default: one for each processor.
  std::optional<int> threads;
  /// The flags that shape the plan, as words of a shell, in a fixed order.
  std::string planFlags;

  bool modelIsIr() const { return model.extension() == ".mlir"; }
  bool writesPlan() const { return !emit && !output.empty(); }
  bool needsWeights() const {
    return !randomWeights && (writesPlan() || command != Command::Compile);
  }
};

} // namespace attnc
