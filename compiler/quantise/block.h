#pragma once

#include "attnrt/result.h"
#include "compiler/quantise/feedback.h"
#include "runtime/format/panels.h"

#include <optional>

// One step of a quantised panel, from weights to bytes.
namespace attnc {

using PerRow = std::array<float, attnrt::format::kPanelRows>;
/// [64 columns][16 rows]: loops run along the rows, which is what vectorises.
struct alignas(64) Block : std::array<PerRow, attnrt::format::kBlockColumns> {};

/// The columns from `first` on of `rows[1 to 16][columns]`. What is missing is 0.
Block loadBlock(std::span<const float> rows, int64_t columns, int64_t first);

/// format::hadamard on each row.
void rotate(Block &block);

/// How many scales are tried.
enum class Effort : bool { Quick, Thorough };

/// What the codes of a rotated type stand for, in units of the scale, and which scales to try.
struct Levels {
  Levels(attnrt::WeightType type, Effort effort);

  attnrt::WeightType type;
  /// Signed codes run from -half to half - 1.
  float half;
  /// The scales put a block's extreme from a little inside the lowest level to a little beyond.
  float inner;
  float outer;
  int candidates;
  /// With a table, a value's level is `lowest` plus the rise of each threshold that it is above.
  int steps = 0;
  float lowest = 0;
  std::array<float, 15> thresholds{};
  std::array<float, 15> rises{};
  /// Each level's signed code, by the level's low byte.
  std::array<int8_t, 256> codes{};
};

/// Writes `step` with the scale that costs each row least, and leaves in the rotated `block` what
/// the step stands for. Returns the cost of all its errors, or nothing if a value is not finite or
/// too large for an f16 scale.
std::optional<double> roundBlock(const Levels &levels, const Feedback &feedback, Block &block,
                                 std::byte *step);

/// For that failure, in the block from column `first`. It continues a sentence that starts with the
/// tensor's name.
attnrt::Error tooLargeToRound(int64_t first, int64_t columns);

} // namespace attnc
