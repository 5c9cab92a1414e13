// MLA in both its forms, and DeepSeek's indexer.

#include "runtime/backend/latent_form.h"
#include "runtime/backend/rows.h"
#include "test/kernels/rig.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnrt::test {
namespace {

struct Setting {
  CacheLayer layer = {.heads = 1, .keyDim = 8, .valueDim = 48, .latent = true};
  int64_t heads = 4;
  int64_t plainDim = 16;
  int64_t outDim = 12;
  WeightType weights = WeightType::F32;
  AttentionKernel kind = AttentionKernel::Dense;
  Moba moba;
  bool gated = false;
  int64_t listed = 0; // for Dsa
  /// Appends without a norm or a rotation.
  bool prepared = false;
};

Setting withWindow(Setting setting, int64_t window) {
  setting.kind = AttentionKernel::Swa;
  setting.layer.window = window;
  return setting;
}

Setting withMoba(Setting setting, int64_t block, bool perHead = false) {
  setting.kind = AttentionKernel::Moba;
  setting.layer.summaryBlock = block;
  setting.moba = {.prefill = {4, 0}, .keepFirst = 1, .keepRecent = 1, .perHead = perHead};
  return setting;
}

Setting withDsa(Setting setting, int64_t listed) {
  setting.kind = AttentionKernel::Dsa;
  setting.listed = listed;
  return setting;
}

/// Steps of some sequences, each with its pages in one layer.
class Batch {
public:
  Batch(Rig &rig, const CacheLayer &layer, int64_t length, int sequences)
      : window_(layer.window), lengths_(sequences) {
    for (int i = 0; i < sequences; ++i)
      pages_.push_back(&rig.pages(layer, length));
  }

  /// Adds counts[i] tokens to sequence i.
  Step step(const std::vector<int64_t> &counts) {
    positions_.clear();
    entries_.clear();
    for (size_t i = 0; i < counts.size(); ++i) {
      if (window_ > 0)
        pages_[i]->freeBefore(lengths_[i] - window_ + 1);
      entries_.push_back(
          {std::ssize(positions_), counts[i], lengths_[i], Phase::Prefill, pages_[i]->table()});
      for (int64_t t = 0; t < counts[i]; ++t)
        positions_.push_back(static_cast<int32_t>(lengths_[i]++));
    }
    return {.tokens = positions_, .positions = positions_, .sequences = entries_};
  }

private:
  int64_t window_;
  std::vector<int64_t> lengths_;
  std::vector<Rig::Pages *> pages_;
  std::vector<int32_t> positions_;
  std::vector<StepSequence> entries_;
};

class LatentLayer {
public:
  LatentLayer(Rig &rig, const Setting &setting, int64_t length, int sequences = 1)
      : rig_(rig), setting_(setting), cache_(setting.layer), batch_(rig, cache_, length, sequences),
        norm_{rig.vector(cache_.valueDim, 1, 0.2F), 1e-3F} {
    if (setting.gated)
      cache_.summaryGate = rig.vector(cache_.summaryBlock * cache_.scoredDim());
    const int64_t rank = cache_.valueDim;
    weights_.keyUp = rig.stack(setting.weights, setting.heads, setting.plainDim, rank);
    weights_.valueUp = rig.stack(setting.weights, setting.heads, setting.outDim, rank);
    weights_.queryDown = transposed(weights_.keyUp);
  }

  void fill(const std::vector<int64_t> &counts) {
    const Step step = batch_.step(counts);
    rig_.run({append(step)}, step);
  }

