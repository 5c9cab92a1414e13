#include "runtime/backend/rows.h"
#include "runtime/format/panels.h"
#include "test/kernels/rig.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnrt::test {
namespace {

constexpr WeightType kFloatTypes[] = {WeightType::F32, WeightType::F16, WeightType::BF16};
const std::vector<WeightType> kIntegerTypes = weightTypes(format::isQuantised);
const std::vector<WeightType> kAllTypes = weightTypes();

Values product(Rig &rig, const Tensor *input, const Matrix &matrix) {
  const Tensor *out = rig.tensor({input->shape[0], matrix.rows}, 3);
  rig.run({kernel::Linear{.input = input, .matrix = matrix, .out = out}});
  return valuesOf(out);
}

/// Activations that int8 holds exactly: integers that reach 127 in each block, rotated if the
/// weights are.
Tensor *integerActivations(Rig &rig, WeightType type, int64_t tokens, int64_t columns,
                           const std::function<float(int64_t)> &value) {
  Tensor *input = rig.tensor({tokens, columns});
  const int64_t width = format::kBlockColumns / format::blocksInStep(type);
  for (int64_t first = 0; first < tokens * columns; first += width) {
    float *block = input->data + first;
    std::generate_n(block, width, [&] { return value(first / columns); });
    block[0] = block[0] < 0 ? -127 : 127;
    if (format::isRotated(type))
      format::hadamard(block, width);
  }
  return input;
}

TEST_P(Conformance, FloatProductsOfSmallIntegersAreExact) {
  for (const WeightType type : kFloatTypes)
    for (int64_t tokens = 1; tokens <= 14; ++tokens)
      for (const auto &[rows, columns] : {std::pair{1, 1}, {17, 63}, {48, 64}, {70, 129}})
        EXPECT_TRUE(conforms(
            [&, rows = rows, columns = columns](Rig &rig) {
              const auto small = [&](auto...) {
                return static_cast<float>(rig.random()() % 31) - 15;
              };
              const Tensor *input = rig.tensor({tokens, columns}, 1);
              for (int64_t t = 0; t < tokens; ++t)
                std::generate_n(rowAt(*input, t), columns, small);
              return product(rig, input, rig.matrix(type, rows, columns, small, {}));
            },
            rows, 0))
            << encodingOf(type).name << ", " << tokens << " x " << rows << " x " << columns;
}

TEST_P(Conformance, IntegerProductsAreExact) {
  for (const WeightType type : kIntegerTypes)
    for (int64_t tokens = 1; tokens <= 14; ++tokens)
      EXPECT_TRUE(conforms(
          [&](Rig &rig) {
            const auto within = [&](int least, int most) {
              return static_cast<float>(std::uniform_int_distribution(least, most)(rig.random()));
            };
            const int levels = 1 << (format::bitsOf(type) - 1);
            const Tensor *input = integerActivations(rig, type, tokens, 192,
                                                     [&](int64_t) { return within(-127, 127); });
            return product(rig, input,
                           rig.matrix(
                               type, 43, 192, [&](auto...) { return within(-levels, levels - 1); },
                               [&] { return within(-2, 2); }, [&] { return within(-3, 3); }));
          },
          43, 0))
          << encodingOf(type).name << ", " << tokens << " tokens";
}

TEST_P(Conformance, ExtremeIntegersDoNotSaturate) {
  for (const WeightType type : kIntegerTypes)
    for (const int64_t tokens : {1, 2, 12}) {
      Rig rig(GetParam());
      std::vector<int> codes(1 << format::bitsOf(type));
      std::iota(codes.begin(), codes.end(), -std::ssize(codes) / 2);
      const auto level = [&](int code) { return format::levelOf(type, code); };
      const auto extremes = std::ranges::minmax(codes, {}, level);
      const auto activation = [](int64_t token) { return token % 2 == 0 ? 127.0F : -127.0F; };
      const auto code = [&](int64_t row, int64_t) {
        return row % 2 == 0 ? extremes.min : extremes.max;
      };
      const Tensor *input = integerActivations(rig, type, tokens, 256, activation);
      const Values out = product(rig, input, rig.matrix(type, 32, 256, code, [] { return 1.0F; }));
      for (int64_t i = 0; i < tokens * 32; ++i)
        ASSERT_EQ(out[i], 256 * activation(i / 32) * level(code(i % 32, 0)))
            << encodingOf(type).name;
    }
}

TEST_P(Conformance, LinearAppliesEveryCombinationOfFusions) {
  for (const WeightType type : kAllTypes)
    for (int fusions = 0; fusions < 16; ++fusions)
      EXPECT_TRUE(conforms(
          [&](Rig &rig) {
            kernel::Linear linear = {.input = rig.tensor({5, 75}, 2), .alpha = 0.75F};
            linear.swiglu = (fusions & 1) != 0;
            if (fusions % 3 == 0)
              linear.gating = {GateFunction::Gelu, 1.2F, 1.5F, 1};
            linear.matrix = rig.matrix(type, linear.swiglu ? 96 : 41, 75);
            linear.out = rig.tensor({5, 41}, 5);
            if ((fusions & 2) != 0)
              linear.norm = {rig.vector(75, 1, 0.2F), 0.3F};
            if ((fusions & 4) != 0)
              linear.bias = rig.vector(linear.matrix.rows);
            if ((fusions & 8) != 0)
              linear.residual = linear.swiglu ? rig.tensor({5, 41}) : linear.out;
            rig.run({linear});
            return valuesOf(linear.out);
          },
          5 * 41, productTolerance(type)))
          << encodingOf(type).name << ", fusions " << fusions;
}

/// A gated MLP on rows [first, first + tokens) of a fixed input.
Values mlp(Rig &rig, WeightType type, int64_t first, int64_t tokens, bool oneProgram) {
  const Tensor *input = rig.view(rig.tensor({110, 70}), {tokens, 70}, {70, 1}, first * 70);
  kernel::Linear up = {.input = input, .matrix = rig.matrix(type, 320, 70), .swiglu = true};
  kernel::Linear down = {.matrix = rig.matrix(type, 70, 150), .residual = input};
  down.input = up.out = rig.tensor({tokens, 150});
  down.out = rig.tensor({tokens, 70});
  if (oneProgram) {
    rig.run({up, down});
  } else {
    rig.run({up});
    rig.run({down});
  }
  return valuesOf(down.out);
}

TEST_P(Conformance, LinearGivesTheSameBitsHoweverItIsCut) {
  for (const WeightType type : kAllTypes) {
    SCOPED_TRACE(encodingOf(type).name);
    EXPECT_TRUE(conforms([&](Rig &rig) { return mlp(rig, type, 0, 110, true); }, 110 * 70,
                         productTolerance(type)));
    if (testsCuda())
      continue; // which makes no such promise
    Rig alone(GetParam());
    const Values whole = mlp(alone, type, 0, 110, false);
    Rig pair(GetParam(), 2); // whose threads each take half of the tokens
    EXPECT_EQ(mlp(pair, type, 0, 110, true), whole);
    int64_t first = 0;
    for (const int64_t tokens : {1, 2, 3, 8, 13, 83}) {
      Rig rig(GetParam(), 1 + static_cast<int>(tokens % 4));
      EXPECT_EQ(mlp(rig, type, first, tokens, true),
                Values(whole.begin() + first * 70, whole.begin() + (first + tokens) * 70));
      first += tokens;
    }
  }
}

TEST_P(Conformance, WideningWeightsOnceChangesNoBit) {
  if (testsCuda())
    GTEST_SKIP() << "a promise of the CPU's";
  // Enough strips and tokens for that, and columns for two pieces. The last panel is partial and
  // has no partner.
  Rig rig(GetParam());
  const Tensor *input = rig.tensor({110, 1091});
  for (const WeightType type : {WeightType::F16, WeightType::BF16}) {
    const Matrix matrix = rig.matrix(type, 523, 1091);
    const Values whole = product(rig, input, matrix);
    EXPECT_EQ(product(rig, rig.view(input, {5, 1091}, {1091, 1}, 105 * 1091), matrix),
              Values(whole.begin() + 105 * 523, whole.end()));
  }
}

TEST_P(Conformance, OneTokenIsNormalisedOverAllItsColumnsOnce) {
  for (const WeightType type : kIntegerTypes)
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          kernel::Linear linear = {.input = rig.tensor({1, 600}),
                                   .matrix = rig.matrix(type, 40, 600)};
          linear.norm = {rig.vector(600, 1, 0.2F), 0.3F};
          linear.out = rig.tensor({1, 40});
          rig.run({linear});
          return valuesOf(linear.out);
        },
        40, productTolerance(type)))
        << encodingOf(type).name;
}

