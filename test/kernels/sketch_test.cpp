#include "runtime/backend/rows.h"
#include "runtime/backend/sketch.h"
#include "test/kernels/rig.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnrt::test {
namespace {

constexpr Sketch kSketch = {.keys = 90, .prefillKeys = 90, .keepFirst = 3, .keepRecent = 5};

struct Setting {
  CacheLayer layer = {.heads = 2, .keyDim = 16, .valueDim = 16, .sketchBits = 2};
  int64_t heads = 6;
  Sketch sketch = kSketch;
  int64_t length = 400;
};

/// One sequence in a layer with sketches. Its rows are [position][head][entries].
class Layer {
public:
  Layer(Rig &rig, const Setting &setting)
      : keys(rig.tensor({setting.length, setting.layer.heads, setting.layer.keyDim})),
        values(rig.tensor({setting.length, setting.layer.heads, setting.layer.valueDim})),
        queries(rig.tensor({setting.length, setting.heads, setting.layer.keyDim})), rig_(rig),
        setting_(setting), pages_(rig.pages(setting.layer, setting.length)) {}

  struct Results {
    const Tensor *mask;
    const Tensor *out;
    const Tensor *storedKeys;
    const Tensor *storedValues;
  };

  void append(int64_t first, int64_t end) { run(first, end, {}); }

  Results attend(int64_t first, int64_t end, AttentionKernel kind = AttentionKernel::Sketch) {
    const CacheLayer &layer = setting_.layer;
    const Tensor *asked = part(queries, first, end);
    const Results results = {rig_.tensor({setting_.heads, end - first, end}),
                             rig_.tensor({end - first, setting_.heads, layer.valueDim}),
                             rig_.tensor({layer.heads, end, layer.keyDim}),
                             rig_.tensor({layer.heads, end, layer.valueDim})};
    std::vector<Kernel> program = {
        kernel::Attention{.layer = layer,
                          .queries = asked,
                          .out = results.out,
                          .scale = scale(),
                          .prefillKernel = kind,
                          .decodeKernel = kind,
                          .sketch = setting_.sketch},
        kernel::CacheRead{layer, CacheStream::Keys, results.storedKeys},
        kernel::CacheRead{layer, CacheStream::Values, results.storedValues}};
    if (kind == AttentionKernel::Sketch)
      program.emplace_back(kernel::SketchSelect{
          .layer = layer, .queries = asked, .sketch = setting_.sketch, .out = results.mask});
    run(first, end, program);
    return results;
  }

  /// The formula of attention over the keys that the mask keeps.
  Values expectedOutput(const Results &results) const {
    const CacheLayer &layer = setting_.layer;
    const int64_t end = results.mask->shape[2];
    Values expected;
    for (int64_t t = 0; t < results.out->shape[0]; ++t)
      for (int64_t h = 0; h < setting_.heads; ++h) {
        const int64_t kvHead = h / (setting_.heads / layer.heads);
        const float *query = rowAt(*queries, end - results.out->shape[0] + t, h);
        std::vector<double> sums(layer.valueDim);
        double total = 0;
        for (int64_t j = 0; j < end; ++j) {
          const double weight =
              rowAt(*results.mask, h, t)[j] *
              std::exp(scale() * std::inner_product(query, query + layer.keyDim,
                                                    rowAt(*results.storedKeys, kvHead, j), 0.0));
          total += weight;
          for (int64_t e = 0; e < layer.valueDim; ++e)
            sums[e] += weight * rowAt(*results.storedValues, kvHead, j)[e];
        }
        for (const double sum : sums)
          expected.push_back(static_cast<float>(sum / total));
      }
    return expected;
  }

  const Tensor *keys;
  const Tensor *values;
  const Tensor *queries;

private:
  float scale() const { return 1 / std::sqrt(static_cast<float>(setting_.layer.keyDim)); }

  const Tensor *part(const Tensor *rows, int64_t first, int64_t end) const {
    return rig_.view(rows, {end - first, rows->shape[1], rows->shape[2]},
                     {rows->strides[0], rows->strides[1], 1}, first * rows->strides[0]);
  }

  void run(int64_t first, int64_t end, std::vector<Kernel> program) {
    std::vector<int32_t> positions(end - first);
    std::iota(positions.begin(), positions.end(), first);
    const StepSequence sequence = {0, end - first, first, Phase::Prefill, pages_.table()};
    program.insert(program.begin(), kernel::CacheAppend{setting_.layer, part(keys, first, end),
                                                        part(values, first, end)});
    rig_.run(program, {.tokens = positions, .positions = positions, .sequences = {&sequence, 1}});
  }