  void attend(const std::vector<int64_t> &counts) {
    const Step step = batch_.step(counts);
    const auto tokens = std::ssize(step.tokens);
    const int64_t queryDim = setting_.plainDim + cache_.keyDim;
    kernel::LatentAttention latent = weights_;
    latent.attention = {.layer = cache_,
                        .queries = rig_.tensor({tokens, setting_.heads, queryDim}, 1),
                        .out = rig_.tensor({tokens, setting_.heads, setting_.outDim}, 3),
                        .scale = 1 / std::sqrt(static_cast<float>(queryDim)),
                        .prefillKernel = setting_.kind,
                        .decodeKernel = setting_.kind,
                        .window = cache_.window,
                        .moba = setting_.moba,
                        .angles = angles(tokens)};
    if (setting_.kind == AttentionKernel::Dsa)
      latent.positions = randomPositions(step);
    rig_.run({append(step), latent}, step);
    for (const StepSequence &sequence : step.sequences)
      ++(expandsLatents(latent, sequence) ? expanded : absorbed);
    const Values values = valuesOf(latent.attention.out);
    outputs.insert(outputs.end(), values.begin(), values.end());
  }

  /// Both streams and MoBA's selection, as the unfused kernels give them after `count` more tokens.
  Values readBack(int64_t count) {
    using Stream = kernel::CacheRead::Stream;
    const Step step = batch_.step({count});
    const int64_t length = step.positions.back() + 1;
    const Tensor *keys = rig_.tensor({1, length, cache_.keyDim});
    const Tensor *latents = rig_.tensor({1, length, cache_.valueDim});
    const Tensor *kept = rig_.tensor({setting_.heads, count, length});
    rig_.run({append(step), kernel::CacheRead{cache_, Stream::Keys, keys},
              kernel::CacheRead{cache_, Stream::Values, latents},
              kernel::MobaSelect{cache_, rig_.tensor({count, setting_.heads, cache_.keyDim}),
                                 setting_.moba, kept,
                                 rig_.tensor({count, setting_.heads, cache_.valueDim})}},
             step);
    Values all;
    for (const Tensor *tensor : {keys, latents, kept})
      std::ranges::copy(valuesOf(tensor), std::back_inserter(all));
    return all;
  }

  Values outputs;
  /// How many sequences' parts of a step called for each form.
  int expanded = 0;
  int absorbed = 0;

private:
  kernel::CacheAppend append(const Step &step) {
    const auto tokens = std::ssize(step.tokens);
    return {cache_, rig_.tensor({tokens, 1, cache_.keyDim}),
            rig_.tensor({tokens, 1, cache_.valueDim}), setting_.prepared ? Norm() : norm_,
            setting_.prepared ? nullptr : angles(tokens)};
  }

  const Tensor *angles(int64_t tokens) {
    const Tensor *table = rig_.tensor({tokens, cache_.keyDim});
    std::transform(table->data, table->data + tokens * cache_.keyDim, table->data,
                   [](float x) { return 0.7F * x; });
    return table;
  }

  /// Past the first `listed` tokens, with repeats and with values that have to be clamped.
  const Tensor *randomPositions(const Step &step) {
    const Tensor *positions = rig_.tensor({std::ssize(step.tokens), setting_.listed});
    for (int64_t t = 0; t < positions->shape[0]; ++t) {
      float *row = rowAt(*positions, t);
      std::iota(row, row + setting_.listed, 0);
      if (step.positions[t] < setting_.listed)
        continue;
      std::generate_n(row, setting_.listed, [&] {
        return static_cast<float>(rig_.random()() % (step.positions[t] + 1));
      });
      const size_t odd = rig_.random()() % setting_.listed;
      row[odd] = std::array{odd > 0 ? NAN : 0, -3.0F, 1e30F}[t % 3]; // a first NaN is a mark
    }
    return positions;
  }

  MatrixStack transposed(const MatrixStack &stack) {
    const int64_t columns = stack.first.columns;
    Values weights(stack.count * stack.first.rows * columns);
    for (int64_t row = 0; row < stack.count * stack.first.rows; ++row)
      format::unpackRow(stack.first.type, stack[row / stack.first.rows].data, columns,
                        row % stack.first.rows, &weights[row * columns]);
    const int64_t padded = roundUp(columns, format::kPanelRows);
    Matrix first = rig_.matrix(
        WeightType::F32, stack.count * padded, stack.first.rows,
        [&](int64_t row, int64_t column) {
          return row % padded < columns
                     ? weights[(row / padded * stack.first.rows + column) * columns + row % padded]
                     : 0;
        },
        {});
    first.rows = columns;
    return {first, stack.count};
  }

