#include "compiler/frontend/windows.h"

#include "compiler/frontend/limits.h"
#include "compiler/frontend/rope.h"

#include <fmt/format.h>

namespace attnc {

using attnrt::JsonField;

namespace {

constexpr std::string_view kFlagsKey = "window_attn_skip_freq";

std::vector<bool> readLayerTypes(const JsonField &types, const Family &family, size_t layers) {
  std::vector<bool> slides;
  for (const JsonField &entry : types.items()) {
    const std::string type = entry.text();
    slides.push_back(type == "sliding_attention");
    const bool sparse =
        family.attention == AttentionKeys::SparseLatent && type == "deepseek_sparse_attention";
    if (!slides.back() && !sparse && type != "full_attention" && type != "attention")
      entry.reject("expected full_attention or sliding_attention");
  }
  if (slides.size() != layers)
    types.reject(fmt::format("it has {} entries; expected one for each of the {} layers",
                             slides.size(), layers));
  slides.resize(layers);
  return slides;
}

std::vector<bool> readSlidingLayers(const JsonField &config, const Family &family, size_t layers,
                                    const Warn &warn) {
  if (config["layer_types"])
    return readLayerTypes(config["layer_types"], family, layers);
  std::vector<bool> slides(layers);
  const bool optional = family.windowRule == WindowRule::UpperLayers ||
                        family.windowRule == WindowRule::EveryLayerIfUsed;
  if (optional && !config["use_sliding_window"].boolean(false))
    return slides;
  const JsonField window = config["sliding_window"];
  if (family.windowRule == WindowRule::None) {
    if (window && !config[kFlagsKey])
      warn(fmt::format("{}, but a {} model uses it only with 'layer_types'; --sliding-window "
                       "gives every layer a window",
                       window.describe(), family.modelType));
    return slides;
  }
  int64_t first = 0;
  if (family.windowRule == WindowRule::UpperLayers)
    first = config["max_window_layers"].integer({0, kMaxPositions}, family.firstWindowLayer);
  for (size_t index = first; index < layers; ++index)
    slides[index] = window || (!window.exists() && family.window != 0);
  return slides;
}

/// FastDeploy's list has a 1 for each sliding layer, and may go on for the prediction layers.
void addFlaggedLayers(const JsonField &flags, std::vector<bool> &slides) {
  const std::vector<JsonField> entries = flags.items();
  if (entries.size() < slides.size())
    return flags.reject(fmt::format("it has {} entries; expected one for each of the {} layers",
                                    entries.size(), slides.size()));
  for (size_t index = 0; index < slides.size(); ++index)
    if (entries[index].integer({0, 1}) == 1)
      slides[index] = true;
}

int64_t readWindowSize(const JsonField &config, const Family &family) {
  const JsonField window = config["sliding_window"];
  if (!window && (window.exists() || family.window == 0))
    window.reject(config[kFlagsKey]
                      ? "'window_attn_skip_freq' marks sliding layers, which need a window's size"
                      : "'layer_types' has sliding_attention layers, which need a window's size");
  // FastDeploy may give a list.
  const std::vector<JsonField> sizes = window.items();
  const bool takesList = family.attention != AttentionKeys::Llama && !sizes.empty();
  return (takesList ? sizes.front() : window).integer({1, kMaxPositions}, family.window);
}

} // namespace

void readWindows(const JsonField &config, const Family &family, std::optional<int64_t> forced,
                 ModelSpec &spec, const Warn &warn) {
  const JsonField theta = config["swa_rope_theta"];
  if (family.attention == AttentionKeys::Llama)
    for (const JsonField &key : {config[kFlagsKey], theta})
      if (key)
        key.reject("this setting is supported only for DeepSeek's models");

  std::vector<bool> slides(spec.layers.size());
  if (!forced || theta) {
    slides = readSlidingLayers(config, family, slides.size(), warn);
    if (config[kFlagsKey])
      addFlaggedLayers(config[kFlagsKey], slides);
  }
  for (size_t index = 0; index < slides.size(); ++index) {
    LayerSpec &layer = spec.layers[index];
    if (forced || slides[index])
      layer.window = forced ? *forced : readWindowSize(config, family);
    if (theta && slides[index])
      layer.ropeTheta = theta.number(kRopeThetas);
  }
}

} // namespace attnc
