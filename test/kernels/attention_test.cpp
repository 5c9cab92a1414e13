#include "test/kernels/attention_layer.h"

namespace attnrt::test {
namespace {

/// Chunks and single tokens on both sides of page and segment edges; negative counts are only
/// cached, which spares the reference's time.
Values walk(Rig &rig, const Setting &setting) {
  Layer layer(rig, setting, 1200);
  for (const int64_t count : {1, 62, 1, 1, 70, -370, 6, 1, 1, 1, -500, 20, 1, -115, 48, 1, 1})
    layer.step({std::abs(count)}, count > 0);
  return layer.outputs();
}

/// A chunk, and then single tokens whose keys are split.
Values stroll(Rig &rig, const Setting &setting) {
  Layer layer(rig, setting, 600);
  for (const int64_t count : {20, -510, 1, 1})
    layer.step({std::abs(count)}, count > 0);
  return layer.outputs();
}

constexpr Moba kFourBlocks = {.prefill = {4, 0}, .decode = {4, 0}, .keepFirst = 1, .keepRecent = 1};
constexpr CacheType kCacheTypes[] = {CacheType::F32, CacheType::F16, CacheType::BF16, CacheType::Q8,
                                     CacheType::Q4};

TEST_P(Conformance, DenseAttentionOfAnyShape) {
  for (const auto &[heads, kvHeads, keyDim, valueDim] :
       {std::tuple{1, 1, 2, 9}, {3, 3, 10, 10}, {7, 1, 24, 40}, {4, 2, 80, 112}, {2, 1, 64, 64}}) {
    const Setting setting = {.layer = {.heads = kvHeads, .keyDim = keyDim, .valueDim = valueDim},
                             .heads = heads,
                             .fusesRope = true,
                             .scale = 1 / std::sqrt(static_cast<float>(keyDim))};
    EXPECT_TRUE(conforms([&](Rig &rig) { return walk(rig, setting); }, valueDim)) << keyDim;
  }
}

TEST_P(Conformance, AttentionWithLargeScores) {
  // Scores of several hundred overflow a softmax that does not follow its maximum. Their own f32
  // rounding grows with them.
  EXPECT_TRUE(conforms([](Rig &rig) { return walk(rig, {.scale = 20}); }, 16, 50 * kF32Tolerance));
}

TEST_P(Conformance, SlidingWindows) {
  for (const int64_t window : {1, 2, 63, 64, 65, 200, 513, 5000})
    EXPECT_TRUE(conforms([&](Rig &rig) { return walk(rig, withWindow({}, window)); }, 16))
        << window;
}

TEST_P(Conformance, AlignedChunks) {
  for (const int64_t chunk : {1, 100, 700})
    EXPECT_TRUE(
        conforms([&](Rig &rig) { return walk(rig, withWindow({.chunked = true}, chunk)); }, 16))
        << chunk;
}

TEST_P(Conformance, SinksFarBelowAndAboveTheScores) {
  for (const float sink : {-200.0F, 0.0F, 6.0F, 30.0F})
    EXPECT_TRUE(conforms([&](Rig &rig) { return stroll(rig, {.sink = sink}); }, 16)) << sink;
  Rig rig(GetParam());
  EXPECT_TRUE(std::ranges::all_of(stroll(rig, {.sink = 500}), [](float x) { return x == 0; }));
}

TEST_P(Conformance, SoftCaps) {
  for (const float cap : {0.5F, 5.0F, 500.0F})
    EXPECT_TRUE(conforms([&](Rig &rig) { return stroll(rig, {.softCap = cap}); }, 16)) << cap;
}

TEST_P(Conformance, FusedRopeOfAnyPairs) {
  for (int form = 0; form < 4; ++form) {
    const Setting setting = {
        .fusesRope = true, .ropeDim = 6, .adjacent = form % 2 == 1, .trailing = form / 2 == 1};
    EXPECT_TRUE(conforms([&](Rig &rig) { return stroll(rig, setting); }, 16)) << form;
  }
}

TEST_P(Conformance, MobaBlockSizesAndSharing) {
  for (const int64_t block : {16, 32, 64, 256})
    for (const bool perHead : {false, true}) {
      Setting setting = withMoba({.fusesRope = true, .gated = block == 32}, block, kFourBlocks);
      setting.moba.perHead = perHead;
      EXPECT_TRUE(conforms([&](Rig &rig) { return walk(rig, setting); }, 16)) << block << perHead;
    }
}

TEST_P(Conformance, MobaBudgets) {
  const Moba settings[] = {
      {.prefill = {1, 0}, .decode = {1, 0}, .keepFirst = 0, .keepRecent = 1},
      {.prefill = {5, 0}, .decode = {0, 0}, .keepFirst = 2, .keepRecent = 3},
      {.prefill = {6, 1020}, .decode = {40, 1199}, .keepFirst = 0, .keepRecent = 2},
      {.prefill = {40, 0}, .decode = {70, 0}, .keepFirst = 1, .keepRecent = 2, .perHead = true}};
  for (const Moba &moba : settings)
    EXPECT_TRUE(
        conforms([&](Rig &rig) { return walk(rig, withMoba({.prompt = 1198}, 16, moba)); }, 16))
        << moba.prefill.topK;
}

TEST_P(Conformance, MobaForgetsTokensThatWereCutBack) {
  for (const int64_t block : {16, 64}) {
    Rig rig(GetParam());
    const Setting setting = withMoba({}, block, kFourBlocks);
    Layer cut(rig, setting, 700), straight(rig, setting, 700);
    for (int64_t length = 0; length < 600;) {
      const int64_t count = 2 + rig.random()() % (kTrailEntries - 1);
      const int64_t dropped = 1 + rig.random()() % (count - 1);
      cut.step({count}, false);
      cut.cutBack(dropped);
      length += count - dropped;
      if (length >= 600) {
        straight.copyInputs(cut);
        straight.step({length}, false);
      }
    }
    cut.step({40});
    straight.step({40});
    EXPECT_TRUE(cut.outputs() == straight.outputs()) << block;
  }
}

TEST_P(Conformance, MobaTiesGoToTheEarlierBlock) {
  EXPECT_TRUE(conforms(
      [](Rig &rig) { return walk(rig, withMoba({.zeroKeys = true}, 16, kFourBlocks)); }, 16));
}

std::vector<Setting> everyKernel(CacheType type, int64_t keyDim = 16, int64_t valueDim = 16) {
  const Setting dense = {
      .layer = {.type = type, .heads = 2, .keyDim = keyDim, .valueDim = valueDim}};
  const Setting withOptions = {.layer = dense.layer, .chunked = true, .softCap = 4, .sink = 3};
  return {dense, withWindow(dense, 600), withWindow(withOptions, 710),
          withMoba(dense, 16, {.prefill = {36, 0}, .keepFirst = 1, .perHead = true})};
}

double toleranceOf(const Setting &setting) {
  return attentionTolerance(setting.layer.type, setting.scale * std::sqrt(setting.layer.keyDim));
}

TEST_P(Conformance, CacheTypesRoundAsTheReferenceDoes) {
  for (const CacheType type : kCacheTypes)
    for (const auto &[keyDim, valueDim] : {std::pair{7, 12}, {64, 48}})
      for (const Setting &setting : everyKernel(type, keyDim, valueDim)) {
        const auto scenario = [&](bool fused) {
          return [&, fused](Rig &rig) {
            Layer layer(rig, setting, 720);
            layer.step({701}, false);
            if (!fused)
              return layer.unfusedStep(19);
            if (testsCuda() && rig.isReference())
              layer.roundCodesAsTensorCoresDo();
            layer.step({19});
            return layer.outputs();
          };
        };
        SCOPED_TRACE(testing::Message() << "type " << int(type) << " kernel " << int(setting.kind));
        EXPECT_TRUE(conforms(scenario(true), valueDim, toleranceOf(setting)));
        EXPECT_TRUE(conforms(scenario(false), valueDim));
      }
}

// Qwen2's biases make a few channels of every key a hundred times the rest. They add nearly the
// same to all of a query's scores, so bf16's errors in them would outweigh what tells keys apart.
TEST_P(Conformance, OutlierChannelsDoNotDrownTheScores) {
  if (testsCuda())
    GTEST_SKIP() << "a GPU's scores have the precision of the cache";
  for (const CacheType type : {CacheType::F16, CacheType::BF16})
    for (const int64_t size : {64, 128}) {
      const Setting setting = {.layer = {.type = type, .heads = 1, .keyDim = size, .valueDim = 64},
                               .heads = 4,
                               .scale = 1 / std::sqrt(static_cast<float>(size))};
      EXPECT_TRUE(conforms(
          [&](Rig &rig) {
            Layer layer(rig, setting, 300);
            layer.addToChannel(3, 100, 0);
            layer.addToChannel(40, 0, 10);
            layer.step({280}, false);
            layer.step({20});
            return layer.outputs();
          },
          4 * 64, toleranceOf(setting)))
          << size;
    }
}

TEST_P(Conformance, ScoresOfAlignedVectorsDoNotOverflow) {
  for (const CacheType type : kCacheTypes) {
    Rig rig(GetParam());
    const CacheLayer cache = {.type = type, .heads = 1, .keyDim = 256, .valueDim = 16};
    const std::vector<int32_t> tokens(2);
    const StepSequence sequence = {.tokenCount = 2, .tables = rig.pages(cache, 2).table()};
    const kernel::CacheAppend append = {cache, rig.tensor({2, 1, 256}), rig.tensor({2, 1, 16})};
    const kernel::Attention attention = {cache, rig.tensor({2, 1, 256}), rig.tensor({2, 1, 16})};
    // The queries are the first key, and the second key is its opposite.
    std::fill_n(attention.queries->data, 512, 3);
    std::fill_n(std::fill_n(append.keys->data, 256, 3), 256, -3);
    rig.run({append, attention}, {.tokens = tokens, .sequences = {&sequence, 1}});
    const Values out = valuesOf(attention.out);
    EXPECT_TRUE(rowsAgree({out.begin() + 16, out.end()}, {out.begin(), out.begin() + 16}, 16,
                          kF32Tolerance))
        << int(type);
  }
}

// Where the rotation's factor is no power of two, its place among the sums changes the last bit,
// and now and then a code with it.
TEST_P(Conformance, QuantisedEntriesDoNotDependOnTheVectorWidth) {
  if (testsCuda())
    GTEST_SKIP() << "a GPU fuses its multiplications and additions";
  for (const CacheType type : {CacheType::Q8, CacheType::Q4})
    for (const int64_t size : {40, 32, 128}) {
      const Setting setting = {.layer = {.type = type, .heads = 2, .keyDim = 8, .valueDim = size}};
      EXPECT_TRUE(
          conforms([&](Rig &rig) { return Layer(rig, setting, 70).storedValues(70); }, size, 0))
          << size;
    }
}

TEST_P(Conformance, AttentionOfRaggedBatches) {
  if (!testsCuda())
    GTEST_SKIP() << "the next test asks more of the CPU";
  for (const CacheType type : kCacheTypes) {
    const Setting dense = {.layer = {.type = type, .heads = 2, .keyDim = 32, .valueDim = 32},
                           .heads = 8,
                           .scale = 0.2F,
                           .prompt = 300};
    for (const Setting &setting : {dense, withWindow(dense, 70), withMoba(dense, 32, kFourBlocks)})
      EXPECT_TRUE(conforms(
          [&](Rig &rig) {
            Layer layer(rig, setting, 640, 4);
            layer.step({300, 600, 0, 318}, false);
            layer.step({1, 1, 40, 1});
            layer.step({1, 1, 0, 1});
            layer.step({0, 1, 1, 1});
            Values all;
            for (int sequence = 0; sequence < 4; ++sequence)
              std::ranges::copy(layer.outputs(sequence), std::back_inserter(all));
            return all;
          },
          32, toleranceOf(setting)))
          << "type " << int(type) << " kernel " << int(setting.kind);
  }
}

/// The outputs of all sequences. A step whose first count is negative is only cached.
Values outputsAfter(Rig &rig, const Setting &setting, std::vector<std::vector<int64_t>> steps) {
  int64_t length = 0;
  for (const std::vector<int64_t> &counts : steps)
    length += greater(-counts[0], std::ranges::max(counts));
  const auto sequences = static_cast<int>(steps[0].size());
  Layer layer(rig, setting, length, sequences);
  for (std::vector<int64_t> &counts : steps) {
    const bool attends = counts[0] >= 0;
    counts[0] = std::abs(counts[0]);
    layer.step(counts, attends);
  }
  Values all;
  for (int sequence = 0; sequence < sequences; ++sequence)
    std::ranges::copy(layer.outputs(sequence), std::back_inserter(all));
  return all;
}

TEST_P(Conformance, AttentionInEveryShapeOfTile) {
  using enum CacheType;
  // A GPU's tiles hold 16, 64 or 128 rows, and values of up to 128, 256, 512 or 1024.
  for (const auto &[type, heads, kvHeads, keyDim, valueDim] : {std::tuple{BF16, 8, 2, 128, 128},
                                                               {Q8, 7, 1, 96, 96},
                                                               {Q4, 4, 2, 33, 47},
                                                               {F16, 2, 1, 256, 256},
                                                               {BF16, 2, 1, 20, 130},
                                                               {Q4, 2, 1, 48, 500},
                                                               {BF16, 2, 1, 70, 512},
                                                               {F16, 131, 1, 16, 8},
                                                               {F32, 19, 1, 8, 8},
                                                               {F32, 1, 1, 1024, 1024},
                                                               {Q8, 1, 1, 1024, 513},
                                                               {BF16, 1, 1, 16, 1000}}) {
    const Setting setting = {
        .layer = {.type = type, .heads = kvHeads, .keyDim = keyDim, .valueDim = valueDim},
        .heads = heads,
        .scale = 1 / std::sqrt(static_cast<float>(keyDim))};
    // Among thousands of rows of 8, some are far shorter than the values that bf16 rounded for
    // them.
    const int64_t rowLength = testsPairDots() && type != F32 ? greater(valueDim, 16) : valueDim;
    EXPECT_TRUE(
        conforms([&](Rig &rig) { return outputsAfter(rig, setting, {{-29}, {35}, {1}, {3}}); },
                 rowLength, toleranceOf(setting)))
        << heads << " heads of " << keyDim << " and " << valueDim;
  }
}

TEST_P(Conformance, AttentionOptionsInWideHeads) {
  for (const int64_t size : {64, 256, 512}) {
    const Setting setting = {
        .layer = {.type = CacheType::F16, .heads = 1, .keyDim = size, .valueDim = size},
        .heads = 2,
        .scale = 1 / std::sqrt(static_cast<float>(size)),
        .chunked = true,
        .softCap = 2,
        .sink = 1};
    EXPECT_TRUE(conforms(
        [&](Rig &rig) { return outputsAfter(rig, withWindow(setting, 40), {{-29}, {35}, {1}}); },
        size, toleranceOf(setting)))
        << size;
  }
}

TEST_P(Conformance, SparseAttentionInTallTiles) {
  const Setting dense = {
      .layer = {.type = CacheType::F16, .heads = 2, .keyDim = 16, .valueDim = 16},
      .heads = 6,
      .scale = 0.25F};
  Setting wide = dense;
  wide.layer.valueDim = 272;
  // The threshold falls inside a tile, so some of its rows are dense and some are not.
  const Moba moba = {.prefill = {3, 190}, .keepFirst = 0, .keepRecent = 1, .perHead = true};
  int index = 0;
  for (const Setting &setting :
       {withWindow(dense, 1), withWindow(dense, 45), withMoba(dense, 16, moba),
        withMoba(dense, 32, kFourBlocks), withWindow(wide, 5), withMoba(wide, 16, moba)})
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          return outputsAfter(rig, setting, {{-170, 250, 0}, {50, 2, 30}, {1, 1, 1}});
        },
        setting.heads * setting.layer.valueDim, toleranceOf(setting)))
        << index++;
}

