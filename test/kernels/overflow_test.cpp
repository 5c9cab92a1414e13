// No kernel may turn an overflow into a finite result; see runtime/backend/overflow.h.

#include "runtime/backend/rows.h"
#include "test/kernels/rig.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnrt::test {
namespace {

/// Finite, unlike its square.
constexpr float kHuge = 1e20F;

/// Whether a token's row of a tensor [T, ...] is all finite.
bool isFinite(const Tensor *tensor, int64_t token) {
  const Values values = valuesOf(tensor);
  const size_t size = values.size() / tensor->shape[0];
  return std::ranges::all_of(std::span(values).subspan(token * size, size),
                             [](float value) { return std::isfinite(value); });
}

const Tensor *filled(const Tensor *tensor, float value) {
  for (int64_t row = 0; row < rowCount(*tensor); ++row)
    std::fill_n(rowAt(*tensor, row), rowLength(*tensor), value);
  return tensor;
}

/// The first step of one sequence.
class Prompt {
public:
  explicit Prompt(int64_t tokens) : positions_(tokens) {
    std::iota(positions_.begin(), positions_.end(), 0);
  }

  /// Of the layer whose index is the number of those added before.
  void addPages(Rig &rig, const CacheLayer &layer) {
    tables_.push_back(*rig.pages(layer, std::ssize(positions_)).table());
  }

  Step step() {
    sequence_ = {0, std::ssize(positions_), 0, Phase::Prefill, tables_.data()};
    return {.tokens = positions_, .positions = positions_, .sequences = {&sequence_, 1}};
  }

private:
  std::vector<int32_t> positions_;
  std::vector<BlockTable> tables_;
  StepSequence sequence_;
};

TEST_P(Conformance, ANormThatOverflowsIsNotFinite) {
  for (const int64_t tokens : {2, 100}) { // a GPU has a product for few and one for many
    Rig rig(GetParam());
    const Tensor *input = rig.tensor({tokens, 70});
    rowAt(*input, 1)[5] = kHuge;
    const Norm norm = {rig.vector(70), 1e-5F};
    std::vector<const Tensor *> outs = {rig.tensor({tokens, 70}), rig.tensor({tokens, 70})};
    std::vector<Kernel> program = {kernel::RmsNorm{input, norm, outs[0]},
                                   kernel::LayerNorm{input, norm, rig.vector(70), outs[1]}};
    for (const WeightType type : {WeightType::F32, WeightType::BF16, WeightType::Q4}) {
      outs.push_back(rig.tensor({tokens, 20}));
      program.emplace_back(kernel::Linear{
          .input = input, .matrix = rig.matrix(type, 20, 70), .out = outs.back(), .norm = norm});
    }
    rig.run(program);
    for (size_t i = 0; i < outs.size(); ++i) {
      EXPECT_TRUE(isFinite(outs[i], 0)) << i;
      EXPECT_FALSE(isFinite(outs[i], 1)) << i;
    }
  }
}

/// Attention in which every query is -1, so that a large key gets no weight.
struct Attending {
  static constexpr int64_t kTokens = 100;
  static constexpr int64_t kDim = 24; // three Hadamard blocks

  Attending(const std::string &backend, const CacheLayer &layer)
      : rig(backend), append{layer, rig.tensor({kTokens, 1, kDim}), rig.tensor({kTokens, 1, kDim})},
        attention{layer, filled(rig.tensor({kTokens, 2, kDim}), -1),
                  rig.tensor({kTokens, 2, kDim})} {}

  bool endsFinite() {
    Prompt prompt(kTokens);
    prompt.addPages(rig, append.layer);
    rig.run({append, attention}, prompt.step());
    return isFinite(attention.out, kTokens - 1);
  }

