#include "test/support/tiny_model.h"

#include <cmath>
#include <random>

namespace attnrt::test {
namespace {

constexpr int kHidden = 24;
constexpr int kHeads = 4;
constexpr int kKvHeads = 2;
constexpr int kHeadDim = 8;
constexpr int kQueryWidth = kHeads * kHeadDim;
constexpr int kKvWidth = kKvHeads * kHeadDim;
constexpr int kQkvWidth = kQueryWidth + 2 * kKvWidth;
constexpr int kFfn = 16; // one panel, so that gate above up is also SwiGLU's interleaving
constexpr float kEpsilon = 1e-5F;
constexpr float kScale = 0.35F;

class ModelWriter {
public:
  explicit ModelWriter(const TinyModelOptions &options)
      : options_(options), random_(options.seed) {}

  PlanBuilder write() && {
    fb::PlanT &plan = builder_.plan;
    plan.model_type = "tiny";
    plan.producer = "test";
    plan.opt_level = options_.fused ? 2 : 0;
    plan.vocab_size = options_.vocabSize;
    plan.context_length = options_.contextLength;
    plan.ragged = options_.fused;
    plan.text = std::make_unique<fb::TextT>();

    int hidden = launch(
        "embed", {kT, kHidden},
        fb::EmbedT{.table_weight = matrix(options_.vocabSize, kHidden, options_.infiniteToken)});
    angles_ = launch("rope_table", {kT, kHeadDim},
                     fb::RopeTableT{.frequencies = {1, 0.1F, 0.01F, 0.001F}});
    for (const TinyLayer &layer : options_.layers) {
      prefix_ = "layers." + std::to_string(plan.cache_layers.size()) + ".";
      hidden = layer.recurrent ? addDeltaNet(hidden) : addAttention(hidden, layer);
      hidden =
          addProjection("down_proj", hidden, normedLinear("gate_up", hidden, kT, kFfn, true), kFfn);
    }
    prefix_.clear();
    if (options_.fused)
      hidden = launch("select_rows", {kR, kHidden}, fb::SelectRowsT{.input = hidden});
    plan.logits = normedLinear("lm_head", hidden, options_.fused ? kR : kT, options_.vocabSize);
    return std::move(builder_);
  }

private:
  std::vector<float> randomValues(int64_t count, float centre, float spread) {
    std::vector<float> values(count);
    for (float &value : values)
      value = centre + spread * (static_cast<float>(random_() >> 8) * 0x1p-23F - 1);
    return values;
  }

  int matrix(int64_t rows, int64_t columns, int64_t infiniteRow = -1) {
    const float spread = 2 / std::sqrt(static_cast<float>(columns));
    std::vector<float> values = randomValues(rows * columns, 0, spread);
    if (infiniteRow >= 0)
      values[infiniteRow * columns] = INFINITY;
    return builder_.matrix(rows, columns, values, options_.weightType);
  }

  template <class KernelT>
  int launch(const std::string &name, const std::vector<Dim> &shape, KernelT kernel) {
    const int out = kernel.out = builder_.buffer(shape);
    builder_.launch(prefix_ + name, std::move(kernel));
    return out;
  }

  int normedLinear(const std::string &name, int input, Dim rows, int width, bool swiglu = false) {
    const int matrixRows = swiglu ? 2 * width : width;
    const int gain = builder_.dense({kHidden}, randomValues(kHidden, 1, 0.3F));
    const int weight = matrix(matrixRows, kHidden);
    const int bias = builder_.dense({matrixRows}, randomValues(matrixRows, 0, 0.1F));
    if (options_.fused)
      return launch(name, {rows, width},
                    fb::LinearT{.input = input,
                                .matrix_weight = weight,
                                .norm_gain_weight = gain,
                                .norm_epsilon = kEpsilon,
                                .bias_weight = bias,
                                .swiglu = swiglu});
    int x = launch(name + ".norm", {rows, kHidden},
                   fb::RmsNormT{.input = input, .gain_weight = gain, .epsilon = kEpsilon});
    x = launch(name, {rows, matrixRows}, fb::LinearT{.input = x, .matrix_weight = weight});
    x = launch(name + ".bias", {rows, matrixRows}, fb::BiasAddT{.input = x, .bias_weight = bias});
    if (!swiglu)
      return x;
    const int gate = builder_.view(x, {rows, width}, {matrixRows, 1});
    const int up = builder_.view(x, {rows, width}, {matrixRows, 1}, width);
    x = launch("silu", {rows, width}, fb::UnaryT{.kind = fb::UnaryKind::Silu, .input = gate});
    return launch("mul", {rows, width},
                  fb::BinaryT{.kind = fb::BinaryKind::Mul, .lhs = x, .rhs = up});
  }