TEST_P(Conformance, AttentionOverManySplitsAndBlocks) {
  // A GPU merges up to 128 splits, and unites 1,024 blocks at a time.
  const Setting dense = {.layer = {.type = CacheType::F16, .heads = 1, .keyDim = 8, .valueDim = 8},
                         .heads = 2};
  for (const auto &[setting, length] :
       {std::pair{dense, 4100},
        {withMoba(dense, 16, {.prefill = {50, 0}, .perHead = true}), 17500}})
    EXPECT_TRUE(
        conforms([&](Rig &rig) { return outputsAfter(rig, setting, {{-length}, {1}, {3}}); }, 16,
                 toleranceOf(setting)))
        << length;
}

TEST_P(Conformance, AttentionOfMoreQueriesThanFitInScratchMemory) {
  // 100 KB of queries a token. The emulated GPU then cuts the step inside its sequences.
  const Setting dense = {
      .layer = {.type = CacheType::F16, .heads = 1, .keyDim = 400, .valueDim = 8},
      .heads = 64,
      .scale = 0.05F};
  const Setting moba = withMoba(dense, 16, {.prefill = {2, 0}, .keepFirst = 0});
  EXPECT_TRUE(conforms([&](Rig &rig) { return outputsAfter(rig, moba, {{3, 50, 2}}); }, 64 * 8,
                       toleranceOf(moba)));
}

