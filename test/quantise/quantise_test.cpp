#include "compiler/quantise/quantise.h"

#include "runtime/format/panels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

namespace attnc {
namespace {

using attnrt::WeightType;
using namespace attnrt::format;
using Floats = std::vector<float>;

Floats gaussian(int64_t count, float deviation = 0.02F) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, deviation);
  Floats values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

/// Entry (i, j) of the orthonormal Hadamard matrix of order 64.
double hadamardEntry(unsigned i, unsigned j) { return std::popcount(i & j) % 2 ? -0.125 : 0.125; }

/// The weighted squared error of `rounded` as a share of the weights' own power.
double relativeError(const Floats &weights, const Floats &rounded, const Floats &importance) {
  double error = 0;
  double power = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    error += importance[i % importance.size()] * std::pow(double{rounded[i]} - weights[i], 2);
    power += importance[i % importance.size()] * std::pow(double{weights[i]}, 2);
  }
  return error / power;
}

/// The textbook method: in blocks of 64, the value of largest magnitude gets the lowest code.
Floats roundToNearest(Floats values, double half) {
  for (size_t first = 0; first < values.size(); first += 64) {
    const auto block = std::span(values).subspan(first, 64);
    const double scale = std::ranges::max(block, {}, [](float x) { return std::abs(x); }) / -half;
    for (float &value : block)
      value = static_cast<float>(scale * std::min(std::round(value / scale), half - 1));
  }
  return values;
}

class QuantiseTest : public testing::TestWithParam<WeightType> {
protected:
  static double half() { return std::ldexp(1.0, bitsOf(GetParam()) - 1); }

  /// Of Gaussian values when the largest of 64, whose mean square is 6.9, spans half the codes and
  /// errors are uniform within a step.
  static double uniformError() { return 6.9 / (half() * half()) / 12; }

  static std::vector<std::byte> pack(const Floats &weights, const Floats &importance) {
    const Quantiser quantiser(GetParam(), importance);
    const int64_t columns = std::ssize(importance);
    const int64_t rows = std::ssize(weights) / columns;
    std::vector<std::byte> packed(matrixBytes(GetParam(), rows, columns), std::byte{0x7C});
    for (int64_t row = 0; row < rows; row += kPanelRows) {
      const auto panel = std::span(weights).subspan(
          row * columns, attnrt::lesser(kPanelRows, rows - row) * columns);
      EXPECT_TRUE(quantiser.quantisePanel(panel, &packed[matrixBytes(GetParam(), row, columns)]));
    }
    return packed;
  }

  static Floats roundTrip(const Floats &weights, const Floats &importance) {
    const std::vector<std::byte> packed = pack(weights, importance);
    const int64_t columns = std::ssize(importance);
    Floats rounded(weights.size());
    for (int64_t row = 0; row < std::ssize(weights) / columns; ++row)
      unpackRow(GetParam(), packed.data(), columns, row, &rounded[row * columns]);
    return rounded;
  }

  static double error(const Floats &weights, const Floats &importance) {
    return relativeError(weights, roundTrip(weights, importance), importance);
  }
};

TEST_P(QuantiseTest, GaussianErrorIsBetweenShannonsBoundAndRoundingToNearest) {
  const Floats weights = gaussian(64 * 1024);
  const Floats alike(1024, 1);
  const double nearest = relativeError(weights, roundToNearest(weights, half()), alike);
  const double ours = error(weights, alike);
  EXPECT_NEAR(nearest / uniformError(), 1, 0.05);
  EXPECT_LT(ours, 0.93 * nearest);
  // Scalar quantisers lose a factor of pi * e / 6 on the bound; the scale adds a quarter of a bit.
  EXPECT_GT(ours,
            std::numbers::pi * std::numbers::e / 6 * std::exp2(-2 * (bitsOf(GetParam()) + 0.25)));
}

