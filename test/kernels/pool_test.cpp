// Pools, the layers that keep their entries, and tied attention over those.

#include "runtime/backend/rows.h"
#include "test/kernels/rig.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace attnrt::test {
namespace {

struct Setting {
  CacheType type = CacheType::F32;
  int64_t heads = 3;
  int64_t size = 24;
  int64_t window = 20;
  int64_t stride = 4; // 1 for no pools
  int64_t topK = 0;   // 0 for no indexer
};

constexpr int64_t kIndexHeads = 32;
constexpr int64_t kIndexSize = 10;
constexpr int64_t kRopeDim = 8;

enum Output : uint8_t { Fused, Unfused, Selected, Pooled };

/// A layer with random inputs for a few sequences. Entries are given, and not pooled from the other
/// inputs, so that each kernel's rounding is compared alone.
class Layer {
public:
  Layer(Rig &rig, const Setting &setting, int64_t length, int sequences = 1)
      : rig_(rig), setting_(setting), sinks_(rig.vector(setting.heads, 1)),
        bias_(rig.vector(setting.stride * 2 * setting.size)),
        norm_{rig.vector(setting.size, 1, 0.2F), 1e-3F} {
    const auto [type, heads, size, window, stride, topK] = setting;
    layers_ = {
        CacheLayer{
            .index = 0, .type = type, .heads = 1, .keyDim = size, .window = window, .tied = true},
        CacheLayer{
            .index = 1, .type = type, .heads = 1, .keyDim = size, .tied = true, .stride = stride},
        CacheLayer{.index = 2, .heads = 1, .keyDim = kIndexSize, .stride = stride},
        CacheLayer{.index = 3, .heads = 2, .keyDim = size, .valueDim = size, .window = 2 * stride}};
    sequences_.resize(sequences);
    for (Sequence &sequence : sequences_) {
      sequence.inputs = rig.tensor({length, width()});
      for (const CacheLayer &layer : layers_) {
        sequence.pages[layer.index] = &rig.pages(layer, length);
        sequence.tables[layer.index] = *sequence.pages[layer.index]->table();
      }
    }
  }

  /// One step with counts[i] tokens of sequence i. If the first is negative, they are only cached.
  void step(std::vector<int64_t> counts, Output output) {
    const bool computes = counts[0] >= 0;
    counts[0] = std::abs(counts[0]);
    const Step step = gather(counts);
    const int64_t size = setting_.size;
    const Tensor *angles = rig_.view(packed_, {tokens(), kRopeDim}, {width(), 1});
    const bool rounds = setting_.type != CacheType::F32;
    program_ = {kernel::CacheAppend{layers_[0], take(1, size)},
                kernel::CacheAppend{layers_[1], take(1, size), nullptr, rounds ? Norm() : norm_,
                                    rounds ? nullptr : angles, true, true},
                kernel::CacheAppend{layers_[2], take(1, kIndexSize)},
                kernel::CacheAppend{layers_[3], take(2, size), take(2, size)}};
    const Tensor *out = !computes            ? nullptr
                        : output == Pooled   ? pool()
                        : output == Selected ? select()
                        : output == Fused    ? attend(angles)
                                             : attendUnfused();
    rig_.run(program_, step);
    const float *next = computes ? out->data : nullptr;
    for (size_t i = 0; computes && i < counts.size(); ++i) {
      const int64_t count = counts[i] * out->strides[0];
      sequences_[i].outputs.insert(sequences_[i].outputs.end(), next, next + count);
      next += count;
    }
  }

  Values outputs() const {
    Values all;
    for (const Sequence &sequence : sequences_)
      all.insert(all.end(), sequence.outputs.begin(), sequence.outputs.end());
    return all;
  }

private:
  struct Sequence {
    const Tensor *inputs = nullptr;
    std::array<Rig::Pages *, 4> pages = {};
    std::array<BlockTable, 4> tables;
    int64_t length = 0;
    Values outputs;
  };

