#include "compiler/frontend/keys/keys.h"

#include <cmath>

namespace attnc {
namespace {

/// One tensor has, for each KV head, the queries of its group and then its key and its value.
Attention readFusedAttention(ModelConfig &config, bool isNew) {
  Attention attention;
  attention.name = "self_attention";
  const int64_t heads = attention.heads = config.heads;
  const JsonField groups = config["num_kv_heads"];
  const bool hasOneGroup = config["multi_query"].boolean(true);
  attention.kvHeads = isNew ? groups.integer({1, kMaxHeads}, heads) : hasOneGroup ? 1 : heads;
  if (heads % attention.kvHeads != 0)
    groups.reject(fmt::format("expected a divisor of num_attention_heads, {}", heads));
  const int64_t dim = attention.keyDim = config.hiddenSize / heads;
  if (dim * heads != config.hiddenSize || dim % 2 != 0 || dim > kMaxHeadDim)
    config["hidden_size"].reject(fmt::format(
        "expected num_attention_heads, {}, times an even number up to {}", heads, kMaxHeadDim));
  attention.scale = static_cast<float>(1 / std::sqrt(std::max<int64_t>(dim, 1)));
  attention.rope = readRope(config, ropeKeysOf(config), dim);

  const int64_t queries = heads / attention.kvHeads * dim;
  const int64_t stride = queries + 2 * dim;
  const auto ofQkv = [&](int64_t start, int64_t count) {
    const Rows rows = {attention.kvHeads * stride, start, {attention.kvHeads, count}, {stride, 1}};
    return Projection{.name = "query_key_value", .rows = rows};
  };
  attention.query = {ofQkv(0, queries)};
  attention.key = {ofQkv(queries, dim)};
  attention.value = {ofQkv(queries + dim, dim)};
  attention.output = {"dense"};
  return attention;
}

PlainMlp readPlainMlp(ModelConfig &config) {
  // Models that were retrained with ReLU say so in either key.
  const JsonField activation = config[config["hidden_act"] ? "hidden_act" : "activation"];
  const std::string name = activation.text("gelu");
  if (name != "gelu" && name != "relu")
    activation.reject("expected gelu or relu");
  return {.width =
              config["ffn_hidden_size"].integer({1, kMaxIntermediateSize}, 4 * config.hiddenSize),
          .up = {"dense_h_to_4h"},
          .down = {"dense_4h_to_h"},
          .rectified = name == "relu"};
}

ModelSpec describe(ModelConfig &config) {
  config.hiddenSize = config["n_embed"].integer({1, kMaxHiddenSize}, config.hiddenSize);
  if (config["alibi"].boolean(false))
    config["alibi"].reject("ALiBi is not supported, only RoPE");
  const bool isNew = config["new_decoder_architecture"].boolean(false);
  const bool isParallel = config["parallel_attn"].boolean(true);
  const JsonField normCount = config["num_ln_in_parallel_attn"];
  const bool hasTwoNorms = normCount.integer({1, 2}, isNew ? 2 : 1) == 2;
  if (isNew && !isParallel)
    config["parallel_attn"].reject("expected true, with new_decoder_architecture");
  if (!isNew && isParallel && hasTwoNorms)
    normCount.reject("expected 1, without new_decoder_architecture");

  Attention attention = readFusedAttention(config, isNew);
  PlainMlp mlp = readPlainMlp(config);
  attention.setBiases(mlp.up.biased = mlp.down.biased = config["bias"].boolean(false));
  ModelSpec model = readDecoder(config, attention, mlp);
  const auto epsilon = static_cast<float>(config["layer_norm_epsilon"].number({0, 1e6}, 1e-5));
  const auto norm = [&](const char *name) {
    return Norm{.name = name, .epsilon = epsilon, .centred = true};
  };
  model.finalNorm = norm("norm");
  for (Layer &layer : model.layers) {
    layer.parallel = isParallel;
    layer.mixer.before = norm(isParallel && hasTwoNorms ? "ln_attn" : "input_layernorm");
    layer.feedForward.before = norm(isParallel ? "ln_mlp" : "post_attention_layernorm");
    if (isParallel && !hasTwoNorms)
      layer.feedForward.before.reset();
  }
  return withWindows(config, std::move(model));
}

constexpr Defaults kDefaults = {
    .vocabSize = 65024, .hiddenSize = 4544, .heads = 71, .tiedEmbeddings = true};

} // namespace

std::vector<Family> families::falcon() { return {{"falcon", "Falcon", describe, kDefaults}}; }

} // namespace attnc