  int addProjection(const std::string &name, int hidden, int input, int width) {
    fb::LinearT linear = {.input = input, .matrix_weight = matrix(kHidden, width)};
    if (!options_.fused)
      return launch(name + ".add", {kT, kHidden},
                    fb::BinaryT{.lhs = hidden, .rhs = launch(name, {kT, kHidden}, linear)});
    linear.out = linear.residual = hidden;
    builder_.launch(prefix_ + name, linear);
    return hidden;
  }

  static std::unique_ptr<fb::MobaT> moba(const TinyLayer &layer) {
    if (layer.mobaBlock == 0)
      return nullptr;
    auto moba = std::make_unique<fb::MobaT>();
    moba->prefill = std::make_unique<fb::MobaBudget>(layer.mobaTopK, 0);
    moba->decode = std::make_unique<fb::MobaBudget>(layer.decodesDensely ? 0 : layer.mobaTopK, 0);
    moba->keep_first = moba->keep_recent = 1;
    return moba;
  }

  int fusedAttention(int index, const TinyLayer &layer, int queries, int keys, int values) {
    builder_.launch(
        prefix_ + "append",
        fb::CacheAppendT{.layer = index, .keys = keys, .values = values, .angles = angles_});
    fb::AttentionT attention;
    attention.layer = index;
    attention.queries = queries;
    attention.scale = kScale;
    if (layer.window != 0 || layer.mobaBlock != 0)
      attention.prefill_kernel = attention.decode_kernel =
          layer.window != 0 ? fb::AttentionKernel::Swa : fb::AttentionKernel::Moba;
    attention.window = layer.window;
    attention.moba = moba(layer);
    attention.angles = angles_;
    return launch("attention", {kT, kHeads, kHeadDim}, std::move(attention));
  }

  int plainAttention(int index, const TinyLayer &layer, int queries, int keys, int values) {
    queries =
        launch("q_rope", {kT, kHeads, kHeadDim}, fb::RopeT{.input = queries, .angles = angles_});
    keys = launch("k_rope", {kT, kKvHeads, kHeadDim}, fb::RopeT{.input = keys, .angles = angles_});
    builder_.launch(prefix_ + "append",
                    fb::CacheAppendT{.layer = index, .keys = keys, .values = values});
    keys = launch("read_keys", {kKvHeads, kS, kHeadDim}, fb::CacheReadT{.layer = index});
    values = launch("read_values", {kKvHeads, kS, kHeadDim},
                    fb::CacheReadT{.layer = index, .stream = fb::CacheStream::Values});

    const std::vector<Dim> scores = {kHeads, kT, kS};
    int selection = -1;
    if (layer.mobaBlock != 0) {
      fb::MobaSelectT select;
      select.layer = index;
      select.queries = queries;
      select.moba = moba(layer);
      selection = launch("moba_select", scores, std::move(select));
    }
    int x = builder_.view(queries, {kHeads, kT, kHeadDim}, {kHeadDim, kQueryWidth, 1});
    x = launch("scores", scores, fb::GemmT{.a = x, .b = keys, .transpose_b = true});
    x = launch("mask", scores,
               fb::MaskT{.input = x, .window = layer.window, .selection = selection});
    x = launch("scale", scores, fb::UnaryT{.input = x, .factor = kScale});
    x = launch("softmax", scores, fb::SoftmaxT{.input = x});
    x = launch("context", {kHeads, kT, kHeadDim}, fb::GemmT{.a = x, .b = values});
    x = builder_.view(x, {kT, kHeads, kHeadDim}, {kHeadDim, kT * kHeadDim, 1});
    return launch("contiguous", {kT, kHeads, kHeadDim}, fb::CopyT{.input = x});
  }