  int64_t tokens() const { return std::ssize(positions_); }
  int64_t width() const {
    return (6 + setting_.heads) * setting_.size + (kIndexHeads + 1) * kIndexSize + kIndexHeads;
  }
  float scale() const { return 1 / std::sqrt(static_cast<float>(setting_.size)); }

  const Tensor *take(int64_t heads, int64_t size) {
    taken_ += heads * size;
    return rig_.view(packed_, {tokens(), heads, size}, {width(), size, 1}, taken_ - heads * size);
  }

  const Tensor *launch(const auto &kernel) {
    program_.emplace_back(kernel);
    return kernel.out;
  }

  const Tensor *pool() {
    return launch(kernel::Pool{layers_[3], bias_, setting_.stride,
                               rig_.tensor({tokens(), 1, setting_.size})});
  }

  const Tensor *select() {
    if (setting_.topK == 0)
      return nullptr;
    const Tensor *queries = take(kIndexHeads, kIndexSize);
    const Tensor *weights = rig_.view(take(1, kIndexHeads), {tokens(), kIndexHeads}, {width(), 1});
    return launch(
        kernel::DsaSelect{layers_[2], queries, weights, rig_.tensor({tokens(), setting_.topK})});
  }

  const Tensor *attend(const Tensor *angles) {
    const kernel::TiedAttention tied = {
        .attention = {.layer = layers_[0],
                      .queries = take(setting_.heads, setting_.size),
                      .out = rig_.tensor({tokens(), setting_.heads, setting_.size}),
                      .scale = scale(),
                      .prefillKernel = AttentionKernel::Swa,
                      .decodeKernel = AttentionKernel::Swa,
                      .window = setting_.window,
                      .norm = norm_,
                      .angles = angles,
                      .sinks = sinks_,
                      .adjacent = true,
                      .trailing = true},
        .pooled = setting_.stride > 1 ? layers_[1] : CacheLayer(),
        .positions = select()};
    program_.emplace_back(tied);
    return tied.attention.out;
  }

  /// The pooled entries' part alone.
  const Tensor *attendUnfused() {
    const int64_t heads = setting_.heads;
    const int64_t size = setting_.size;
    const int64_t length = sequences_[0].length;
    const auto square = [&] { return rig_.tensor({heads, tokens(), length}); };
    const Tensor *queries =
        rig_.view(take(heads, size), {heads, tokens(), size}, {size, width(), 1});
    const Tensor *listed = select();
    const Tensor *keys =
        launch(kernel::CacheRead{layers_[1], CacheStream::Keys, rig_.tensor({1, length, size})});
    const Tensor *scores = launch(kernel::Gemm{queries, keys, square(), scale(), true});
    const Tensor *masked =
        launch(kernel::Mask{scores, 0, nullptr, square(), listed, false, setting_.stride});
    const Tensor *weights = launch(kernel::Softmax{masked, square(), sinks_});
    const Tensor *out = rig_.tensor({tokens(), heads, size});
    launch(kernel::Gemm{weights, keys,
                        rig_.view(out, {heads, tokens(), size}, {size, heads * size, 1})});
    return out;
  }

  Step gather(const std::vector<int64_t> &counts) {
    packed_ = rig_.tensor({std::accumulate(counts.begin(), counts.end(), int64_t{0}), width()});
    taken_ = 0;
    positions_.clear();
    entries_.clear();
    for (size_t i = 0; i < counts.size(); ++i) {
      Sequence &sequence = sequences_[i];
      if (counts[i] == 0)
        continue;
      for (const CacheLayer &layer : layers_)
        if (layer.window > 0)
          sequence.pages[layer.index]->freeBefore(sequence.length - layer.window + 1);
      std::copy_n(rowAt(*sequence.inputs, sequence.length), counts[i] * width(),
                  rowAt(*packed_, tokens()));
      entries_.push_back(
          {tokens(), counts[i], sequence.length, Phase::Prefill, sequence.tables.data()});
      for (int64_t t = 0; t < counts[i]; ++t)
        positions_.push_back(static_cast<int32_t>(sequence.length++));
    }
    return {.tokens = positions_, .positions = positions_, .sequences = entries_};
  }