TEST_P(QuantiseTest, StoresTheRotatedBlock) {
  // Row r is column r of H, so its rotation is one spike.
  Floats weights(16 * 64);
  for (unsigned i = 0; i < weights.size(); ++i)
    weights[i] = static_cast<float>(hadamardEntry(i / 64, i % 64));
  const std::vector<std::byte> step = pack(weights, Floats(64, 1));
  for (int row = 0; row < 16; ++row)
    for (int column = 0; column < 64; ++column)
      EXPECT_EQ(readCode(GetParam(), step.data(), row, column) != 0, row == column);
}

TEST_P(QuantiseTest, AnOutlierDoesNotCoarsenItsBlock) {
  Floats weights = gaussian(32 * 512);
  for (size_t i = 5; i < weights.size(); i += 64)
    weights[i] = 0.2F;
  const Floats alike(512, 1);
  EXPECT_LT(error(weights, alike),
            0.25 * relativeError(weights, roundToNearest(weights, half()), alike));
}

TEST_P(QuantiseTest, FeedbackSparesImportantColumns) {
  const Floats weights = gaussian(64 * 256);
  const Floats alike(256, 1);
  Floats importance = alike;
  for (const int column : {3, 70, 101, 130, 160, 191, 255})
    importance[column] = 1000;
  const Floats steered = roundTrip(weights, importance);
  const Floats plain = roundTrip(weights, alike);
  EXPECT_LT(relativeError(weights, steered, importance),
            0.1 * relativeError(weights, plain, importance));
  EXPECT_LT(relativeError(weights, steered, alike), 1.5 * relativeError(weights, plain, alike));
}

TEST_P(QuantiseTest, WrongImportanceCostsAtMostOneBit) {
  const Floats weights = gaussian(1024 * 256);
  for (const int period : {2, 3, 7, 64}) {
    Floats importance(256, 1e30F);
    Floats neglected(256, 0);
    for (int column = 0; column < 256; column += period) {
      importance[column] = 1e-30F;
      neglected[column] = 1;
    }
    EXPECT_LT(relativeError(weights, roundTrip(weights, importance), neglected), 4 * uniformError())
        << period;
  }
}

TEST_P(QuantiseTest, TakesAnyShape) {
  constexpr int kMatrices = 16;
  for (const int64_t columns : {1, 2, 31, 63, 64, 65, 127, 128, 130})
    for (const int64_t rows : {1, 15, 16, 17}) {
      // One small matrix is too few values to judge by.
      const Floats weights = gaussian(kMatrices * rows * columns);
      const Floats alike(columns, 1);
      Floats rounded;
      for (auto first = weights.begin(); first != weights.end(); first += rows * columns)
        std::ranges::copy(roundTrip({first, first + rows * columns}, alike),
                          std::back_inserter(rounded));
      EXPECT_LT(relativeError(weights, rounded, alike), 1.1 * uniformError())
          << rows << " x " << columns;
    }
}

TEST_P(QuantiseTest, MissingRowsAreZero) {
  const std::vector<std::byte> panel = pack(gaussian(3 * 70), Floats(70, 1));
  for (int row = 3; row < 16; ++row) {
    Floats values(70, 1);
    unpackRow(GetParam(), panel.data(), 70, row, values.data());
    EXPECT_EQ(values, Floats(70, 0));
  }
}

TEST_P(QuantiseTest, ARowDoesNotDependOnItsNeighbours) {
  // So merging matrices, which moves rows between panels, changes no weight.
  const Floats weights = gaussian(20 * 100);
  Floats importance(100, 1);
  importance[9] = 50;
  const Floats all = roundTrip(weights, importance);
  EXPECT_EQ(roundTrip({weights.begin() + 700, weights.end()}, importance),
            Floats(all.begin() + 700, all.end()));
}

TEST_P(QuantiseTest, ZerosStayZero) {
  EXPECT_EQ(roundTrip(Floats(16 * 64, 0), Floats(64, 1)), Floats(16 * 64, 0));
}

