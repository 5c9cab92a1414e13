#include "compiler/frontend/keys/keys.h"

#include <cmath>

namespace attnc {

ModelConfig::ModelConfig(JsonField file, const Defaults &defaults, const SpecOptions &options,
                         const Warn &warn)
    : defaults(defaults), options(options), warn(warn), file_(std::move(file)) {
  // A null in one of these is a lost value, which the family's default would only hide.
  const auto notNull = [&](std::string_view key) {
    if (file_[key].equals("null"))
      file_[key].reject("expected a number");
    return file_[key];
  };
  layers = notNull("num_hidden_layers").integer({1, kMaxLayers}, defaults.layers);
  heads = notNull("num_attention_heads").integer({1, kMaxHeads}, defaults.heads);
  hiddenSize = notNull("hidden_size").integer({1, kMaxHiddenSize}, defaults.hiddenSize);
  vocabSize = notNull("vocab_size").integer({1, kMaxVocabSize}, defaults.vocabSize);
  contextLength =
      notNull("max_position_embeddings").integer({1, kMaxPositions}, defaults.contextLength);
  intermediateSize =
      notNull("intermediate_size").integer({1, kMaxIntermediateSize}, defaults.intermediateSize);
  normEpsilon_ = static_cast<float>(notNull("rms_norm_eps").number({0, 1e6}, defaults.normEpsilon));
}

JsonField ModelConfig::operator[](std::string_view key) {
  read_.emplace(key);
  return file_[key];
}

std::vector<JsonField> ModelConfig::perLayer(const JsonField &list, bool more) const {
  std::vector<JsonField> entries = list.items();
  if (entries.size() < layers || (entries.size() > layers && !more))
    list.reject(fmt::format("it has {} entries; expected one for each of the {} layers",
                            entries.size(), layers));
  entries.resize(layers, entries.empty() ? list : entries.back());
  return entries;
}

Attention readHeads(ModelConfig &config) {
  const Defaults &defaults = config.defaults;
  Attention attention;
  const int64_t heads = attention.heads = config.heads;

  // A null is not a missing key here: it undoes the family's default.
  const JsonField kvHeads = config["num_key_value_heads"];
  const bool ungrouped = kvHeads.exists() || defaults.kvHeads == 0;
  attention.kvHeads = kvHeads.integer({1, kMaxHeads}, ungrouped ? heads : defaults.kvHeads);
  if (heads % attention.kvHeads != 0)
    kvHeads.reject(fmt::format("expected a divisor of num_attention_heads, {}", heads));

  const JsonField headDim = config["head_dim"];
  const int64_t dim = attention.keyDim = headDim.integer(
      {2, kMaxHeadDim}, defaults.headDim != 0 ? defaults.headDim : config.hiddenSize / heads);
  if (dim % 2 == 0 && dim >= 2 && dim <= kMaxHeadDim)
    attention.scale = static_cast<float>(1 / std::sqrt(dim));
  else if (headDim)
    headDim.reject("expected an even number, since RoPE rotates pairs");
  else
    config["hidden_size"].reject(fmt::format(
        "divided by num_attention_heads, {}, it must give an even head_dim from 2 to {}", heads,
        kMaxHeadDim));
  return attention;
}

Attention readAttention(ModelConfig &config) {
  Attention attention = readHeads(config);
  attention.rope = readRope(config, ropeKeysOf(config), attention.keyDim);
  return attention;
}

GatedMlp readMlp(ModelConfig &config) {
  if (const std::string name = config["hidden_act"].text("silu"); name != "silu" && name != "swish")
    config["hidden_act"].reject("only silu is supported");
  return {.width = config.intermediateSize};
}

GatedMlp readRectifiableMlp(ModelConfig &config) {
  const std::string name = config["hidden_act"].text("silu");
  GatedMlp mlp = {.width = config.intermediateSize};
  if (name == "relu" || name == "fatrelu")
    mlp.activation.function = attnrt::GateFunction::Relu;
  else if (name != "silu" && name != "swish")
    config["hidden_act"].reject("expected silu, relu or fatrelu");
  if (name == "fatrelu")
    mlp.activation.threshold =
        static_cast<float>(config["hidden_act_param"].number({0, 1e6}, 0.01));
  return mlp;
}

attnrt::WeightType readDeclaredType(const JsonField &file, attnrt::WeightType fallback) {
  using enum attnrt::WeightType;
  const JsonField type = file["dtype"] ? file["dtype"] : file["torch_dtype"];
  if (!type)
    return fallback;
  return type.is("bfloat16") ? BF16 : (type.is("float16") ? F16 : F32);
}

ModelSpec readDecoder(ModelConfig &config, const Mixer &mixer, const FeedForward &feedForward) {
  const Layer layer = {{config.norm("input_layernorm"), mixer},
                       {config.norm("post_attention_layernorm"), feedForward}};
  return {.vocabSize = config.vocabSize,
          .contextLength = config.contextLength,
          .hiddenSize = config.hiddenSize,
          .layers = std::vector(config.layers, layer),
          .finalNorm = config.norm("norm"),
          .tiedEmbeddings = config["tie_word_embeddings"].boolean(config.defaults.tiedEmbeddings),
          .declaredType = readDeclaredType(config.file(), attnrt::WeightType::F32)};
}

ModelSpec readLlamaDecoder(ModelConfig &config) {
  Attention attention = readAttention(config);
  attention.setBiases(config["attention_bias"].boolean(false));
  GatedMlp mlp = readRectifiableMlp(config);
  mlp.setBiases(config["mlp_bias"].boolean(false));
  return readDecoder(config, attention, mlp);
}

} // namespace attnc