  Rig &rig_;
  Setting setting_;
  Rig::Pages &pages_;
};

/// Checks the last tokens' selection against the reference's, and attention against its formula.
void expectConformance(const std::string &backend, const Setting &setting, int64_t tokens) {
  const int64_t first = setting.length - tokens;
  Rig rig(backend, 3);
  Rig plain("reference");
  Layer layer(rig, setting);
  Layer reference(plain, setting);
  layer.append(0, first);
  reference.append(0, first);
  const Layer::Results results = layer.attend(first, setting.length);
  const Values mask = valuesOf(results.mask);
  const Values expected = valuesOf(reference.attend(first, setting.length).mask);

  const SketchBudget budget = budgetOf(setting.sketch, Phase::Prefill);
  for (int64_t position = first; position < setting.length; ++position) {
    const float *kept = rowAt(*results.mask, setting.heads - 1, position - first);
    EXPECT_EQ(std::count(kept, kept + position + 1, 1),
              position < budget.firstSparse ? position + 1 : budget.keysAt(position));
  }
  // A code that rounds the other way may swap two keys at the edge of a selection.
  EXPECT_GT(std::inner_product(mask.begin(), mask.end(), expected.begin(), 0.0),
            0.998 * std::accumulate(expected.begin(), expected.end(), 0.0));
  EXPECT_TRUE(rowsAgree(valuesOf(results.out), layer.expectedOutput(results),
                        setting.layer.valueDim, attentionTolerance(setting.layer.type, 1)));
}

TEST_P(Conformance, SketchesOfEveryTypeAndShape) {
  int64_t turn = 0;
  for (const CacheType type :
       {CacheType::F32, CacheType::F16, CacheType::BF16, CacheType::Q8, CacheType::Q4})
    for (const auto &[heads, kvHeads, keyDim, valueDim] :
         {std::tuple{2, 2, 10, 24}, {7, 1, 64, 64}, {4, 2, 80, 48}}) {
      SCOPED_TRACE(turn);
      const CacheLayer layer = {.type = type,
                                .heads = kvHeads,
                                .keyDim = keyDim,
                                .valueDim = valueDim,
                                .sketchBits = 1 << (turn + turn / 3) % 3};
      expectConformance(GetParam(), {.layer = layer, .heads = heads, .length = 263}, 4);
      ++turn;
    }
}

TEST_P(Conformance, SketchesFromTheFirstSparsePosition) {
  expectConformance(GetParam(), {.length = 135}, 50);
  Setting later = {.length = 610};
  later.sketch.prefillDenseBelow = 607;
  expectConformance(GetParam(), later, 6);
}

TEST_P(Conformance, SketchesOfSeveralStretchesWithABudgetThatGrows) {
  Setting setting = {.heads = 4, .length = 4300};
  setting.sketch.oneIn = 7;
  expectConformance(GetParam(), setting, 2);
}

TEST_P(Conformance, ASketchFindsOneKeyAmongThousands) {
  Rig rig(GetParam());
  const Setting setting = {.layer = {.heads = 1, .keyDim = 64, .valueDim = 16, .sketchBits = 1},
                           .heads = 3,
                           .length = 3000};
  Layer layer(rig, setting);
  // A large part that all keys have in common must not hide it.
  for (int64_t j = 0; j < setting.length; ++j)
    rowAt(*layer.keys, j)[5] += 100;
  for (int64_t e = 0; e < 64; ++e)
    rowAt(*layer.keys, 1234)[e] += rowAt(*layer.queries, 2999, 2)[e];
  layer.append(0, 2999);
  EXPECT_EQ(rowAt(*layer.attend(2999, 3000).mask, 0, 0)[1234], 1);
}

TEST_P(Conformance, SketchTiesGoToTheEarlierKey) {
  Rig rig(GetParam());
  Layer layer(rig, {.length = 2600});
  std::fill_n(layer.keys->data, 2600 * layer.keys->strides[0], 0);
  layer.append(0, 2599);
  Values expected(2600);
  std::fill_n(expected.begin(), 50, 1);
  std::fill_n(expected.end() - 40, 40, 1);
  const float *kept = layer.attend(2599, 2600).mask->data;
  EXPECT_EQ(Values(kept, kept + 2600), expected);
}

TEST_P(Conformance, ASketchDoesNotHideAKeyThatOverflowed) {
  Rig rig(GetParam());
  Setting setting;
  setting.layer.type = CacheType::F16;
  setting.sketch.prefillKeys = 100;
  Layer layer(rig, setting);
  rowAt(*layer.keys, 250, 0)[3] = 1e6;
  layer.append(0, 399);
  EXPECT_TRUE(std::isnan(*layer.attend(399, 400).out->data));
}

TEST_P(Conformance, ASketchIsMadeAgainAfterACutBack) {
  const auto scenario = [&](bool guesses) {
    Rig rig(GetParam());
    Layer layer(rig, {});
    const Values right = valuesOf(layer.keys);
    if (guesses) {
      std::fill_n(rowAt(*layer.keys, 180, 0), 20 * layer.keys->strides[0], 7);
      layer.append(0, 200);
      std::ranges::copy(right, layer.keys->data);
    }
    layer.append(guesses ? 180 : 0, 395);
    return valuesOf(layer.attend(395, 400).out);
  };
  EXPECT_EQ(scenario(true), scenario(false));
}

TEST_P(Conformance, WithinItsBudgetASketchChangesNoBit) {
  for (const CacheType type :
       {CacheType::F32, CacheType::F16, CacheType::BF16, CacheType::Q8, CacheType::Q4}) {
    const auto scenario = [&](int64_t bits, AttentionKernel kind) {
      Rig rig(GetParam());
      Layer layer(
          rig,
          {.layer = {.type = type, .heads = 2, .keyDim = 42, .valueDim = 24, .sketchBits = bits},
           .length = 90});
      layer.append(0, 70);
      return valuesOf(layer.attend(70, 90, kind).out);
    };
    EXPECT_EQ(scenario(2, AttentionKernel::Sketch), scenario(0, AttentionKernel::Dense));
  }
}

} // namespace
} // namespace attnrt::test
