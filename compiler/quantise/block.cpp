#include "compiler/quantise/block.h"

#include "runtime/format/half.h"
#include "runtime/format/panels.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

// Lanes never mix and nothing is contracted, so the wider copies give the same bits.
#if defined(__x86_64__) && defined(__GLIBC__)
#define ATTNC_FOR_EACH_WIDTH [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define ATTNC_FOR_EACH_WIDTH
#endif

// Unrolled, a loop's sums stay in registers. GCC must vectorise first, and clang afterwards.
#ifdef __clang__
#define ATTNC_UNROLL_LANES _Pragma("unroll")
#else
#define ATTNC_UNROLL_LANES _Pragma("GCC unroll 16")
#endif

namespace attnc {
namespace {

using namespace attnrt;
using namespace attnrt::format;

/// Scales tried at once, so that there are enough independent sums to keep the adders busy.
constexpr int kTogether = 4;
constexpr int kLanes = kTogether * kPanelRows;

/// [kTogether][16 rows]
using Lanes = std::array<float, kLanes>;

/// The outcome of rounding a block with the scale of each lane.
struct alignas(64) Trial {
  Lanes scales;
  Lanes costs;
  /// [64 codes, in the order of rounding], each in units of the scale: the value less its code.
  std::array<Lanes, kBlockColumns> errors;
};

ATTNC_FOR_EACH_WIDTH void rotateRows(Block &block) {
  for (int half = 1; half < kBlockColumns; half *= 2)
    for (int first = 0; first < kBlockColumns; first += 2 * half)
      for (int i = first; i < first + half; ++i) {
        const PerRow a = block[i];
        const PerRow b = block[i + half];
        for (int row = 0; row < kPanelRows; ++row)
          block[i][row] = a[row] + b[row];
        for (int row = 0; row < kPanelRows; ++row)
          block[i + half][row] = a[row] - b[row];
      }
  static_assert(kBlockColumns == 8 * 8);
  for (PerRow &column : block)
    for (float &value : column)
      value /= 8;
}

/// Each row's value of largest magnitude. Rotation spreads a NaN to the first column, where this
/// keeps it.
PerRow findExtremes(const Block &block) {
  PerRow extremes = block[0];
  for (const PerRow &column : block)
    for (int row = 0; row < kPanelRows; ++row)
      extremes[row] = std::abs(column[row]) > std::abs(extremes[row]) ? column[row] : extremes[row];
  return extremes;
}

/// The levels reach further below 0 than above, so the scale's sign sends the extreme there.
float candidateScale(float extreme, const Levels &levels, int candidate) {
  const float spacing = (levels.outer - levels.inner) / static_cast<float>(levels.candidates - 1);
  const float scale = -extreme / (levels.inner + spacing * static_cast<float>(candidate));
  // Half a subnormal step rounds tiny scales up: rounded down, they would clip much of the block.
  return fromF16(toF16(scale + std::copysign(0x1p-25F, scale)));
}

/// For magnitudes below 2^22. Unlike std::rint, it vectorises without SSE4.
[[gnu::always_inline]] inline float roundToInteger(float value) {
  return (value + 0x1.8p23F) - 0x1.8p23F;
}

[[gnu::always_inline]] inline float inverseOf(float scale) { return scale == 0 ? 0 : 1 / scale; }

[[gnu::always_inline]] inline Lanes nearestLevels(const Lanes &wanted, const Levels &levels) {
  Lanes nearest;
  if (const float half = levels.half; levels.steps == 0) {
    for (int lane = 0; lane < kLanes; ++lane)
      nearest[lane] = std::min(std::max(roundToInteger(wanted[lane]), -half), half - 1);
    return nearest;
  }
  nearest.fill(levels.lowest);
  for (int step = 0; step < levels.steps; ++step) {
    const float threshold = levels.thresholds[step];
    const float rise = levels.rises[step];
    ATTNC_UNROLL_LANES
    for (int lane = 0; lane < kLanes; ++lane)
      nearest[lane] += wanted[lane] > threshold ? rise : 0;
  }
  return nearest;
}

/// Rounds `block` with each of `trial.scales`.
ATTNC_FOR_EACH_WIDTH void tryScales(const Block &block, const Feedback &feedback,
                                    const Levels &levels, Trial &trial) {
  Lanes inverses;
  for (int lane = 0; lane < kLanes; ++lane)
    inverses[lane] = inverseOf(trial.scales[lane]);
  Lanes costs{};
  for (int i = 0; i < kBlockColumns; ++i) {
    Lanes carried{};
    for (int j = 0; j < i; ++j) {
      const float carry = feedback.carry[Feedback::carryRow(i) + j];
      ATTNC_UNROLL_LANES
      for (int lane = 0; lane < kLanes; ++lane)
        carried[lane] += carry * trial.errors[j][lane];
    }
    Lanes values;
    for (int copy = 0; copy < kTogether; ++copy)
      std::ranges::copy(block[feedback.order[i]], values.begin() + copy * kPanelRows);
    Lanes wanted;
    for (int lane = 0; lane < kLanes; ++lane) {
      values[lane] *= inverses[lane];
      wanted[lane] = values[lane] + carried[lane];
    }
    const Lanes nearest = nearestLevels(wanted, levels);
    const float cost = feedback.cost[i];
    for (int lane = 0; lane < kLanes; ++lane) {
      costs[lane] += cost * ((wanted[lane] - nearest[lane]) * (wanted[lane] - nearest[lane]));
      trial.errors[i][lane] = values[lane] - nearest[lane];
    }
  }
  for (int lane = 0; lane < kLanes; ++lane)
    trial.costs[lane] = costs[lane] * (trial.scales[lane] * trial.scales[lane]);
}

} // namespace

Levels::Levels(WeightType type, Effort effort)
    : type(type), half(static_cast<float>(1 << (bitsOf(type) - 1))),
      inner(half - 0.75F - half / 32), outer(half + 10 / half),
      candidates(effort == Effort::Thorough ? 16 : 12) {
  const auto first = static_cast<int>(-half);
  for (int code = first; code < -first; ++code)
    codes[static_cast<uint8_t>(levelOf(type, code))] = static_cast<int8_t>(code);
  if (!encodingOf(type).tabulated)
    return;

  lowest = static_cast<float>(levelOf(type, first));
  steps = -2 * first - 1;
  for (int step = 0; step < steps; ++step) {
    const int below = levelOf(type, first + step);
    rises[step] = static_cast<float>(levelOf(type, first + step + 1) - below);
    thresholds[step] = static_cast<float>(below) + rises[step] / 2;
  }
  inner = -lowest * (0.94F - 0.4F / half);
  outer = -lowest * (1.08F + 0.8F / half);
  if (effort == Effort::Quick) // Searching a table takes longer than rounding does.
    candidates = 8;
}

Block loadBlock(std::span<const float> rows, int64_t columns, int64_t first) {
  Block block{};
  const int64_t width = lesser(kBlockColumns, columns - first);
  for (int64_t row = 0; row < std::ssize(rows) / columns; ++row)
    for (int64_t column = 0; column < width; ++column)
      block[column][row] = rows[row * columns + first + column];
  return block;
}

void rotate(Block &block) { rotateRows(block); }

std::optional<double> roundBlock(const Levels &levels, const Feedback &feedback, Block &block,
                                 std::byte *step) {
  const PerRow extremes = findExtremes(block);
  for (const float extreme : extremes)
    if (!std::isfinite(candidateScale(extreme, levels, 0)))
      return std::nullopt;

  PerRow bestCosts;
  bestCosts.fill(std::numeric_limits<float>::infinity());
  PerRow bestScales{};
  Block bestErrors{};
  Trial trial;
  for (int first = 0; first < levels.candidates; first += kTogether) {
    for (int lane = 0; lane < kLanes; ++lane)
      trial.scales[lane] =
          candidateScale(extremes[lane % kPanelRows], levels, first + lane / kPanelRows);
    tryScales(block, feedback, levels, trial);
    for (int row = 0; row < kPanelRows; ++row) {
      int best = row;
      for (int lane = row + kPanelRows; lane < kLanes; lane += kPanelRows)
        best = trial.costs[lane] < trial.costs[best] ? lane : best;
      if (trial.costs[best] >= bestCosts[row])
        continue;
      bestCosts[row] = trial.costs[best];
      bestScales[row] = trial.scales[best];
      for (int i = 0; i < kBlockColumns; ++i)
        bestErrors[i][row] = trial.errors[i][best];
    }
  }

  std::array<uint16_t, kPanelRows> scales;
  std::array<int8_t, kPanelRows * kBlockColumns> codes;
  for (int row = 0; row < kPanelRows; ++row) {
    scales[row] = toF16(bestScales[row]);
    const float inverse = inverseOf(bestScales[row]);
    for (int i = 0; i < kBlockColumns; ++i) {
      const int column = feedback.order[i];
      const float level = roundToInteger(block[column][row] * inverse - bestErrors[i][row]);
      codes[row * kBlockColumns + column] =
          levels.codes[static_cast<uint8_t>(static_cast<int>(level))];
      block[column][row] = level * bestScales[row];
    }
  }
  writeBlock(levels.type, scales.data(), codes.data(), step);
  return std::accumulate(bestCosts.begin(), bestCosts.end(), 0.0);
}

Error tooLargeToRound(int64_t first, int64_t columns) {
  return fail("has weights in columns {} to {} that are too large to quantise or not finite; use "
              "--weight-type bf16 or f32",
              first, lesser(first + kBlockColumns, columns) - 1);
}

} // namespace attnc
