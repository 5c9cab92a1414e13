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

void readLongRope(const RopeKeys &keys, int64_t contextLength, int64_t dim, Rope &rope) {
  const auto factors = [&](std::string_view key) {
    std::vector<float> values;
    for (const JsonField &entry : keys(key).elements(kMaxHeadDim))
      values.push_back(static_cast<float>(entry.number(kPositive)));
    if (std::ssize(values) != dim / 2)
      keys(key).reject(fmt::format("expected a factor for each of the {} rotated pairs", dim / 2));
    return values;
  };
  rope.shortFactors = factors("short_factor");
  rope.longFactors = factors("long_factor");
  rope.factor = keys("factor").number(kPositive, static_cast<double>(contextLength) /
                                                     static_cast<double>(rope.originalContext));
  if (const JsonField amplitude = keys("attention_factor"))
    rope.attentionFactor = amplitude.number(kPositive);
  // Phi-3's own code scales each set of frequencies by these.
  for (const std::string_view key : {"short_mscale", "long_mscale"})
    if (keys(key) && !keys(key).equals("1"))
      keys(key).reject(
          "this is not supported; transformers ignores it, and its publisher does not");
}

int64_t shareOf(int64_t dim, double fraction) {
  return static_cast<int64_t>(static_cast<double>(dim) * fraction);
}

/// As Rope::dim. `usual` is as Defaults::ropeFraction.
int64_t readRotatedDim(const JsonField &part, double usual, int64_t headDim) {
  if (usual == 0 || headDim == 0) {
    if (part && !part.equals("1"))
      part.reject("rotating only a part of each head is not supported for this type of model");
    return 0;
  }
  const int64_t dim = shareOf(headDim, part.number({0, 1}, usual));
  if (dim == 0 || dim % 2 != 0)
    part.reject(fmt::format("that makes {} of a head's {} entries; expected an even number, since "
                            "RoPE rotates pairs",
                            dim, headDim));
  return dim;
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
    if (key == kOriginalContext && (config[key] || config.defaults.originalContext != 0))
      return config[key];
    const bool mayBeOutside = key == "rope_theta" || key == "partial_rotary_factor";
    return mayBeOutside && !scaling[key] ? config[key] : scaling[key];
  };
}

bool hasRopeObject(ModelConfig &config) {
  return !config["rope_scaling"].keys().empty() || config["rope_parameters"];
}

Rope readRope(const ModelConfig &config, const RopeKeys &keys, int64_t headDim) {
  Rope rope = {.theta = keys("rope_theta").number(kRopeThetas, config.defaults.ropeTheta)};
  const JsonField kindKey = keys(keys("rope_type") ? "rope_type" : "type");
  // The first Phi-3 configs have the other name.
  const std::string kind = kindKey.is("su") ? "longrope" : kindKey.text("default");
  const JsonField part = keys("partial_rotary_factor");
  if (kind != "proportional")
    rope.dim = readRotatedDim(part, config.defaults.ropeFraction, headDim);
  if (kind == "llama3" || kind == "yarn" || kind == "longrope")
    rope.originalContext = keys(kOriginalContext)
                               .integer({1, kMaxPositions}, config.defaults.originalContext != 0
                                                                ? config.defaults.originalContext
                                                                : config.contextLength);
  if (kind == "linear" || kind == "llama3" || kind == "dynamic")
    rope.factor = keys("factor").number(kPositive);

  if (kind == "linear") {
    rope.kind = Rope::Kind::Linear;
  } else if (kind == "llama3") {
    rope.kind = Rope::Kind::Llama3;
    rope.lowFreqFactor = keys("low_freq_factor").number(kPositive);
    rope.highFreqFactor = keys("high_freq_factor").number(kPositive);
  } else if (kind == "yarn") {
    rope.kind = Rope::Kind::Yarn;
    readYarn(keys, config.contextLength, rope);
  } else if (kind == "dynamic") {
    rope.kind = Rope::Kind::Dynamic;
    rope.originalContext = config.contextLength;
  } else if (kind == "longrope" && headDim != 0) {
    rope.kind = Rope::Kind::LongRope;
    readLongRope(keys, config.contextLength, rope.dim != 0 ? rope.dim : headDim, rope);
  } else if (kind == "proportional" && headDim != 0) {
    rope.kind = Rope::Kind::Proportional;
    rope.factor = keys("factor").number(kPositive, 1);
    rope.rotatedPairs = shareOf(headDim, part.number({0, 1}, 1)) / 2;
  } else if (kind != "default") {
    kindKey.reject(
        fmt::format("the supported kinds of RoPE are default, linear, llama3, yarn{}",
                    headDim != 0 ? ", dynamic, longrope and proportional" : " and dynamic"));
  }
  if (rope.kind == Rope::Kind::Dynamic || rope.shortFactors != rope.longFactors)
    config.warn(fmt::format("{}, whose frequencies depend on the length, so the plan's context is "
                            "{} by default; a larger --context takes those for that length",
                            kindKey.describe(), rope.originalContext));
  return rope;
}

