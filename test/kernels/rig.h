#pragma once

#include "test/kernels/target.h"

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

// The conformance suite's means of running the same seeded scenario on two backends.
namespace attnrt::test {

using Values = std::vector<float>;

/// A GPU rounds more operands than the CPU, and its bits depend on how a step is cut.
bool testsCuda();
/// Whether the backend under test is the CPU's that multiplies f16 weights and attention in 16
/// bits.
bool testsPairDots();

/// A backend, with the tensors, weights and pages of one scenario. Every buffer is its own exact
/// allocation, so that AddressSanitizer sees any overrun.
class Rig {
public:
  explicit Rig(const std::string &backend, int threads = 1);

  /// Standard normal values, with `gap` unused elements after each row.
  Tensor *tensor(const std::vector<int64_t> &shape, int64_t gap = 0);
  /// The same memory under other dimensions.
  Tensor *view(const Tensor *base, const std::vector<int64_t> &shape,
               const std::vector<int64_t> &strides, int64_t offset = 0);
  float *vector(int64_t size, float mean = 0, float deviation = 1);

  /// Random weights that keep a product's magnitude near its input's.
  Matrix matrix(WeightType type, int64_t rows, int64_t columns);
  /// element(row, column) is rounded to a float type, or is a quantised type's signed code under
  /// `scale`. A zero point is that of code 0, plus `shift`.
  Matrix matrix(WeightType type, int64_t rows, int64_t columns,
                const std::function<float(int64_t, int64_t)> &element,
                const std::function<float()> &scale, const std::function<float()> &shift = {});

  /// A copy in the layout of format/packed_rows.h.
  Matrix byRows(const Matrix &panels);

  MatrixStack stack(WeightType type, int64_t count, int64_t rows, int64_t columns);

  /// Pages for one sequence, filled with NaN so that reading an unwritten entry shows. `firstKey`
  /// frees those that lie wholly before it.
  class Pages {
  public:
    const BlockTable *table() const { return &table_; }
    void freeBefore(int64_t firstKey);

  private:
    friend Rig;
    std::vector<std::byte *> tokens_;
    std::vector<std::byte *> summaries_;
    BlockTable table_;
  };
  Pages &pages(const CacheLayer &layer, int64_t length);

  void run(const std::vector<Kernel> &program, const Step &step = {});

  bool isReference() const { return isReference_; }
  std::mt19937 &random() { return random_; }

private:
  std::byte *allocate(int64_t bytes, int fill);

  bool isReference_;
  Extents extents_;
  std::mt19937 random_{2024};
  std::vector<std::shared_ptr<void>> buffers_;
  std::deque<Tensor> tensors_;
  std::deque<Pages> pages_;
  std::unique_ptr<Target> target_; // last, since its work may still read the buffers
};

/// All weight types, or those that `wanted` picks.
std::vector<WeightType> weightTypes(bool (*wanted)(WeightType) = nullptr);

Values valuesOf(const Tensor *tensor);

/// Each run of `rowLength` values is within `tolerance` of the expected one, relative to its norm.
/// Infinities must be equal.
testing::AssertionResult rowsAgree(const Values &actual, const Values &expected, int64_t rowLength,
                                   double tolerance);

/// What f32 sums of some thousand terms may differ by from the reference's f64.
inline constexpr double kF32Tolerance = 1e-5;

/// Twice the expected effect of rounding the activations: to bf16, or to 255 levels within about
/// 2.6 standard deviations.
/// avx512bf16 rounds both them and f16 weights to bf16.
/// CUDA rounds them to the weights' 16-bit type, or both them and quantised weights to bf16.
double productTolerance(WeightType type);

/// Twice the expected effect of rounding the operands of both products to 16 bits, which CUDA and
/// avx512bf16 do unless the cache is f32. The latter's scores must be as exact as from f16.
double attentionTolerance(CacheType type, double scoreDeviation);

class Conformance : public testing::TestWithParam<std::string> {
protected:
  using Scenario = std::function<Values(Rig &)>;

  void SetUp() override;

  static testing::AssertionResult conforms(const Scenario &scenario, int64_t rowLength,
                                           double tolerance = kF32Tolerance);
};

} // namespace attnrt::test
