#include "compiler/frontend/keys/keys.h"

#include <algorithm>

namespace attnc {
namespace {

constexpr JsonField::Range<double> kPositive = {1e-6, 1e15};
constexpr std::string_view kOriginalContext = "original_max_position_embeddings";

void readYarn(const RopeKeys &keys, int64_t contextLength, Rope &rope) {
  const JsonField factor = keys("factor");
  rope.factor = factor.exists() && !factor
                    ? static_cast<double>(contextLength) / static_cast<double>(rope.originalContext)
                    : factor.number(kPositive);
  // transformers takes a 0 for a missing key.
  const auto unlessZero = [&](std::string_view key) {
    const JsonField value = keys(key);
    return value && !value.equals("0") ? std::optional(value.number(kPositive)) : std::nullopt;
  };
  rope.betaFast = unlessZero("beta_fast").value_or(rope.betaFast);
  rope.betaSlow = unlessZero("beta_slow").value_or(rope.betaSlow);
  rope.mscale = unlessZero("mscale");
  rope.mscaleAllDim = unlessZero("mscale_all_dim");
  rope.truncate = keys("truncate").boolean(rope.truncate);
  if (const JsonField amplitude = keys("attention_factor"))
    rope.attentionFactor = amplitude.number(kPositive);
}

} // namespace

RopeKeys ropeKeysOf(ModelConfig &config) {
  const bool olderSpelling = !config["rope_scaling"].keys().empty();
  const JsonField scaling = config[olderSpelling ? "rope_scaling" : "rope_parameters"];
  for (const std::string_view layerType : {"full_attention", "sliding_attention"})
    if (scaling[layerType])
      scaling[layerType].reject("this type of model has no RoPE parameters per layer type");
  if (olderSpelling && !scaling["rope_theta"] && !config["rope_theta"] &&
      config["rope_parameters"]["rope_theta"])
    config.warn(config["rope_parameters"]["rope_theta"].describe() +
                ", but 'rope_scaling' replaces that object, as in transformers, so the base is the "
                "default; move the scaling keys into 'rope_parameters' to keep it");
  return [&config, scaling](std::string_view key) {
    if (key == kOriginalContext && config[key])
      return config[key];
    const bool mayBeOutside = key == "rope_theta" || key == "partial_rotary_factor";
    return mayBeOutside && !scaling[key] ? config[key] : scaling[key];
  };
}

Rope readRope(const ModelConfig &config, const RopeKeys &keys) {
  if (const JsonField part = keys("partial_rotary_factor"); part && !part.equals("1"))
    part.reject("rotating only a part of each head is not supported");
  Rope rope = {.theta = keys("rope_theta").number(kRopeThetas, config.defaults.ropeTheta)};
  const JsonField kindKey = keys(keys("rope_type") ? "rope_type" : "type");
  const std::string kind = kindKey.text("default");
  if (kind == "llama3" || kind == "yarn")
    rope.originalContext = keys(kOriginalContext).integer({1, kMaxPositions}, config.contextLength);
  if (kind == "linear") {
    rope.kind = Rope::Kind::Linear;
    rope.factor = keys("factor").number(kPositive);
  } else if (kind == "llama3") {
    rope.kind = Rope::Kind::Llama3;
    rope.factor = keys("factor").number(kPositive);
    rope.lowFreqFactor = keys("low_freq_factor").number(kPositive);
    rope.highFreqFactor = keys("high_freq_factor").number(kPositive);
  } else if (kind == "yarn") {
    rope.kind = Rope::Kind::Yarn;
    readYarn(keys, config.contextLength, rope);
  } else if (kind != "default") {
    kindKey.reject("the supported kinds of RoPE are default, linear, llama3 and yarn");
  }
  return rope;
}

void extendContext(ModelSpec &model) {
  for (Layer &layer : model.layers)
    if (const auto &rope = layer.attention().rope; rope && rope->kind == Rope::Kind::Yarn) {
      const double length = rope->factor * static_cast<double>(rope->originalContext);
      model.contextLength = std::max(model.contextLength,
                                     static_cast<int64_t>(std::min<double>(length, kMaxPositions)));
    }
}

} // namespace attnc