TEST_P(Conformance, AttentionGivesTheSameBitsInAnyBatch) {
  if (testsCuda())
    GTEST_SKIP() << "a promise of the CPU's";
  constexpr int64_t kLength = 700;
  for (const CacheType type : kCacheTypes)
    for (const Setting &setting : everyKernel(type)) {
      Rig alone(GetParam());
      Layer whole(alone, setting, kLength, 3);
      whole.step({kLength, 0, 0});
      whole.step({0, kLength, 0});
      whole.step({0, 0, kLength});

      Rig rig(GetParam(), 4);
      Layer ragged(rig, setting, kLength, 3);
      std::vector<int64_t> left(3, kLength);
      while (*std::ranges::max_element(left) > 0) {
        std::vector<int64_t> counts;
        for (int64_t &tokens : left) {
          counts.push_back(lesser(tokens, rig.random()() % 3 != 0 ? 1 : 1 + rig.random()() % 90));
          tokens -= counts.back();
        }
        ragged.step(counts);
      }
      for (int sequence = 0; sequence < 3; ++sequence)
        EXPECT_TRUE(ragged.outputs(sequence) == whole.outputs(sequence))
            << "type " << int(type) << " kernel " << int(setting.kind);
    }
}

TEST_P(Conformance, ShortChunksGiveTheBitsOfALongOne) {
  if (testsCuda())
    GTEST_SKIP() << "a promise of the CPU's";
  // The rows of a chunk that crosses 1,024 have different numbers of segments.
  for (const Setting &setting : everyKernel(CacheType::F16)) {
    Rig alone(GetParam());
    Rig rig(GetParam(), 3);
    EXPECT_TRUE(
        outputsAfter(rig, setting, {{-1001}, {2}, {16}, {9}, {17}, {5}, {13}, {12}, {16}}) ==
        outputsAfter(alone, setting, {{-1001}, {90}}))
        << int(setting.kind);
  }
}

