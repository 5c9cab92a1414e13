#pragma once

#include "compiler/calibrate/lapack.h"
#include "compiler/calibrate/scratch_file.h"
#include "compiler/weights/encoder.h"

#include <functional>
#include <map>

namespace attnc {

struct CalibrationJob {
  /// The model with weights that are near enough exact.
  std::string plan;
  /// One for each of its weights, with the type that it has without calibration.
  std::span<const WeightRecipe> recipes;
  /// Whether calibration may change a weight.
  std::function<bool(size_t weight)> isFree;
  /// The least that a matrix gets.
  attnrt::WeightType type = {};
  /// Without one, the model writes its own. `textName` is for errors.
  std::optional<std::string> text;
  std::string textName;
  std::filesystem::path scratchFolder;
  const char *scratchFlag = "";
  int threads = 1;
  /// With work in units of its own.
  std::function<void(int64_t done, int64_t total)> progress;
};

struct Calibration {
  struct Weight {
    attnrt::WeightType type = {};
    /// In `storage`.
    const std::byte *encoded = nullptr;
    /// What its rounding alone would cost with the least type, if that was measured.
    std::optional<double> divergence;
  };

  /// By index among the plan's. The others were not measured, and keep their recipes.
  std::map<size_t, Weight> weights;
  /// How many the model was measured on, and how many would have been best.
  int64_t tokens = 0;
  int64_t wantedTokens = 0;
  ScratchFile storage;
};

/// Rounds a model's matrices for the inputs that they meet, and chooses each one's type by what its
/// errors are measured to cost. docs/quantiser.md has the method.
attnrt::Result<Calibration> calibrate(const CalibrationJob &job, const Lapack &lapack);

} // namespace attnc