Rope readRopeOfLayers(ModelConfig &config, bool slides, const OuterTheta &theta, int64_t headDim) {
  const JsonField objects = config["rope_parameters"];
  for (const std::string &key : objects.keys())
    if (key != "sliding_attention" && key != "full_attention")
      objects[key].reject("expected it in full_attention or sliding_attention");
  const JsonField own = objects[slides ? "sliding_attention" : "full_attention"];
  const JsonField scaling = config["rope_scaling"];
  const RopeKeys keys = [&](std::string_view key) {
    if (!slides && key != "type" && scaling[key].exists())
      return scaling[key];
    if (key == "rope_theta" && !theta.key.empty() && !own[key])
      return config[theta.key];
    return key == "partial_rotary_factor" && !own[key] ? config[key] : own[key];
  };
  Rope rope = readRope(config, keys, headDim);
  rope.theta = keys("rope_theta").number(kRopeThetas, theta.fallback);
  if (!slides && scaling["type"] && !scaling["rope_type"])
    config.warn(scaling["type"].describe() +
                ", but as in transformers this type of model reads only 'rope_type'");
  return rope;
}

std::vector<bool> readRopeLayers(ModelConfig &config) {
  // Despite the list's name, a 1 marks a layer that has RoPE.
  const JsonField list = config["no_rope_layers"];
  const bool isListed = list && !list.equals("[]");
  const auto marks = isListed ? config.perLayer(list, /*more=*/true) : std::vector<JsonField>();
  const size_t interval = config["no_rope_layer_interval"].integer({1, kMaxPositions}, 4);
  std::vector<bool> rotates(config.layers);
  for (size_t index = 0; index < config.layers; ++index)
    rotates[index] = isListed ? marks[index].integer({0, 1}) == 1 : (index + 1) % interval != 0;
  return rotates;
}

std::optional<Sharpening> readSharpening(ModelConfig &config, const Rope &rope, double fallback) {
  if (!hasRopeObject(config))
    return Sharpening{static_cast<float>(fallback), rope.originalContext};
  const JsonField object =
      config[config["rope_scaling"].keys().empty() ? "rope_parameters" : "rope_scaling"];
  const auto beta = static_cast<float>(object["llama_4_scaling_beta"].number({0, 1e6}, 0));
  if (beta == 0)
    return std::nullopt;
  return Sharpening{beta, object[kOriginalContext].integer({1, kMaxPositions},
                                                           rope.originalContext != 0
                                                               ? std::optional(rope.originalContext)
                                                               : std::nullopt)};
}

void extendContext(ModelSpec &model) {
  for (CachedAttention *attention : model.attentions())
    if (const auto &rope = attention->rope;
        rope && (rope->kind == Rope::Kind::Yarn || rope->kind == Rope::Kind::Dynamic)) {
      const double length = rope->factor * static_cast<double>(rope->originalContext);
      model.contextLength = std::max(model.contextLength,
                                     static_cast<int64_t>(std::min<double>(length, kMaxPositions)));
    }
}

} // namespace attnc