  Rig &rig_;
  Setting setting_;
  CacheLayer cache_;
  Batch batch_;
  Norm norm_;
  kernel::LatentAttention weights_;
};

/// Chunks of both forms and single tokens, around page and segment edges.
Values walk(Rig &rig, const Setting &setting) {
  LatentLayer layer(rig, setting, 700);
  for (const int64_t count : {1, 45, 17, 1, 1, 50, -390, 6, 1, 1, -100, 3, 1})
    count > 0 ? layer.attend({count}) : layer.fill({-count});
  EXPECT_GT(layer.expanded, 0);
  EXPECT_GT(layer.absorbed, 0);
  return layer.outputs;
}

TEST_P(Conformance, LatentAttentionOfAnyShape) {
  for (const auto &[heads, rank, ropeDim, plainDim, outDim] : {std::tuple{1, 5, 2, 1, 7},
                                                               {3, 21, 6, 9, 10},
                                                               {16, 32, 16, 16, 16},
                                                               {1, 512, 64, 128, 128}}) {
    const Setting setting = {
        .layer = {.heads = 1, .keyDim = ropeDim, .valueDim = rank, .latent = true},
        .heads = heads,
        .plainDim = plainDim,
        .outDim = outDim};
    EXPECT_TRUE(conforms([&](Rig &rig) { return walk(rig, setting); }, heads * outDim)) << rank;
  }
}

TEST_P(Conformance, LatentAttentionOverSomeKeys) {
  int index = 0;
  for (const Setting &setting :
       {withWindow({}, 2), withWindow({}, 65), withWindow({}, 530), withMoba({.gated = true}, 16),
        withMoba({}, 32, true), withMoba({}, 128), withDsa({}, 1), withDsa({}, 70),
        withDsa({.heads = 16}, 530)})
    EXPECT_TRUE(conforms([&](Rig &rig) { return walk(rig, setting); }, setting.heads * 12))
        << index++;
}

TEST_P(Conformance, LatentCacheTypesRoundAsTheReferenceDoes) {
  for (const CacheType type : {CacheType::F16, CacheType::BF16, CacheType::Q8, CacheType::Q4}) {
    SCOPED_TRACE(int(type));
    // Rounding turns an f32 error in the norm into a whole step, so there is none to make here.
    const Setting dense = {
        .layer = {.type = type, .heads = 1, .keyDim = 6, .valueDim = 40, .latent = true},
        .prepared = true};
    for (const Setting &setting : {dense, withDsa(dense, 70)})
      EXPECT_TRUE(
          conforms([&](Rig &rig) { return walk(rig, setting); }, 48, attentionTolerance(type, 1)));
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          LatentLayer layer(rig, withMoba(dense, 16, type == CacheType::Q8), 200);
          layer.fill({195});
          return layer.readBack(5);
        },
        200));
  }
}

TEST_P(Conformance, LatentAttentionWithNarrowWeights) {
  // Activations are rounded once on the way to the values, and at most once on the way to the
  // scores.
  for (const WeightType type :
       {WeightType::F16, WeightType::BF16, WeightType::Q8, WeightType::Q4}) {
    const Setting setting = {.layer = {.heads = 1, .keyDim = 8, .valueDim = 64, .latent = true},
                             .weights = type};
    EXPECT_TRUE(
        conforms([&](Rig &rig) { return walk(rig, setting); }, 48, 2 * productTolerance(type)))
        << int(type);
  }
}

