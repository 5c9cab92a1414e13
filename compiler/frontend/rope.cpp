#include "compiler/frontend/rope.h"

#include "compiler/frontend/limits.h"

#include <algorithm>
#include <cmath>

namespace attnc {

using attnrt::JsonField;

namespace {

constexpr JsonField::Range<double> kPositive = {1e-6, 1e15};

int64_t readOriginalContext(const JsonField &config, const JsonField &scaling,
                            int64_t contextLength) {
  constexpr std::string_view kKey = "original_max_position_embeddings";
  return (config[kKey] ? config[kKey] : scaling[kKey]).integer({1, kMaxPositions}, contextLength);
}

void readLlama3(const JsonField &scaling, RopeSpec &rope) {
  rope.factor = scaling["factor"].number(kPositive);
  rope.lowFreqFactor = scaling["low_freq_factor"].number(kPositive);
  rope.highFreqFactor = scaling["high_freq_factor"].number(kPositive);
}

void readYarn(const JsonField &scaling, ModelSpec &spec) {
  RopeSpec &rope = spec.rope;
  const auto original = static_cast<double>(rope.originalContext);
  const JsonField factor = scaling["factor"];
  rope.factor = factor.exists() && !factor ? static_cast<double>(spec.contextLength) / original
                                           : factor.number(kPositive);
  // transformers takes a 0 for a missing key.
  const auto unlessZero = [&](std::string_view key) {
    const JsonField value = scaling[key];
    return value && !value.equals("0") ? std::optional(value.number(kPositive)) : std::nullopt;
  };
  rope.betaFast = unlessZero("beta_fast").value_or(rope.betaFast);
  rope.betaSlow = unlessZero("beta_slow").value_or(rope.betaSlow);
  rope.mscale = unlessZero("mscale");
  rope.mscaleAllDim = unlessZero("mscale_all_dim");
  rope.truncate = scaling["truncate"].boolean(rope.truncate);
  if (const JsonField amplitude = scaling["attention_factor"])
    rope.attentionFactor = amplitude.number(kPositive);

  // Qwen's users add YaRN to a config and leave max_position_embeddings as it was.
  const double extended = std::min(rope.factor * original, static_cast<double>(kMaxPositions));
  spec.contextLength = std::max(spec.contextLength, static_cast<int64_t>(extended));
}

} // namespace

void readRope(const JsonField &config, ModelSpec &spec, const Warn &warn) {
  const bool olderSpelling = !config["rope_scaling"].keys().empty();
  const JsonField scaling = config[olderSpelling ? "rope_scaling" : "rope_parameters"];
  const auto innermost = [&](std::string_view key) {
    return scaling[key] ? scaling[key] : config[key];
  };
  for (const std::string_view layerType : {"full_attention", "sliding_attention"})
    if (scaling[layerType])
      scaling[layerType].reject("RoPE parameters per layer type are not supported");
  if (const JsonField part = innermost("partial_rotary_factor"); part && !part.equals("1"))
    part.reject("rotating only a part of each head is not supported");
  if (olderSpelling && !innermost("rope_theta") && config["rope_parameters"]["rope_theta"])
    warn(config["rope_parameters"]["rope_theta"].describe() +
         ", but 'rope_scaling' replaces that object, as in transformers, so the base is the "
         "default; "
         "move the scaling keys into 'rope_parameters' to keep it");

  RopeSpec &rope = spec.rope;
  rope.theta = innermost("rope_theta").number(kRopeThetas, rope.theta);
  const JsonField kindKey = scaling["rope_type"] ? scaling["rope_type"] : scaling["type"];
  const std::string kind = kindKey.text("default");
  if (kind == "linear") {
    rope.kind = RopeSpec::Kind::Linear;
    rope.factor = scaling["factor"].number(kPositive);
  } else if (kind == "llama3") {
    rope.kind = RopeSpec::Kind::Llama3;
    rope.originalContext = readOriginalContext(config, scaling, spec.contextLength);
    readLlama3(scaling, rope);
  } else if (kind == "yarn") {
    rope.kind = RopeSpec::Kind::Yarn;
    rope.originalContext = readOriginalContext(config, scaling, spec.contextLength);
    readYarn(scaling, spec);
  } else if (kind != "default") {
    kindKey.reject("the supported kinds of RoPE are default, linear, llama3 and yarn");
  }
  if (spec.latent && rope.kind != RopeSpec::Kind::Default && rope.factor > 1) {
    const double mscale = scaling["mscale_all_dim"].number({0, 1e6}, 0);
    rope.softmaxFactor = std::pow(1 + 0.1 * mscale * std::log(rope.factor), 2);
  }
}

} // namespace attnc