TEST_P(Conformance, AnOutlierCoarsensOnlyItsOwnSmallBlock) {
  for (const WeightType type : weightTypes(format::isUnrotated))
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          const Tensor *input = rig.tensor({3, 64});
          input->data[5] = input->data[64 + 5] = input->data[128 + 31] = 1e4F;
          int blocks = 0;
          const auto code = [&](auto...) { return static_cast<float>(rig.random()() % 16) - 8; };
          const auto secondBlockOnly = [&] { return static_cast<float>(blocks++ % 2); };
          return product(rig, input, rig.matrix(type, 48, 64, code, secondBlockOnly));
        },
        48, productTolerance(type)))
        << encodingOf(type).name;
}

TEST_P(Conformance, EmbeddingsAreReadInEveryType) {
  const std::vector<int32_t> tokens = {36, 0, 17};
  for (const WeightType type : kAllTypes)
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          const kernel::Embed embed = {.table = rig.matrix(type, 37, 107),
                                       .out = rig.tensor({3, 107})};
          rig.run({embed}, {.tokens = tokens});
          return valuesOf(embed.out);
        },
        107, kF32Tolerance))
        << encodingOf(type).name;
}

TEST_P(Conformance, APartOfAnEmbeddingGivesZerosForOtherTokens) {
  const std::vector<int32_t> tokens = {15, 16, 52, 53};
  Rig rig(GetParam());
  const Matrix table =
      rig.matrix(WeightType::F32, 37, 2,
                 [](int64_t row, int64_t column) { return row + 1 + column * 100; }, {});
  const Tensor *out = rig.tensor({4, 2});
  rig.run({kernel::Embed{.table = table, .out = out, .firstToken = 16, .allTokens = 60}},
          {.tokens = tokens});
  EXPECT_EQ(valuesOf(out), Values({0, 0, 1, 101, 37, 137, 0, 0}));
}

TEST_P(Conformance, LinearDoesNotHideNonFiniteInput) {
  for (const WeightType type : kAllTypes)
    for (const float poison : {NAN, INFINITY}) {
      Rig rig(GetParam());
      const Tensor *input = rig.tensor({2, 100});
      input->data[170] = poison;
      const Values out = product(rig, input, rig.matrix(type, 20, 100));
      for (int64_t i = 0; i < 40; ++i)
        EXPECT_EQ(std::isfinite(out[i]), i < 20) << encodingOf(type).name;
    }
}

} // namespace
} // namespace attnrt::test