  Rig rig;
  kernel::CacheAppend append;
  kernel::Attention attention;
};

CacheLayer layerOf(CacheType type) {
  return {.type = type, .heads = 1, .keyDim = Attending::kDim, .valueDim = Attending::kDim};
}

TEST_P(Conformance, WhatACacheCannotHoldIsNotMaskedAway) {
  // A quantised cache has f16 scales and zero points, for entries that are rotated first.
  for (const auto &[type, large, fits] : {std::tuple{CacheType::F16, 65504.0F, true},
                                          {CacheType::F16, 65520.0F, false},
                                          {CacheType::BF16, 1e30F, true},
                                          {CacheType::BF16, INFINITY, false},
                                          {CacheType::F32, INFINITY, false},
                                          {CacheType::Q8, 1e5F, true},
                                          {CacheType::Q8, 1e6F, false},
                                          {CacheType::Q8, NAN, false},
                                          {CacheType::Q4, 1e6F, false},
                                          {CacheType::Q4, 1e9F, false}})
    for (const bool isKey : {true, false}) {
      Attending test(GetParam(), layerOf(type));
      rowAt(isKey ? *test.append.keys : *test.append.values, 40, 0)[0] = large;
      EXPECT_EQ(test.endsFinite(), fits) << int(type) << " " << large << " " << isKey;
    }
}

TEST_P(Conformance, WhatAGpuRoundsToF16IsNotMaskedAway) {
  // It rounds queries, and the entries of a quantised cache. The CPU leaves both in f32.
  Attending query(GetParam(), layerOf(CacheType::F16));
  rowAt(*query.attention.queries, Attending::kTokens - 1, 0)[0] = 1e6F;
  EXPECT_EQ(query.endsFinite(), !testsCuda());

  Attending key(GetParam(), layerOf(CacheType::Q8));
  std::fill_n(rowAt(*key.append.keys, 40, 0), 8, 3e4F); // which the rotation gathers into one
  EXPECT_EQ(key.endsFinite(), !testsCuda());
}

TEST_P(Conformance, AHeadsNormThatOverflowsIsNotFinite) {
  for (const bool isKey : {true, false}) {
    Attending test(GetParam(), layerOf(CacheType::F32));
    test.append.norm = test.attention.norm = {test.rig.vector(Attending::kDim), 1e-5F};
    rowAt(isKey ? *test.append.keys : *test.attention.queries, Attending::kTokens - 1, 0)[3] =
        kHuge;
    EXPECT_FALSE(test.endsFinite()) << isKey;
  }
}

TEST_P(Conformance, MobaDoesNotPassOverANan) {
  CacheLayer layer = layerOf(CacheType::F32);
  layer.summaryBlock = 16;
  Attending test(GetParam(), layer);
  test.attention.prefillKernel = AttentionKernel::Moba;
  test.attention.moba.prefill = {2, 0};
  rowAt(*test.append.keys, 40, 0)[0] = NAN;
  EXPECT_FALSE(test.endsFinite());
}

TEST_P(Conformance, AnIndexersOverflowReachesWhatReadsItsList) {
  constexpr int64_t kTokens = 40;
  constexpr int64_t kSpoilt = 30;
  for (const CacheType type : {CacheType::F16, CacheType::Q8}) {
    Rig rig(GetParam());
    const CacheLayer latents = {.heads = 1, .keyDim = 8, .valueDim = 16, .latent = true};
    const CacheLayer indexer = {.index = 1, .type = type, .heads = 1, .keyDim = 16};
    Prompt prompt(kTokens);
    prompt.addPages(rig, latents);
    prompt.addPages(rig, indexer);
    const Tensor *keys = rig.tensor({kTokens, 1, 16});
    rowAt(*keys, kSpoilt, 0)[0] = 1e6F;
    const Tensor *listed = rig.tensor({kTokens, 4});
    const kernel::LatentAttention latent = {.attention = {.layer = latents,
                                                          .queries = rig.tensor({kTokens, 2, 24}),
                                                          .out = rig.tensor({kTokens, 2, 16}),
                                                          .prefillKernel = AttentionKernel::Dsa},
                                            .positions = listed,
                                            .keyUp = rig.stack(WeightType::F32, 2, 16, 16),
                                            .valueUp = rig.stack(WeightType::F32, 2, 16, 16),
                                            .queryDown = rig.stack(WeightType::F32, 2, 16, 16)};
    const Tensor *masked = rig.tensor({1, kTokens, kTokens});
    const Tensor *weights = rig.tensor({1, kTokens, kTokens});
    rig.run(
        {kernel::CacheAppend{latents, rig.tensor({kTokens, 1, 8}), rig.tensor({kTokens, 1, 16})},
         kernel::CacheAppend{indexer, keys},
         kernel::DsaSelect{indexer, filled(rig.tensor({kTokens, 3, 16}), -1),
                           rig.tensor({kTokens, 3}), listed},
         latent,
         kernel::Mask{
             .input = rig.tensor({1, kTokens, kTokens}), .out = masked, .positions = listed},
         kernel::Softmax{masked, weights}},
        prompt.step());
    const Tensor *rows = rig.view(weights, {kTokens, kTokens}, {kTokens, 1});
    for (int64_t token = 0; token < kTokens; ++token) {
      EXPECT_EQ(isFinite(latent.attention.out, token), token < kSpoilt) << token;
      EXPECT_EQ(isFinite(rows, token), token < kSpoilt) << token;
    }
  }
}

} // namespace
} // namespace attnrt::test
