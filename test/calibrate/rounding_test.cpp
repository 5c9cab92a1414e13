#include "compiler/calibrate/bit_budget.h"
#include "compiler/calibrate/matrix_feedback.h"
#include "compiler/quantise/quantise.h"
#include "test/api/harness.h"
#include "test/support/outcome.h"

#include <cmath>
#include <numeric>
#include <random>

namespace attnc {
namespace {

using attnrt::WeightType;
using attnrt::test::failsWith;
using attnrt::test::succeeded;
using attnrt::test::take;
using namespace attnrt::format;

using Bytes = std::vector<std::byte>;

/// Neither is whole blocks, panels or tiles.
constexpr int64_t kColumns = 330;
constexpr int64_t kRows = 19;

struct Rows {
  int64_t columns;
  std::vector<float> values;

  int64_t count() const { return std::ssize(values) / columns; }
  float *operator[](int64_t row) { return &values[row * columns]; }
};

/// Of unit variance. Each column has that correlation with the one before it.
Rows correlated(int64_t count, int64_t columns, float correlation, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Rows rows = {columns, std::vector<float>(count * columns)};
  for (int64_t i = 0; i < count * columns; ++i) {
    const float kept = i % columns == 0 ? 0 : correlation;
    rows.values[i] =
        (i > 0 ? kept * rows.values[i - 1] : 0) + std::sqrt(1 - kept * kept) * normal(random);
  }
  return rows;
}

class RoundingTest : public testing::Test {
protected:
  static Gram::Sum gramOf(Rows inputs, const Cores &cores) {
    Gram gram = take(Gram::create(inputs.columns, cores));
    const std::vector<float> ones(inputs.count(), 1);
    EXPECT_TRUE(gram.add(
        rowsAt(inputs.values.data(), inputs.count(), inputs.columns, inputs.columns), ones));
    return take(std::move(gram).finish());
  }

  attnrt::Result<Bytes> tryCalibrated(const Rows &inputs, const Cores &cores) {
    const auto feedback = MatrixFeedback::create(gramOf(inputs, cores), false, cores, lapack_);
    if (!feedback)
      return feedback.error();
    const auto read = [&](int64_t row, float *out) {
      std::copy_n(weights_[row], kColumns, out);
      return attnrt::Status();
    };
    Bytes packed(matrixBytes(kType, weights_.count(), kColumns));
    const auto cost = feedback->round({weights_.count(), kColumns, read}, kType, packed.data());
    if (!cost)
      return cost.error();
    return packed;
  }

  Bytes calibrated(const Rows &inputs) { return take(tryCalibrated(inputs, cores_)); }

  Bytes uncalibrated() {
    const Quantiser quantiser(kType, std::vector<float>(kColumns, 1));
    Bytes packed(matrixBytes(kType, kRows, kColumns));
    for (int64_t row = 0; row < kRows; row += kPanelRows)
      EXPECT_TRUE(quantiser.quantisePanel(
          std::span(weights_[row], attnrt::lesser(kPanelRows, kRows - row) * kColumns),
          &packed[matrixBytes(kType, row, kColumns)]));
    return packed;
  }

  /// The squared errors of the products, as a share of those without calibration.
  double errorShare(const Bytes &packed, Rows inputs) {
    const auto errorOf = [&](const Bytes &bytes) {
      double total = 0;
      std::vector<float> error(kColumns);
      for (int64_t row = 0; row < kRows; ++row) {
        unpackRow(kType, bytes.data(), kColumns, row, error.data());
        std::transform(error.begin(), error.end(), weights_[row], error.begin(), std::minus());
        for (int64_t i = 0; i < inputs.count(); ++i)
          total += std::pow(std::inner_product(error.begin(), error.end(), inputs[i], 0.0), 2);
      }
      return total;
    };
    return errorOf(packed) / errorOf(uncalibrated());
  }

