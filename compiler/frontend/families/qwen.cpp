#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

bool usesWindow(ModelConfig &config) {
  return config["use_sliding_window"].boolean(false) && hasWindow(config);
}

ModelSpec describeDense(ModelConfig &config, const Attention &attention) {
  return withWindows(config, readDecoder(config, attention, readMlp(config)), [&](int64_t layer) {
    return usesWindow(config) &&
           layer >= config["max_window_layers"].integer({0, kMaxPositions}, 28);
  });
}

ModelSpec describeQwen2(ModelConfig &config) {
  Attention attention = readAttention(config);
  attention.setBiases(true);
  attention.output.biased = false;
  return describeDense(config, attention);
}

ModelSpec describeQwen2Moe(ModelConfig &config) {
  Attention attention = readAttention(config);
  attention.setBiases(config["qkv_bias"].boolean(true));
  attention.output.biased = false;
  const GatedMlp mlp = readMlp(config);
  ModelSpec model = readDecoder(config, attention, mlp);
  routeQwenLayers(config, mlp, {.count = 60, .active = 4, .width = 1408, .sharedWidth = 5632},
                  model);
  return withWindows(config, model, [&](int64_t layer) {
    return usesWindow(config) && layer % 2 == 0 &&
           layer < config["max_window_layers"].integer({0, kMaxPositions}, 28);
  });
}

Attention readNormedAttention(ModelConfig &config) {
  config["use_qk_norm"]; // Early configs state what is always so.
  Attention attention = readAttention(config);
  attention.setBiases(config["attention_bias"].boolean(false));
  attention.query.headNorm = config.norm("q_norm");
  attention.key.headNorm = config.norm("k_norm");
  return attention;
}

ModelSpec describeQwen3(ModelConfig &config) {
  return describeDense(config, readNormedAttention(config));
}

ModelSpec describeQwen3Moe(ModelConfig &config) {
  const GatedMlp mlp = readMlp(config);
  ModelSpec model = readDecoder(config, readNormedAttention(config), mlp);
  routeQwenLayers(config, mlp, {.count = 128, .active = 8, .width = 768}, model);
  return withWindows(config, model, [&](size_t) { return usesWindow(config); });
}

constexpr Defaults dense(int64_t headDim) {
  return {.vocabSize = 151936,
          .intermediateSize = 22016,
          .kvHeads = 32,
          .headDim = headDim,
          .contextLength = 32768,
          .window = 4096};
}

constexpr Defaults kQwen2Moe = {.vocabSize = 151936,
                                .hiddenSize = 2048,
                                .intermediateSize = 5632,
                                .layers = 24,
                                .heads = 16,
                                .kvHeads = 16,
                                .contextLength = 32768,
                                .window = 4096};

constexpr Defaults kMoe = {.vocabSize = 151936,
                           .hiddenSize = 2048,
                           .intermediateSize = 6144,
                           .layers = 24,
                           .kvHeads = 4,
                           .contextLength = 32768,
                           .window = 4096};

} // namespace

std::vector<Family> families::qwen() {
  return {{"qwen2", "Qwen2", describeQwen2, dense(0)},
          {"qwen2_moe", "Qwen2Moe", describeQwen2Moe, kQwen2Moe},
          {"qwen3", "Qwen3", describeQwen3, dense(128)},
          {"qwen3_moe", "Qwen3Moe", describeQwen3Moe, kMoe}};
}

} // namespace attnc