TEST_P(Conformance, LatentFormsMixInOneStep) {
  for (const Setting &setting : {Setting(), withWindow({}, 40), withMoba({}, 16), withDsa({}, 60)})
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          LatentLayer layer(rig, setting, 640, 5);
          layer.fill({600, 3, 1, 100, 2});
          layer.attend({1, 1, 40, 2, 30});
          EXPECT_EQ(layer.expanded, 2);
          return layer.outputs;
        },
        48));
}

TEST_P(Conformance, LatentAttentionOfLongChunks) {
  // A GPU expands only chunks of 128 tokens or more, and here not all heads at once.
  const Setting dense = {.layer = {.heads = 1, .keyDim = 6, .valueDim = 80, .latent = true},
                         .heads = 7,
                         .plainDim = 20,
                         .outDim = 50,
                         .prepared = true};
  for (auto [setting, type] : {std::pair{dense, CacheType::F32},
                               {withWindow(dense, 100), CacheType::BF16},
                               {withDsa(dense, 500), CacheType::Q8}}) {
    setting.layer.type = type;
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          LatentLayer layer(rig, setting, 340, 3);
          layer.fill({40, 200, 70});
          layer.attend({2, 140, 3});
          EXPECT_EQ(layer.expanded, 1);
          return layer.outputs;
        },
        7 * 50, attentionTolerance(type, 1)))
        << int(type);
  }
}

TEST_P(Conformance, LatentAttentionOfPublishedSizes) {
  const Setting dense = {
      .layer = {.type = CacheType::BF16, .heads = 1, .keyDim = 64, .valueDim = 512, .latent = true},
      .heads = 16,
      .prepared = true};
  Setting gathered = withDsa(dense, 40);
  gathered.heads = 70;
  gathered.layer.type = CacheType::Q8;
  for (const Setting &setting : {dense, gathered})
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          LatentLayer layer(rig, setting, 110);
          layer.fill({100});
          layer.attend({1});
          layer.attend({5});
          return layer.outputs;
        },
        setting.heads * 12, attentionTolerance(setting.layer.type, std::sqrt(2))))
        << setting.heads;
}

TEST(LatentForm, PublishedSizesExpandFromAbout171Queries) {
  const kernel::LatentAttention latent = {.attention = {.layer = {.keyDim = 64, .valueDim = 512}},
                                          .keyUp = {{.rows = 128}},
                                          .valueUp = {{.rows = 128}}};
  EXPECT_TRUE(expandsLatents(latent, {.tokenCount = 1}));
  EXPECT_FALSE(expandsLatents(latent, {.tokenCount = 170, .firstPosition = 100000}));
  EXPECT_TRUE(expandsLatents(latent, {.tokenCount = 171, .firstPosition = 100000}));
}

TEST_P(Conformance, HeadLinear) {
  for (const WeightType type :
       {WeightType::F32, WeightType::F16, WeightType::BF16, WeightType::Q8, WeightType::Q5})
    for (const int64_t tokens : {1, 7, 100})
      EXPECT_TRUE(conforms(
          [&](Rig &rig) {
            const kernel::HeadLinear linear = {rig.tensor({tokens, 3, 100}, 2),
                                               rig.stack(type, 3, 37, 100),
                                               rig.tensor({tokens, 3, 37}, 1)};
            rig.run({linear});
            return valuesOf(linear.out);
          },
          3 * 37, productTolerance(type)))
          << int(type);
}

struct Indexer {
  CacheLayer layer = {.heads = 1, .keyDim = 16};
  int64_t heads = 7;
  int64_t topK = 20;
};

