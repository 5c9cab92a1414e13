#include "compiler/frontend/keys/keys.h"

#include <charconv>
#include <cmath>
#include <utility>

namespace attnc {
namespace {

GatedMlp readGemmaMlp(ModelConfig &config) {
  const JsonField key = config["hidden_activation"];
  const std::string name = key.text("gelu_pytorch_tanh");
  const bool gelu = name == "gelu_pytorch_tanh" || name == "gelu_new";
  if (!gelu && name != "silu")
    key.reject("expected gelu_pytorch_tanh or silu");
  return {.width = config.intermediateSize,
          .activation = {gelu ? attnrt::GateFunction::Gelu : attnrt::GateFunction::Silu}};
}

/// 0 for none, which a null means.
float readCap(const JsonField &key, double usual) {
  return static_cast<float>(key.number({1e-6, 1e9}, key.exists() ? 0 : usual));
}

/// Scaled embeddings, and norms on both sides of each sublayer.
ModelSpec readGemmaDecoder(ModelConfig &config, Attention attention, const GatedMlp &mlp,
                           double usualCap = 0) {
  // With "vision", only an image's tokens see ahead.
  if (const JsonField key = config["use_bidirectional_attention"];
      key && !key.equals("false") && !key.is("vision"))
    key.reject("bidirectional attention is not supported");
  attention.setBiases(config["attention_bias"].boolean(false));
  ModelSpec model = readDecoder(config, attention, mlp);
  model.embeddingScale = std::sqrt(static_cast<float>(config.hiddenSize));
  model.logitCap = readCap(config["final_logit_softcapping"], usualCap);
  for (Layer &layer : model.layers) {
    layer.mixer.after = config.norm("post_attention_layernorm");
    layer.feedForward.before = config.norm("pre_feedforward_layernorm");
    layer.feedForward.after = config.norm("post_feedforward_layernorm");
  }
  return model;
}

float readScoreScale(ModelConfig &config) {
  return static_cast<float>(1 /
                            std::sqrt(config["query_pre_attn_scalar"].number({1e-6, 1e9}, 256)));
}

Attention readNormedHeads(ModelConfig &config) {
  Attention attention = readHeads(config);
  attention.query.headNorm = config.norm("q_norm");
  attention.key.headNorm = config.norm("k_norm");
  return attention;
}

ModelSpec describeGemma2(ModelConfig &config) {
  Attention attention = readAttention(config);
  attention.scale = readScoreScale(config);
  attention.cap = readCap(config["attn_logit_softcapping"], 50);
  config["sliding_window_size"]; // Published configs repeat the window so.
  return withWindows(config, readGemmaDecoder(config, attention, readGemmaMlp(config), 30),
                     [](size_t index) { return index % 2 == 0; });
}

ModelSpec describeGemma3(ModelConfig &config) {
  Attention attention = readNormedHeads(config);
  attention.scale = readScoreScale(config);
  const Rope ropes[] = {
      readRopeOfLayers(config, false, {"rope_theta", 1e6}, attention.keyDim),
      readRopeOfLayers(config, true, {"rope_local_base_freq", 1e4}, attention.keyDim)};
  ModelSpec model = readGemmaDecoder(config, attention, readGemmaMlp(config));
  const size_t period = config["sliding_window_pattern"].integer({1, kMaxPositions}, 6);
  const auto slides =
      readSlidingLayers(config, [&](size_t index) { return (index + 1) % period != 0; });
  setWindows(config, slides, config["sliding_window"], model);
  for (size_t index = 0; index < config.layers; ++index)
    model.layers[index].attention().rope = ropes[slides[index] ? 1 : 0];
  return model;
}

Attention &attentionOf(ModelSpec &model, size_t layer) {
  return std::get<Attention>(model.layers[layer].mixer.part);
}

/// Each key that is there replaces a size. `usualDim` stands for an absent `dim`.
void resizeHeads(const JsonField &dim, int64_t usualDim, const JsonField &kvHeads,
                 Attention &attention) {
  attention.keyDim = dim.integer({2, kMaxHeadDim}, usualDim);
  if (attention.keyDim % 2 != 0)
    dim.reject("expected an even number, since RoPE rotates pairs");
  attention.kvHeads = kvHeads.integer({1, kMaxHeads}, attention.kvHeads);
  if (attention.heads % attention.kvHeads != 0)
    kvHeads.reject(fmt::format("expected a divisor of num_attention_heads, {}", attention.heads));
}

/// transformers saves the heads of the full layers as `per_layer_config`.
void readHeadsOfLayers(ModelConfig &config, const std::vector<bool> &slides, ModelSpec &model) {
  const bool keysAsValues = config["attention_k_eq_v"].boolean(false);
  const JsonField changes = config["per_layer_config"];
  for (size_t index = 0; index < config.layers; ++index) {
    Attention &attention = attentionOf(model, index);
    attention.keysAsValues = keysAsValues && !slides[index];
    if (!changes.exists() && !slides[index])
      resizeHeads(config["global_head_dim"], 512,
                  config[keysAsValues ? "num_global_key_value_heads" : "num_key_value_heads"],
                  attention);
  }
  for (const std::string &name : changes.keys()) {
    const JsonField change = changes.entry(name);
    size_t index = config.layers;
    const char *end = name.data() + name.size();
    if (std::from_chars(name.data(), end, index).ptr != end || index >= config.layers) {
      change.reject(fmt::format("expected it under a layer's number, below {}", config.layers));
      continue;
    }
    for (const std::string &key : change.keys())
      if (key != "head_dim" && key != "num_key_value_heads")
        change[key].reject("only head_dim and num_key_value_heads may differ between layers");
    Attention &attention = attentionOf(model, index);
    resizeHeads(change["head_dim"], attention.keyDim, change["num_key_value_heads"], attention);
  }
}

Rope readGemma4Rope(ModelConfig &config, bool slides, int64_t headDim) {
  for (const std::string_view key : {"rope_scaling", "rope_theta"})
    if (config[key])
      config[key].reject("this type of model has RoPE's keys in rope_parameters, by type of layer");
  if (slides || config["rope_parameters"])
    return readRopeOfLayers(config, slides, {{}, slides ? 1e4 : 1e6}, headDim);
  return {.kind = Rope::Kind::Proportional, .theta = 1e6, .rotatedPairs = headDim / 8};
}

/// The last layers read the cache of the last one of their type that has its own.
void shareCaches(ModelConfig &config, const std::vector<bool> &slides, ModelSpec &model) {
  const JsonField count = config["num_kv_shared_layers"];
  const size_t first = config.layers - count.integer({0, std::ssize(model.layers) - 1}, 0);
  const bool widens = config["use_double_wide_mlp"].boolean(false);
  std::optional<int64_t> owners[2];
  for (size_t index = 0; index < config.layers; ++index) {
    std::optional<int64_t> &owner = owners[slides[index] ? 1 : 0];
    if (index < first) {
      owner = index;
      continue;
    }
    Attention &attention = attentionOf(model, index);
    if (!owner || attentionOf(model, *owner).keyDim != attention.keyDim ||
        attentionOf(model, *owner).kvHeads != attention.kvHeads)
      count.reject(
          fmt::format("layer {} has no earlier one of its type and size to share with", index));
    attention.cacheOf = owner;
    for (const std::string_view unused : {"k_proj", "v_proj", "k_norm"})
      model.skippedModules.push_back(fmt::format("model.layers.{}.self_attn.{}", index, unused));
    std::get<GatedMlp>(model.layers[index].feedForward.part).width *= widens ? 2 : 1;
  }
}

Norm withoutGain(Norm norm) {
  norm.gain = Norm::Gain::Ones;
  return norm;
}

void addExperts(ModelConfig &config, ModelSpec &model) {
  Experts experts = {.name = "",
                     .count = config["num_experts"].integer({1, kMaxExperts}),
                     .expert = readGemmaMlp(config),
                     .inputNorm = config.norm("pre_feedforward_layernorm_2"),
                     .routerNorm = config.norm("router"),
                     .router = {"router.proj"},
                     .logitScale = 1 / std::sqrt(static_cast<float>(config.hiddenSize)),
                     .normalise = true,
                     .gains = "router.per_expert_scale"};
  experts.active = config["top_k_experts"].integer({1, std::min(experts.count, kMaxActiveExperts)});
  experts.expert.name = "experts";
  experts.expert.width = config["moe_intermediate_size"].integer(kExpertWidths);
  experts.routerNorm->tensor = "scale";
  for (Layer &layer : model.layers) {
    Sublayer<FeedForward> &sublayer = layer.feedForward;
    sublayer.part = MlpBesideExperts{.mlpBefore = *std::exchange(sublayer.before, std::nullopt),
                                     .mlp = std::get<GatedMlp>(sublayer.part),
                                     .mlpAfter = config.norm("post_feedforward_layernorm_1"),
                                     .experts = experts,
                                     .expertsAfter = config.norm("post_feedforward_layernorm_2")};
  }
}

void addLayerEmbeddings(ModelConfig &config, ModelSpec &model) {
  const int64_t width = config["hidden_size_per_layer_input"].integer({0, kMaxHeadDim}, 256);
  if (width == 0)
    return;
  if (const JsonField rows = config["vocab_size_per_layer_input"];
      rows.integer({0, kMaxVocabSize}, config.defaults.vocabSize) != config.vocabSize)
    rows.reject(fmt::format("expected vocab_size, {}", config.vocabSize));
  model.layerEmbeddings = {width, config.norm("per_layer_projection_norm")};
  for (Layer &layer : model.layers)
    layer.embedding = {
        .part = GatedEmbedding{.width = width, .activation = readGemmaMlp(config).activation},
        .after = config.norm("post_per_layer_input_norm")};
}

/// Without experts or embeddings for each layer.
ModelSpec describeUnified(ModelConfig &config) {
  Attention attention = readNormedHeads(config);
  attention.value.headNorm = withoutGain(config.norm("v_norm"));
  attention.scale = 1;
  ModelSpec model = readGemmaDecoder(config, attention, readGemmaMlp(config));
  auto slides = readSlidingLayers(config, [](size_t index) { return (index + 1) % 6 != 0; });
  slides.back() = false; // as in transformers, whatever the config says
  setWindows(config, slides, config["sliding_window"], model);
  readHeadsOfLayers(config, slides, model);
  for (size_t index = 0; index < config.layers; ++index) {
    Attention &own = attentionOf(model, index);
    own.rope = readGemma4Rope(config, slides[index], own.keyDim);
    model.layers[index].scalar = "layer_scalar";
  }
  shareCaches(config, slides, model);
  return model;
}

ModelSpec describeGemma4(ModelConfig &config) {
  ModelSpec model = describeUnified(config);
  if (config["enable_moe_block"].boolean(false))
    addExperts(config, model);
  addLayerEmbeddings(config, model);
  return model;
}

constexpr Defaults defaultsOf(int64_t vocabSize, int64_t layers, int64_t contextLength,
                              int64_t window, Norm::Gain gain) {
  return {.vocabSize = vocabSize,
          .hiddenSize = 2304,
          .intermediateSize = 9216,
          .layers = layers,
          .heads = 8,
          .kvHeads = 4,
          .headDim = 256,
          .contextLength = contextLength,
          .window = window,
          .tiedEmbeddings = true,
          .gain = gain};
}

} // namespace

std::vector<Family> families::gemma() {
  using enum Norm::Gain;
  constexpr Defaults kTied = {.tiedEmbeddings = true};
  return {{"gemma2", "Gemma2", describeGemma2, defaultsOf(256000, 26, 8192, 4096, PlusOne)},
          {"gemma3_text", "Gemma3", describeGemma3, defaultsOf(262208, 26, 131072, 4096, PlusOne)},
          {"gemma4_text", "Gemma4", describeGemma4, defaultsOf(262144, 30, 131072, 512, Stored)},
          {"gemma4_unified_text", "Gemma4Unified", describeUnified,
           defaultsOf(262144, 30, 262144, 1024, Stored)},
          {"gemma3", "Gemma3", nullptr, kTied, "gemma3_text"},
          {"gemma4", "Gemma4", nullptr, kTied, "gemma4_text"},
          {"gemma4_unified", "Gemma4Unified", nullptr, kTied, "gemma4_unified_text"}};
}

} // namespace attnc
