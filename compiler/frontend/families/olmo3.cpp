#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describe(ModelConfig &config) {
  Attention attention = readHeads(config);
  const double theta = config.defaults.ropeTheta;
  const Rope ropes[] = {readRopeOfLayers(config, false, {"rope_theta", theta}, attention.keyDim),
                        readRopeOfLayers(config, true, {{}, theta}, attention.keyDim)};
  if (const JsonField outer = config["rope_theta"];
      outer && !config["rope_parameters"]["sliding_attention"]["rope_theta"] &&
      outer.number(kRopeThetas) != ropes[1].theta)
    config.warn(outer.describe() +
                ", but as in transformers the sliding layers keep the default "
                "base; 'rope_parameters.sliding_attention.rope_theta' is theirs");
  attention.setBiases(config["attention_bias"].boolean(false));
  attention.query.norm = config.norm("q_norm");
  attention.key.norm = config.norm("k_norm");

  ModelSpec model = readDecoder(config, attention, readMlp(config));
  const auto slides = readSlidingLayers(config, [](size_t index) { return (index + 1) % 4 != 0; });
  setWindows(config, slides, config["sliding_window"], model);
  for (size_t index = 0; index < config.layers; ++index) {
    Layer &layer = model.layers[index];
    layer.attention().rope = ropes[slides[index] ? 1 : 0];
    layer.mixer.before = layer.feedForward.before = std::nullopt;
    layer.mixer.after = config.norm("post_attention_layernorm");
    layer.feedForward.after = config.norm("post_feedforward_layernorm");
  }
  return model;
}

constexpr Defaults kDefaults = {
    .vocabSize = 50304, .window = 4096, .normEpsilon = 1e-5, .ropeTheta = 5e5};

} // namespace

std::vector<Family> families::olmo3() { return {{"olmo3", "Olmo3", describe, kDefaults}}; }

} // namespace attnc