  int addState(int64_t stateSize, int64_t entrySize) {
    builder_.plan.cache_layers.push_back(std::make_unique<fb::CacheLayerT>(
        fb::CacheLayerT{.state_size = stateSize, .entry_size = entrySize}));
    return static_cast<int>(builder_.plan.cache_layers.size()) - 1;
  }

  /// One key head and two value heads.
  int addDeltaNet(int hidden) {
    constexpr int kDim = 16, kChannels = 4 * kDim, kWidth = kChannels + 4, kTaps = 4;
    const int projected = normedLinear("in_proj", hidden, kT, kWidth);
    const int mixed =
        launch("conv1d", {kT, kChannels},
               fb::CausalConvT{.layer = addState((kTaps - 1) * kChannels, kChannels),
                               .input = builder_.view(projected, {kT, kChannels}, {kWidth, 1}),
                               .filter_weight = builder_.dense(
                                   {kTaps, kChannels}, randomValues(kTaps * kChannels, 0, 1)),
                               .taps = kTaps,
                               .silu = true});
    const auto heads = [&](int first, int count) {
      return builder_.view(mixed, {kT, count, kDim}, {kChannels, kDim, 1}, first * kDim);
    };
    const int result = launch(
        "delta_rule", {kT, 2, kDim},
        fb::DeltaRuleT{.layer = addState(2 * kDim * kDim, 3 * kDim + 2),
                       .queries = heads(0, 1),
                       .keys = heads(1, 1),
                       .values = heads(2, 2),
                       .decay = builder_.view(projected, {kT, 2}, {kWidth, 1}, kChannels),
                       .strength = builder_.view(projected, {kT, 2}, {kWidth, 1}, kChannels + 2),
                       .log_rate_weight = builder_.dense({2}, randomValues(2, -4, 1)),
                       .decay_bias_weight = builder_.dense({2}, randomValues(2, 0, 1)),
                       .norm_gain_weight = builder_.dense({kDim}, randomValues(kDim, 1, 0.3F)),
                       .norm_epsilon = kEpsilon});
    return addProjection("out_proj", hidden, builder_.view(result, {kT, 2 * kDim}, {2 * kDim, 1}),
                         2 * kDim);
  }

  int addAttention(int hidden, const TinyLayer &layer) {
    const auto index = static_cast<int>(builder_.plan.cache_layers.size());
    builder_.plan.cache_layers.push_back(
        std::make_unique<fb::CacheLayerT>(fb::CacheLayerT{.type = options_.cacheType,
                                                          .heads = kKvHeads,
                                                          .key_dim = kHeadDim,
                                                          .value_dim = kHeadDim,
                                                          .window = layer.window,
                                                          .summary_block = layer.mobaBlock}));
    const int qkv = normedLinear("qkv_proj", hidden, kT, kQkvWidth);
    const auto slice = [&](int heads, int offset) {
      return builder_.view(qkv, {kT, heads, kHeadDim}, {kQkvWidth, kHeadDim, 1}, offset);
    };
    const int queries = slice(kHeads, 0);
    const int keys = slice(kKvHeads, kQueryWidth);
    const int values = slice(kKvHeads, kQueryWidth + kKvWidth);
    const int context = options_.fused ? fusedAttention(index, layer, queries, keys, values)
                                       : plainAttention(index, layer, queries, keys, values);
    return addProjection("o_proj", hidden,
                         builder_.view(context, {kT, kQueryWidth}, {kQueryWidth, 1}), kQueryWidth);
  }

  const TinyModelOptions &options_;
  std::mt19937 random_;
  PlanBuilder builder_;
  std::string prefix_;
  int angles_ = -1;
};

} // namespace

PlanBuilder tinyModel(const TinyModelOptions &options) { return ModelWriter(options).write(); }

} // namespace attnrt::test