Values selections(Rig &rig, const Indexer &indexer) {
  Batch batch(rig, indexer.layer, 700, 2);
  Values all;
  for (const auto &[first, second] : {std::pair{1, 30}, {70, 1}, {-560, 3}, {1, 1}, {11, 9}}) {
    const Step step = batch.step({std::abs(first), second});
    const auto tokens = std::ssize(step.tokens);
    std::vector<Kernel> program = {
        kernel::CacheAppend{indexer.layer, rig.tensor({tokens, 1, indexer.layer.keyDim})}};
    // Of one size for any topK, so that the other operands are drawn alike.
    const Tensor *out = rig.view(rig.tensor({tokens, 401}), {tokens, indexer.topK}, {401, 1});
    if (first > 0)
      program.emplace_back(kernel::DsaSelect{
          indexer.layer, rig.tensor({tokens, indexer.heads, indexer.layer.keyDim}, 2),
          rig.tensor({tokens, indexer.heads}), out});
    rig.run(program, step);
    if (first > 0)
      std::ranges::copy(valuesOf(out), std::back_inserter(all));
  }
  return all;
}

/// Rounding the operands moves a score by much less than the usual gap between two ranks, but may
/// swap close neighbours. So only keys next to the last that is kept may differ.
void expectCloseSelections(const std::string &backend, const Indexer &indexer) {
  constexpr int64_t kRanks = 2;
  const auto rowsOf = [&](const std::string &name, int64_t topK) {
    Rig rig(name);
    const Values all = selections(rig, {indexer.layer, indexer.heads, topK});
    std::vector<Values> rows;
    for (auto row = all.begin(); row != all.end(); row += topK)
      rows.emplace_back(row, std::find(row, row + topK, -1));
    return rows;
  };
  const auto rows = rowsOf(backend, indexer.topK);
  const auto fewer = rowsOf("reference", indexer.topK - kRanks);
  const auto more = rowsOf("reference", indexer.topK + kRanks);
  for (size_t i = 0; i < rows.size(); ++i) {
    ASSERT_EQ(std::ssize(rows[i]), lesser(indexer.topK, std::ssize(more[i]))) << i;
    ASSERT_TRUE(std::ranges::is_sorted(rows[i])) << i;
    ASSERT_TRUE(std::ranges::includes(rows[i], fewer[i])) << i;
    ASSERT_TRUE(std::ranges::includes(more[i], rows[i])) << i;
  }
}

TEST_P(Conformance, IndexerSelectsExactly) {
  // With one head, half of the scores are 0 and tie.
  for (const Indexer &indexer :
       {Indexer(),
        {.heads = 1, .topK = 400},
        {.topK = 1},
        {.layer = {.heads = 1, .keyDim = 128}, .heads = 32, .topK = 64},
        {.layer = {.type = CacheType::F16, .heads = 1, .keyDim = 10}},
        {.layer = {.type = CacheType::Q8, .heads = 1, .keyDim = 32}},
        {.layer = {.type = CacheType::Q4, .heads = 1, .keyDim = 24}},
        {.layer = {.type = CacheType::BF16, .heads = 1, .keyDim = 48}, .heads = 70},
        {.layer = {.type = CacheType::F16, .heads = 1, .keyDim = 1000}, .heads = 3}}) {
    SCOPED_TRACE(testing::Message() << indexer.layer.keyDim << " " << indexer.topK);
    if (testsCuda() && indexer.layer.type != CacheType::F32)
      expectCloseSelections(GetParam(), indexer);
    else
      EXPECT_TRUE(conforms([&](Rig &rig) { return selections(rig, indexer); }, indexer.topK, 0));
  }
}

TEST_P(Conformance, MaskKeepsListedPositions) {
  EXPECT_TRUE(conforms(
      [](Rig &rig) {
        Batch batch(rig, {.heads = 1, .keyDim = 2}, 9, 1);
        const Step step = batch.step({9});
        const Tensor *positions = rig.tensor({9, 4}, 1);
        for (int64_t t = 0; t < 9; ++t)
          std::generate_n(rowAt(*positions, t), 4,
                          [&] { return static_cast<float>(rig.random()() % 12) - 1; });
        const kernel::Mask mask = {
            .input = rig.tensor({2, 9, 9}), .out = rig.tensor({2, 9, 9}), .positions = positions};
        rig.run({mask}, step);
        return valuesOf(mask.out);
      },
      9, 0));
}

} // namespace
} // namespace attnrt::test
