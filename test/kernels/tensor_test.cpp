// The unfused kernels that do not use the cache.

#include "test/kernels/rig.h"

#include <cmath>

namespace attnrt::test {
namespace {

/// Around one, two and four of the widest vectors.
constexpr int64_t kLengths[] = {1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 100, 1000};

Values outputOf(Rig &rig, const auto &kernel, const Step &step = {}) {
  rig.run({kernel}, step);
  return valuesOf(kernel.out);
}

TEST_P(Conformance, RowwiseKernels) {
  using kernel::Binary;
  using kernel::Unary;
  for (const int64_t n : kLengths) {
    SCOPED_TRACE(n);
    const auto check = [&](const auto &make) {
      return conforms(
          [&](Rig &rig) {
            const Tensor *input = rig.tensor({3, 4, n}, 1);
            const Tensor *out = rig.tensor({3, 4, n}, 2);
            return outputOf(rig, make(rig, input, out));
          },
          n);
    };
    EXPECT_TRUE(check([&](Rig &rig, auto in, auto out) {
      return kernel::RmsNorm{in, {rig.vector(n), 0.1F}, out};
    }));
    EXPECT_TRUE(
        check([](Rig &, auto in, auto out) { return Unary{Unary::Kind::Scale, in, 0.3F, out}; }));
    for (const Unary::Kind kind : {Unary::Kind::Silu, Unary::Kind::Relu, Unary::Kind::Gelu})
      EXPECT_TRUE(check([&](Rig &, auto in, auto out) { return Unary{kind, in, 1, out}; }));
    for (const float cap : {0.01F, 1.0F, 50.0F})
      EXPECT_TRUE(check(
          [&](Rig &, auto in, auto out) { return Unary{Unary::Kind::SoftCap, in, cap, out}; }));
    for (const auto kind : {Binary::Kind::Add, Binary::Kind::Mul})
      EXPECT_TRUE(check([&](Rig &rig, auto in, auto out) {
        return Binary{kind, in, rig.tensor({3, 4, n}), out};
      }));
    EXPECT_TRUE(check(
        [&](Rig &rig, auto in, auto out) { return kernel::BiasAdd{in, rig.vector(n), out}; }));
    EXPECT_TRUE(check([&](Rig &rig, auto in, auto out) {
      return kernel::RmsNorm{
          in, {rig.vector(n), 0.1F}, out, n % 2 == 0 ? out : rig.tensor({3, 4, n})};
    }));
    EXPECT_TRUE(
        check([](Rig &rig, auto in, auto out) { return kernel::ScaleBy{in, rig.vector(1), out}; }));
    EXPECT_TRUE(check([](Rig &, auto in, auto out) { return kernel::Softmax{in, out}; }));
    EXPECT_TRUE(check([&](Rig &rig, auto in, auto out) {
      return kernel::Softmax{in, out, rig.vector(3), rig.tensor({3, 4, n}, 3)};
    }));
    EXPECT_TRUE(check([&](Rig &rig, auto in, auto out) {
      return kernel::LayerNorm{in, {rig.vector(n), 0.1F}, rig.vector(n), out};
    }));
    for (int form = 0; form < 8; ++form)
      EXPECT_TRUE(n < 2 || check([&](Rig &rig, auto in, auto out) {
                    return kernel::Rope{in,
                                        rig.tensor({3, (n + 2) / 4 * 2}),
                                        out,
                                        (form & 1) != 0,
                                        (form & 2) != 0,
                                        (form & 4) != 0};
                  }));
    if (n % 2 == 0) {
      EXPECT_TRUE(check(
          [&](Rig &rig, auto in, auto out) { return kernel::Rope{in, rig.tensor({3, n}), out}; }));
    }
  }
}

TEST_P(Conformance, ResidualStreams) {
  for (const auto &[count, width] :
       {std::pair<int64_t, int64_t>{1, 5}, {4, 33}, {8, 7}, {3, 600}}) {
    const int64_t logits = count * (count + 2);
    for (const int64_t given : {count, logits})
      EXPECT_TRUE(conforms(
          [&, count = count, width = width](Rig &rig) {
            return outputOf(rig,
                            kernel::MergeStreams{rig.tensor({3, count * width}, 1),
                                                 rig.tensor({3, given}, 2), rig.vector(3),
                                                 rig.vector(given), 0.01F, rig.tensor({3, width})});
          },
          width))
          << count;
    for (const int64_t iterations : {1, 2, 20})
      EXPECT_TRUE(conforms(
          [&, count = count, width = width](Rig &rig) {
            return outputOf(rig, kernel::UpdateStreams{rig.tensor({3, count * width}, 1),
                                                       rig.tensor({3, logits}, 2), rig.vector(3, 2),
                                                       rig.vector(logits),
                                                       rig.tensor({3, width}, 1), 0.01F, iterations,
                                                       rig.tensor({3, count * width})});
          },
          count * width))
          << count << " in " << iterations;
  }
}

TEST_P(Conformance, WideHeadsAreProjected) {
  for (const WeightType type : {WeightType::F32, WeightType::Q4})
    for (const int64_t tokens : {1, 13})
      EXPECT_TRUE(conforms(
          [&](Rig &rig) {
            return outputOf(rig, kernel::HeadLinear{rig.tensor({tokens, 3, 1100}, 1),
                                                    rig.stack(type, 3, 40, 1100),
                                                    rig.tensor({tokens, 3, 40})});
          },
          3 * 40, productTolerance(type)));
}

constexpr Gating kGatings[] = {{},
                               {GateFunction::Gelu},
                               {GateFunction::Sigmoid},
                               {GateFunction::Silu, 1.702F, 0.8F, 1},
                               {.function = GateFunction::Relu, .threshold = 0.3F},
                               {GateFunction::Drelu}};

TEST_P(Conformance, GatesOfEveryKind) {
  for (const Gating &gating : kGatings)
    for (const int64_t n : {2, 17, 100})
      for (const int64_t gates : {int64_t{1}, n})
        EXPECT_TRUE(conforms(
            [&](Rig &rig) {
              const Tensor *out = rig.tensor({3, 4, n}, 2);
              return outputOf(rig, kernel::Gate{rig.tensor({3, 4, gates}, 1), rig.tensor({3, 4, n}),
                                                n == 17 ? out : nullptr, gating, out});
            },
            4 * n))
            << int(gating.function) << ", " << gates << " gates of " << n;
}

TEST_P(Conformance, GatesSurviveExtremeArgumentsAndKeepANan) {
  for (const Gating &gating : kGatings) {
    Rig rig(GetParam());
    const Tensor *gate = rig.tensor({1, 6});
    const Tensor *up = rig.tensor({1, 6});
    std::ranges::copy(Values{-1e30F, -100, 100, 1e30F, NAN, 1}, gate->data);
    std::ranges::copy(Values{0.5F, 0.5F, 0.5F, 0.5F, 0.5F, NAN}, up->data);
    const Values out = outputOf(rig, kernel::Gate{gate, up, nullptr, gating, rig.tensor({1, 6})});
    EXPECT_NEAR(out[0], 0, 1e-30);
    EXPECT_NEAR(out[1], 0, 1e-30);
    EXPECT_TRUE(out[2] > 0 && out[3] >= out[2] && std::isfinite(out[3]));
    EXPECT_TRUE(std::isnan(out[4]) && std::isnan(out[5]));
  }
}

TEST_P(Conformance, ExponentialsSurviveExtremeArguments) {
  const Values arguments = {-3e38F, -1e4F, -90, -20, 0, 20, 90, 1e4F, 3e38F};
  Rig rig(GetParam());
  const Tensor *input = rig.tensor({1, 1, 9});
  const Tensor *out = rig.tensor({1, 1, 9});
  std::ranges::copy(arguments, input->data);
  const Values silu = outputOf(rig, kernel::Unary{kernel::Unary::Kind::Silu, input, 1, out});
  for (size_t i = 0; i < arguments.size(); ++i) {
    const double expected = arguments[i] / (1 + std::exp(-double{arguments[i]}));
    EXPECT_NEAR(silu[i], expected, 1e-30 + 1e-5 * std::abs(expected)) << arguments[i];
  }
  EXPECT_EQ(outputOf(rig, kernel::Softmax{input, out}), Values({0, 0, 0, 0, 0, 0, 0, 0, 1}));
}

TEST_P(Conformance, GemmReadsEveryLayout) {
  for (const auto &[m, n, k] : {std::tuple{1, 1, 1}, {1, 130, 10}, {7, 24, 130}, {50, 65, 64}})
    for (int layout = 0; layout < 8; ++layout)
      EXPECT_TRUE(conforms(
          [&, m = m, n = n, k = k](Rig &rig) {
            const auto operand = [&](int64_t batch, int64_t rows, int64_t columns, bool byColumn) {
              if (!byColumn) // as a transposed [rows, batch, columns]
                return rig.view(rig.tensor({rows, batch, columns}), {batch, rows, columns},
                                {columns, batch * columns, 1});
              return rig.view(rig.tensor({batch, columns, rows}), {batch, rows, columns},
                              {rows * columns, 1, rows});
            };
            const bool transposed = (layout & 1) != 0;
            return outputOf(rig, kernel::Gemm{.a = operand(6, m, k, (layout & 2) != 0),
                                              .b = operand(2, transposed ? n : k,
                                                           transposed ? k : n, (layout & 4) != 0),
                                              .out = rig.tensor({6, m, n}, 1),
                                              .alpha = -0.4F,
                                              .transposeB = transposed});
          },
          m * n))
          << m << " x " << n << " x " << k << ", layout " << layout;
}

TEST_P(Conformance, CopyFollowsAnyStrides) {
  EXPECT_TRUE(conforms(
      [](Rig &rig) {
        const Tensor *repeated = rig.view(rig.tensor({2, 5, 7}), {2, 3, 7, 5}, {35, 0, 1, 7});
        return outputOf(rig, kernel::Copy{repeated, rig.tensor({2, 3, 7, 5}, 1)});
      },
      5, 0));
}

TEST_P(Conformance, KernelsThatReadTheStep) {
  const std::vector<int32_t> tokens = {36, 0, 17, 17};
  const std::vector<int32_t> positions = {0, 5, 9, 131071};
  const std::vector<int32_t> outputRows = {1, 3};
  const Step step = {tokens, positions, outputRows, {}};
  const auto check = [&](const auto &make, int64_t rowLength, double tolerance) {
    return conforms([&](Rig &rig) { return outputOf(rig, make(rig), step); }, rowLength, tolerance);
  };
  EXPECT_TRUE(check(
      [](Rig &rig) {
        return kernel::Embed{rig.matrix(WeightType::Q5, 37, 70), rig.tensor({4, 70}), 0.25F};
      },
      70, 0));
  EXPECT_TRUE(check(
      [](Rig &rig) {
        return kernel::ScaleByPosition{rig.tensor({4, 37}, 1), 0.1F, 5, 1, rig.tensor({4, 37})};
      },
      37, kF32Tolerance));
  EXPECT_TRUE(
      check([](Rig &rig) { return kernel::SelectRows{rig.tensor({4, 9}, 1), rig.tensor({2, 9})}; },
            9, 0));
  EXPECT_TRUE(
      check([](Rig &rig) { return kernel::RopeTable{rig.vector(5), 1.2F, rig.tensor({4, 10})}; },
            10, kF32Tolerance));
  EXPECT_TRUE(check(
      [](Rig &rig) {
        return kernel::RopeTable{
            .frequencies = rig.vector(5), .out = rig.tensor({4, 10}), .delay = 3};
      },
      10, kF32Tolerance));
  for (const int64_t window : {0, 1, 4})
    EXPECT_TRUE(check(
        [&](Rig &rig) {
          return kernel::Mask{rig.tensor({2, 3, 10}), window, nullptr, rig.tensor({2, 3, 10})};
        },
        10, 0));
}

} // namespace
} // namespace attnrt::test