  Rig &rig_;
  Setting setting_;
  const float *sinks_;
  const float *bias_;
  Norm norm_;
  std::array<CacheLayer, 4> layers_; // the window, entries, the indexer's and a pool's inputs
  std::vector<Sequence> sequences_;
  // Of the current step.
  const Tensor *packed_ = nullptr;
  int64_t taken_ = 0;
  std::vector<int32_t> positions_;
  std::vector<StepSequence> entries_;
  std::vector<Kernel> program_;
};

using Steps = std::vector<std::vector<int64_t>>;

Values outputsAfter(Rig &rig, const Setting &setting, Output output, const Steps &steps) {
  int64_t length = 0;
  for (const std::vector<int64_t> &counts : steps)
    length += std::max(-counts[0], std::ranges::max(counts));
  Layer layer(rig, setting, length, static_cast<int>(steps[0].size()));
  for (const std::vector<int64_t> &counts : steps)
    layer.step(counts, output);
  return layer.outputs();
}

/// On both sides of the first pool, of the window, and of pages.
Steps edges() { return {{1}, {2}, {1}, {36}, {-80}, {7}, {1}, {1}, {-380}, {9}, {1}, {1}}; }

TEST_P(Conformance, PoolsOfAnyStride) {
  for (const int64_t stride : {2, 4, 128})
    for (const int64_t size : {8, 130})
      EXPECT_TRUE(conforms(
          [&](Rig &rig) {
            return outputsAfter(rig, {.heads = 1, .size = size, .stride = stride}, Pooled, edges());
          },
          size))
          << stride << " of " << size;
}

TEST_P(Conformance, IndexerSelectsAmongEntries) {
  for (const auto &[stride, topK] : {std::pair{2, 70}, {4, 5}, {128, 1}})
    EXPECT_TRUE(conforms([&, setting = Setting{.stride = stride, .topK = topK}](
                             Rig &rig) { return outputsAfter(rig, setting, Selected, edges()); },
                         topK, 0))
        << stride;
}

TEST_P(Conformance, TiedAttentionFusedAndNot) {
  for (const Setting &setting : {Setting{.stride = 1}, Setting{.window = 1, .stride = 2},
                                 Setting{.window = 128, .stride = 128}, Setting{.topK = 5},
                                 Setting{.window = 600, .stride = 2, .topK = 70}})
    for (const Output output : {Fused, Unfused})
      EXPECT_TRUE(conforms([&](Rig &rig) { return outputsAfter(rig, setting, output, edges()); },
                           setting.heads * setting.size))
          << setting.window << " and " << setting.stride << " as " << int{output};
}

TEST_P(Conformance, TiedAttentionOfEveryTypeInRaggedBatches) {
  using enum CacheType;
  for (const Setting &setting :
       {Setting{.type = F16, .heads = 40, .size = 512, .topK = 9},
        Setting{.type = BF16, .heads = 8}, Setting{.type = Q8, .size = 64, .stride = 128},
        Setting{.type = Q4, .size = 40, .topK = 9}})
    EXPECT_TRUE(conforms(
        [&](Rig &rig) {
          return outputsAfter(rig, setting, Fused, {{-250, 60, 0}, {7, 1, 5}, {1, 1, 1}});
        },
        setting.heads * setting.size, attentionTolerance(setting.type, 2)))
        << int(setting.type);
}

TEST_P(Conformance, TiedAttentionGivesTheSameBitsInAnyChunks) {
  if (testsCuda())
    GTEST_SKIP() << "a promise of the CPU's";
  for (const Setting &setting : {Setting{.type = CacheType::F16, .heads = 16, .stride = 2},
                                 Setting{.heads = 16, .window = 128, .stride = 2, .topK = 400}})
    for (const Output output : {Fused, Pooled}) {
      Rig alone(GetParam());
      Rig rig(GetParam(), 3);
      EXPECT_TRUE(outputsAfter(rig, setting, output, {{-1000}, {1}, {1}, {2}, {25}, {1}}) ==
                  outputsAfter(alone, setting, output, {{-1000}, {30}}));
    }
}

} // namespace
} // namespace attnrt::test
