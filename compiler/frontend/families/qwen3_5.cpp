// Qwen3-Next and Qwen3.5, most of whose layers are gated delta nets.

#include "compiler/frontend/keys/keys.h"
#include "runtime/plan/limits.h"

#include <numeric>
#include <utility>

namespace attnc {
namespace {

namespace limits = attnrt::limits;

/// Each head's queries are followed by its gates in one projection.
Attention readGatedAttention(ModelConfig &config) {
  if (!config["attn_output_gate"].boolean(true))
    config["attn_output_gate"].reject("this type of model always gates its attention");
  Attention attention = readAttention(config);
  attention.setBiases(config["attention_bias"].boolean(false));
  attention.query.headNorm = config.norm("q_norm");
  attention.key.headNorm = config.norm("k_norm");
  attention.window = config.options.slidingWindow.value_or(0);

  const int64_t dim = attention.keyDim;
  Projection &query = attention.query.projection;
  query.rows = Rows{2 * attention.heads * dim, 0, {attention.heads, dim}, {2 * dim, 1}};
  attention.outputGate = query;
  attention.outputGate->rows->start = dim;
  return attention;
}

DeltaNet readDeltaNet(ModelConfig &config) {
  const auto headSize = [&](std::string_view key) {
    const int64_t size = config[key].integer({1, limits::kRecurrentDim}, 128);
    if (size % limits::kRecurrentDimStep != 0)
      config[key].reject(fmt::format("expected a multiple of {}", limits::kRecurrentDimStep));
    return size;
  };
  DeltaNet net = {.keyHeads = config["linear_num_key_heads"].integer({1, kMaxHeads}, 16),
                  .heads = config["linear_num_value_heads"].integer({1, kMaxHeads}, 32),
                  .keyDim = headSize("linear_key_head_dim"),
                  .valueDim = headSize("linear_value_head_dim"),
                  .taps = config["linear_conv_kernel_dim"].integer({1, limits::kTaps}, 4),
                  .norm = {"norm", config.norm("norm").epsilon}};
  if (net.heads % net.keyHeads != 0)
    config["linear_num_value_heads"].reject(
        fmt::format("expected a multiple of linear_num_key_heads, {}", net.keyHeads));
  if (const JsonField gate = config["output_gate_type"];
      gate && !gate.is("silu") && !gate.is("swish"))
    gate.reject("only silu is supported");
  return net;
}

/// Qwen3-Next has two projections, each with all that belongs to a key head side by side.
DeltaNet groupedByKeyHead(DeltaNet net) {
  const int64_t group = net.heads / net.keyHeads;
  const auto split = [&](std::initializer_list<int64_t> sizes) {
    const int64_t run = std::reduce(sizes.begin(), sizes.end());
    std::vector<Rows> parts;
    for (int64_t start = 0; const int64_t size : sizes)
      parts.push_back(
          {net.keyHeads * run, std::exchange(start, start + size), {net.keyHeads, size}, {run, 1}});
    return parts;
  };
  net.input = "in_proj_qkvz";
  net.inputRows = split({net.keyDim, net.keyDim, group * net.valueDim, group * net.valueDim});
  net.gate = {.name = net.input, .rows = net.inputRows.back()};
  net.inputRows.pop_back();
  const std::vector<Rows> scalars = split({group, group});
  net.strength = {.name = "in_proj_ba", .rows = scalars[0]};
  net.decay = {.name = "in_proj_ba", .rows = scalars[1]};
  return net;
}

std::vector<bool> readRecurrentLayers(ModelConfig &config) {
  std::vector<bool> recurrent;
  if (const JsonField types = config["layer_types"])
    for (const JsonField &type : config.perLayer(types)) {
      recurrent.push_back(type.is("linear_attention") || type.is("mamba"));
      if (!recurrent.back() && !type.is("full_attention") && !type.is("attention"))
        type.reject("expected linear_attention or full_attention");
    }
  const size_t interval = config["full_attention_interval"].integer({1, kMaxLayers}, 4);
  while (recurrent.size() < config.layers)
    recurrent.push_back((recurrent.size() + 1) % interval != 0);
  return recurrent;
}

/// transformers leaves it out, so this follows vLLM. `layer` has attention.
void addPredictionLayer(ModelConfig &config, const Layer &layer, ModelSpec &model) {
  const JsonField count = config["mtp_num_hidden_layers"];
  model.namesPredictionLayers = static_cast<bool>(count);
  if (count.integer({0, 1}, 1) == 0) {
    model.skippedModules.emplace_back("mtp");
    return;
  }
  if (config["mtp_use_dedicated_embeddings"].boolean(false))
    config["mtp_use_dedicated_embeddings"].reject(fmt::format(
        "it is not supported; --set {}=0 leaves the prediction layer out", count.path()));
  model.predictionLayers.push_back({.layer = layer,
                                    .tokenNorm = config.norm("pre_fc_norm_embedding"),
                                    .stateNorm = config.norm("pre_fc_norm_hidden"),
                                    .finalNorm = config.norm("norm"),
                                    .join = "fc",
                                    .embedding = std::nullopt,
                                    .head = std::nullopt,
                                    .module = "mtp",
                                    .layerModule = "layers.0"});
}

/// `model` has attention in every layer.
ModelSpec withDeltaNets(ModelConfig &config, const DeltaNet &net, ModelSpec model) {
  addPredictionLayer(config, model.layers.back(), model);
  for (size_t index = 0; const bool isRecurrent : readRecurrentLayers(config)) {
    if (isRecurrent)
      model.layers[index].mixer.part = net;
    ++index;
  }
  return model;
}

ModelSpec describeNext(ModelConfig &config) {
  const GatedMlp mlp = readMlp(config);
  ModelSpec model = readDecoder(config, readGatedAttention(config), mlp);
  routeQwenLayers(config, mlp,
                  {.count = 512, .active = 10, .width = 512, .sharedWidth = 512, .normalise = true},
                  model);
  return withDeltaNets(config, groupedByKeyHead(readDeltaNet(config)), std::move(model));
}

ModelSpec describeDense(ModelConfig &config) {
  ModelSpec model = readDecoder(config, readGatedAttention(config), readMlp(config));
  return withDeltaNets(config, readDeltaNet(config), std::move(model));
}

ModelSpec describeMoe(ModelConfig &config) {
  const Experts experts = readQwenExperts(
      config, readMlp(config),
      {.count = 256, .active = 8, .width = 512, .sharedWidth = 512, .normalise = true});
  if (!experts.normalise)
    config["norm_topk_prob"].reject("this type of model always normalises its experts' weights");
  ModelSpec model = readDecoder(config, readGatedAttention(config), experts);
  return withDeltaNets(config, readDeltaNet(config), std::move(model));
}

constexpr Defaults sized(Defaults defaults) {
  defaults.heads = 16;
  defaults.headDim = 256;
  defaults.contextLength = 32768;
  defaults.gain = Norm::Gain::PlusOne;
  defaults.ropeFraction = 0.25;
  return defaults;
}

constexpr Defaults kNext = sized({.vocabSize = 151936,
                                  .hiddenSize = 2048,
                                  .intermediateSize = 5632,
                                  .layers = 48,
                                  .kvHeads = 2});
constexpr Defaults kDense = sized({.vocabSize = 248320, .intermediateSize = 12288, .kvHeads = 4});
constexpr Defaults kMoe =
    sized({.vocabSize = 248320, .hiddenSize = 2048, .layers = 40, .kvHeads = 2});

} // namespace

std::vector<Family> families::qwen3_5() {
  return {{"qwen3_next", "Qwen3Next", describeNext, kNext},
          {"qwen3_5_text", "Qwen3_5", describeDense, kDense},
          {"qwen3_5_moe_text", "Qwen3_5Moe", describeMoe, kMoe},
          {.modelType = "qwen3_5", .architecture = "Qwen3_5", .wraps = "qwen3_5_text"},
          {.modelType = "qwen3_5_moe", .architecture = "Qwen3_5Moe", .wraps = "qwen3_5_moe_text"}};
}

} // namespace attnc
