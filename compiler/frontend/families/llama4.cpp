#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

std::optional<Sharpening> readTemperature(ModelConfig &config) {
  // The first configs have a number here.
  const JsonField flag = config["attn_temperature_tuning"];
  if (flag.isNumber() ? flag.equals("0") : !flag.boolean(true))
    return std::nullopt;
  return Sharpening{.beta = static_cast<float>(config["attn_scale"].number({0, 1e6}, 0.1)),
                    .period = config["floor_scale"].integer({1, kMaxPositions}, 8192),
                    .offset = 1};
}

/// transformers normalises after it rotates, which is the same unless rotating also scales.
void addHeadNorms(ModelConfig &config, Attention &attention) {
  const Rope &rope = *attention.rope;
  if ((rope.kind == Rope::Kind::Yarn || rope.kind == Rope::Kind::LongRope) &&
      rope.attentionFactor != 1)
    config["use_qk_norm"].reject("it is not supported together with yarn or longrope");
  Norm norm = config.norm("qk_norm");
  norm.gain = Norm::Gain::Ones;
  attention.query.headNorm = attention.key.headNorm = norm;
}

/// Layers with RoPE attend within chunks, unless `layer_types` says otherwise.
void readChunks(ModelConfig &config, ModelSpec &model) {
  const JsonField list = config["layer_types"];
  const auto types = list ? config.perLayer(list) : std::vector<JsonField>();
  const JsonField size = config["attention_chunk_size"];
  for (size_t index = 0; index < config.layers; ++index) {
    CachedAttention &attention = model.layers[index].attention();
    if (list && !types[index].is("chunked_attention") && !types[index].is("full_attention"))
      types[index].reject("expected full_attention or chunked_attention");
    attention.window = config.options.slidingWindow.value_or(0);
    attention.chunked = attention.window == 0 &&
                        (list ? types[index].is("chunked_attention") : attention.rope.has_value());
    if (attention.chunked)
      attention.window =
          size.integer({1, kMaxPositions}, size.exists() ? std::nullopt : std::optional(8192));
  }
}

void addExperts(ModelConfig &config, GatedMlp mlp, ModelSpec &model) {
  const JsonField listed = config["moe_layers"];
  const size_t step = config["interleave_moe_layer_step"].integer({1, kMaxLayers}, 1);
  std::set<size_t> routed;
  for (const JsonField &entry : listed.items())
    routed.insert(entry.integer({0, kMaxLayers}));
  Experts experts = readExperts(config, expertCountOf(config, "num_local_experts"), mlp, 16, 1);
  experts.name = "feed_forward";
  experts.weighsInput = true;
  experts.router = {"router"};
  experts.score = attnrt::ExpertScore::Sigmoid;
  mlp.name = "shared_expert";
  experts.shared = std::move(mlp);
  for (size_t index = 0; index < config.layers; ++index)
    if (listed ? routed.contains(index) : (index + 1) % step == 0)
      model.layers[index].feedForward.part = experts;
}

ModelSpec describe(ModelConfig &config) {
  Attention global = readHeads(config);
  global.setBiases(config["attention_bias"].boolean(false));
  Attention local = global;
  global.sharpening = readTemperature(config);
  local.rope = readRope(config, ropeKeysOf(config), local.keyDim);
  local.rope->adjacent = true;
  if (config["use_qk_norm"].boolean(true))
    addHeadNorms(config, local);

  const GatedMlp mlp = readMlp(config);
  ModelSpec model =
      readDecoder(config, local,
                  GatedMlp{.name = "feed_forward",
                           .width = config["intermediate_size_mlp"].integer(kExpertWidths, 16384)});
  const std::vector<bool> rotates = readRopeLayers(config);
  for (size_t index = 0; index < config.layers; ++index)
    if (!rotates[index])
      model.layers[index].mixer.part = global;
  readChunks(config, model);
  addExperts(config, mlp, model);
  return model;
}

constexpr Defaults kDefaults = {.vocabSize = 202048,
                                .hiddenSize = 5120,
                                .intermediateSize = 8192,
                                .layers = 48,
                                .heads = 40,
                                .kvHeads = 8,
                                .headDim = 128,
                                .contextLength = 131072,
                                .normEpsilon = 1e-5,
                                .ropeTheta = 5e5};

} // namespace

std::vector<Family> families::llama4() {
  return {{"llama4_text", "Llama4", describe, kDefaults},
          {.modelType = "llama4", .architecture = "Llama4", .wraps = "llama4_text"}};
}

} // namespace attnc