  static constexpr WeightType kType = WeightType::Q5;
  const Cores cores_ = take(Cores::create(1));
  const Lapack lapack_ = take(Lapack::load());
  Rows weights_ = correlated(kRows, kColumns, 0, 1);
};

TEST_F(RoundingTest, TheGramMatrixIsTheSumOfWeightedOuterProducts) {
  // Small integers are exact in bf16, and so are their sums in any order.
  constexpr int64_t kCount = 1101;
  constexpr int64_t kWidth = 200;
  Rows inputs = correlated(kCount, kWidth, 0.5F, 2);
  for (float &value : inputs.values)
    value = std::round(3 * value);
  std::vector<float> factors(kCount, 1);
  factors[0] = factors[1050] = 4;
  Gram gram = take(Gram::create(kWidth, cores_));
  for (const auto &[first, count] : {std::pair(0, 700), std::pair(700, 401)})
    ASSERT_TRUE(succeeded(gram.add(rowsAt(inputs[first], count, kWidth, kWidth),
                                   std::span(factors).subspan(first, count))));
  const Gram::Sum sum = take(std::move(gram).finish());
  EXPECT_EQ(sum.rows, kCount);
  for (int64_t i = 0; i < 256; i += 3)
    for (int64_t j = i % 2; j <= i; j += 2) {
      double expected = 0;
      for (int64_t row = 0; row < kCount && i < kWidth; ++row)
        expected += factors[row] * factors[row] * inputs[row][i] * inputs[row][j];
      ASSERT_EQ(sum.lower.view()[i][j], expected) << i << ", " << j;
    }
}

TEST_F(RoundingTest, ErrorsGoWhereTheInputsAreSmall) {
  // Feedback leaves about the geometric mean of the eigenvalues for their mean: 1 - 0.9^2.
  const Bytes packed = calibrated(correlated(6000, kColumns, 0.9F, 3));
  EXPECT_LT(errorShare(packed, correlated(300, kColumns, 0.9F, 4)), 2 * 0.19);
}

TEST_F(RoundingTest, ErrorsAreUndoneInOtherBlocksAndTiles) {
  // No two columns of a block are correlated, and all are copies of the first 66.
  const auto repeating = [](int64_t count, unsigned seed) {
    Rows rows = correlated(count, kColumns, 0, seed);
    for (int64_t row = 0; row < count; ++row)
      for (int64_t column = 66; column < kColumns; ++column)
        rows[row][column] = rows[row][column - 66];
    return rows;
  };
  // At best, the last copy to be rounded leaves its own errors: a fifth.
  EXPECT_LT(errorShare(calibrated(repeating(6000, 5)), repeating(300, 6)), 0.3);
}

TEST_F(RoundingTest, TooFewRowsDoLittleHarm) {
  for (const int64_t count : {0, 1, 30, 330})
    EXPECT_LT(
        errorShare(calibrated(correlated(count, kColumns, 0, 7)), correlated(300, kColumns, 0, 8)),
        count == 1 ? 3 : 1.4)
        << count;
}

TEST_F(RoundingTest, OneMassiveActivationHidesNothing) {
  Rows inputs = correlated(6000, kColumns, 0.9F, 3);
  inputs[0][70] = 3e6F;
  inputs[0][200] = -1e6F;
  EXPECT_LT(errorShare(calibrated(inputs), correlated(300, kColumns, 0.9F, 4)), 2.5 * 0.19);
}

TEST_F(RoundingTest, ThreadsChangeNoBit) {
  weights_ = correlated(600, kColumns, 0, 9);
  const Rows inputs = correlated(500, kColumns, 0.9F, 10);
  EXPECT_EQ(calibrated(inputs), take(tryCalibrated(inputs, take(Cores::create(3)))));
}

TEST_F(RoundingTest, RefusesWhatIsNotFiniteOrTooLarge) {
  Rows inputs = correlated(50, kColumns, 0, 11);
  weights_[17][300] = 1e12F;
  EXPECT_TRUE(failsWith(tryCalibrated(inputs, cores_), "columns 256 to 319"));
  inputs[3][3] = std::nanf("");
  EXPECT_TRUE(failsWith(tryCalibrated(inputs, cores_), "not finite when the model runs"));
}

TEST(BitBudgetTest, BytesGoWhereEachSavesMost) {
  const std::vector<std::vector<Offer>> matrices = {{{100, 8}, {120, 2}, {140, 0.5}},
                                                    {{10, 2}, {12, 0.5}, {14, 0.125}},
                                                    {{10, 0}, {12, 0}},
                                                    {{10, 9}}};
  using Picks = std::vector<size_t>;
  EXPECT_EQ(spendBytes(matrices, 100), (Picks{0, 0, 0, 0}));
  EXPECT_EQ(spendBytes(matrices, 132), (Picks{0, 1, 0, 0}));
  EXPECT_EQ(spendBytes(matrices, 151), (Picks{0, 2, 0, 0}));
  EXPECT_EQ(spendBytes(matrices, 152), (Picks{1, 1, 0, 0}));
  EXPECT_EQ(spendBytes(matrices, 999), (Picks{2, 2, 0, 0}));
}

} // namespace
} // namespace attnc