TEST_P(Conformance, SparseAttentionThatHidesNothingIsDenseAttention) {
  const auto outputs = [](const Setting &setting) {
    Rig rig(GetParam(), 2);
    return walk(rig, setting);
  };
  const Values dense = outputs({});
  EXPECT_TRUE(outputs(withWindow({}, 1200)) == dense);
  EXPECT_TRUE(outputs(withMoba({}, 16, {.prefill = {75, 0}})) == dense);
  EXPECT_FALSE(outputs(withWindow({}, 1199)) == dense);
  EXPECT_FALSE(outputs(withMoba({}, 16, {.prefill = {74, 0}})) == dense);
}

TEST_P(Conformance, AttentionFeedsTheNextLinearDirectly) {
  const auto project = [](bool oneProgram) {
    Rig rig(GetParam(), 2);
    const CacheLayer cache = {.heads = 3, .keyDim = 32, .valueDim = 32};
    const std::vector<int32_t> tokens(20);
    const StepSequence sequence = {.tokenCount = 20, .tables = rig.pages(cache, 20).table()};
    const Step step = {.tokens = tokens, .sequences = {&sequence, 1}};
    const kernel::CacheAppend append = {cache, rig.tensor({20, 3, 32}), rig.tensor({20, 3, 32})};
    const kernel::Attention attention = {cache, rig.tensor({20, 6, 32}), rig.tensor({20, 6, 32})};
    const kernel::Linear linear = {rig.view(attention.out, {20, 192}, {192, 1}),
                                   rig.matrix(WeightType::Q4, 30, 192), rig.tensor({20, 30})};
    if (oneProgram) {
      rig.run({append, attention, linear}, step);
    } else {
      rig.run({append, attention}, step);
      rig.run({linear});
    }
    return valuesOf(linear.out);
  };
  EXPECT_EQ(project(true), project(false));
}

} // namespace
} // namespace attnrt::test