TEST_P(QuantiseTest, TinyBlocksAreAsExactAsTheSmallestScaleAllows) {
  const Floats alike(64, 1);
  for (const float deviation : {1e-4F, 1e-5F, 1e-6F, 2e-7F, 1e-8F, 1e-20F, 1e-42F}) {
    const double stepError = std::pow(0x1p-24 / deviation, 2) / 12;
    EXPECT_LE(error(gaussian(64 * 64, deviation), alike),
              std::min(1.0, 2 * (uniformError() + stepError)))
        << deviation;
  }
}

TEST_P(QuantiseTest, LargeWeightsFit) {
  EXPECT_LT(error(gaussian(64 * 64, 50000), Floats(64, 1)), uniformError());
}

TEST_P(QuantiseTest, RefusesWhatNoScaleCanHold) {
  const Quantiser quantiser(GetParam(), Floats(100, 1));
  std::vector<std::byte> panel(panelBytes(GetParam(), 100));
  using Limits = std::numeric_limits<float>;
  for (const float bad : {1e9F, -Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    Floats weights = gaussian(16 * 100);
    weights[777] = bad;
    const attnrt::Status status = quantiser.quantisePanel(weights, panel.data());
    ASSERT_FALSE(status) << bad;
    EXPECT_NE(status.error().message.find("columns 64 to 99"), std::string::npos);
  }
}

INSTANTIATE_TEST_SUITE_P(, QuantiseTest,
                         testing::Values(WeightType::Q8, WeightType::Q6, WeightType::Q5,
                                         WeightType::Q4),
                         [](const auto &info) { return "q" + std::to_string(bitsOf(info.param)); });

class TableTest : public QuantiseTest {};

TEST_P(TableTest, BeatsTheBestQuantiserWithOneScaleForAll) {
  // Max's least squared errors for 8 and 16 levels of a normal variable.
  const double lloydMax = GetParam() == WeightType::Q3 ? 0.03455 : 0.009501;
  const double ours = error(gaussian(64 * 1024), Floats(1024, 1));
  EXPECT_LT(ours, 0.83 * lloydMax);
  EXPECT_GT(ours, std::exp2(-2 * (bitsOf(GetParam()) + 0.25)));
}

TEST_P(TableTest, FeedbackSparesImportantColumns) {
  const Floats weights = gaussian(64 * 256);
  Floats importance(256, 1);
  for (const int column : {3, 70, 101, 130, 160, 191, 255})
    importance[column] = 1000;
  EXPECT_LT(error(weights, importance),
            0.1 * relativeError(weights, roundTrip(weights, Floats(256, 1)), importance));
}

TEST_P(TableTest, ZerosStayZero) {
  EXPECT_EQ(roundTrip(Floats(3 * 70, 0), Floats(70, 1)), Floats(3 * 70, 0));
}

INSTANTIATE_TEST_SUITE_P(, TableTest, testing::Values(WeightType::Q4N, WeightType::Q3),
                         [](const auto &info) { return encodingOf(info.param).name; });

TEST(FeedbackTest, CompletesTheSquaresOfTheWeightedError) {
  Floats importance = gaussian(64, 1);
  for (float &value : importance)
    value = 1 + value * value;
  importance[40] = 300;
  const Feedback feedback(importance);

  const Floats errors = gaussian(5 * 64, 1);
  for (size_t first = 0; first < errors.size(); first += 64) {
    const float *error = &errors[first];
    double weighted = 0;
    double squares = 0;
    for (int i = 0; i < 64; ++i) {
      double unrotated = 0;
      for (int j = 0; j < 64; ++j)
        unrotated += hadamardEntry(i, j) * error[j];
      weighted += importance[i] * unrotated * unrotated;
      double term = error[feedback.order[i]];
      for (int j = 0; j < i; ++j)
        term += double{feedback.carry[Feedback::carryRow(i) + j]} * error[feedback.order[j]];
      squares += feedback.cost[i] * term * term;
    }
    // Costs are in units of an eighth of the least importance.
    EXPECT_NEAR(squares / 8 * std::ranges::min(importance) / weighted, 1, 1e-4);
  }
}

} // namespace
} // namespace attnc
