#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

/// Each type of layer has an object in `rope_parameters`. The older `rope_scaling` and `rope_theta`
/// are for the full layers.
Rope readRopeOf(ModelConfig &config, bool slides) {
  const JsonField own = config["rope_parameters"][slides ? "sliding_attention" : "full_attention"];
  const JsonField scaling = config["rope_scaling"];
  const JsonField outer = config["rope_theta"];
  const Rope rope = readRope(config, [&](std::string_view key) {
    if (!slides && key != "type" && scaling[key].exists())
      return scaling[key];
    const bool mayBeOutside = key == "partial_rotary_factor" || (key == "rope_theta" && !slides);
    return mayBeOutside && !own[key] ? config[key] : own[key];
  });
  if (!slides && scaling["type"] && !scaling["rope_type"])
    config.warn(scaling["type"].describe() +
                ", but as in transformers this type of model reads only 'rope_type'");
  if (slides && outer && !own["rope_theta"] && outer.number(kRopeThetas) != rope.theta)
    config.warn(outer.describe() +
                ", but as in transformers the sliding layers keep the default "
                "base; 'rope_parameters.sliding_attention.rope_theta' is theirs");
  return rope;
}

ModelSpec describe(ModelConfig &config) {
  for (const std::string &key : config["rope_parameters"].keys())
    if (key != "sliding_attention" && key != "full_attention")
      config["rope_parameters"][key].reject("expected it in full_attention or sliding_attention");
  const Rope ropes[] = {readRopeOf(config, false), readRopeOf(config, true)};
  Attention attention = readHeads(config);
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
