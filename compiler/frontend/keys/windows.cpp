#include "compiler/frontend/keys/keys.h"

namespace attnc {

bool hasWindow(ModelConfig &config) {
  const JsonField window = config["sliding_window"];
  return window || (!window.exists() && config.defaults.window != 0);
}

std::vector<bool> readSlidingLayers(ModelConfig &config, const SlidingRule &rule,
                                    std::string_view alsoFull) {
  std::vector<bool> slides;
  if (const JsonField types = config["layer_types"]) {
    for (const JsonField &type : types.items())
      if (!type.is("sliding_attention") && !type.is("full_attention") && !type.is("attention") &&
          !type.is(alsoFull))
        type.reject("expected full_attention or sliding_attention");
    for (const JsonField &type : config.perLayer(types))
      slides.push_back(type.is("sliding_attention"));
    return slides;
  }
  if (!rule && hasWindow(config) && !config["use_sliding_window"].equals("false"))
    passOver(config, config["sliding_window"],
             "this type of model uses it only with 'layer_types'; --sliding-window gives every "
             "layer a window");
  for (size_t index = 0; index < config.layers; ++index)
    slides.push_back(rule && rule(index));
  return slides;
}

void setWindows(ModelConfig &config, const std::vector<bool> &slides, const JsonField &size,
                ModelSpec &model) {
  for (size_t index = 0; index < config.layers; ++index) {
    int64_t &window = model.layers[index].attention().window;
    if (config.options.slidingWindow)
      window = *config.options.slidingWindow;
    else if (slides[index] && hasWindow(config))
      window = size.integer({1, kMaxPositions}, config.defaults.window);
    else if (slides[index])
      size.reject("some layers slide, and need a window's size");
  }
}

ModelSpec withWindows(ModelConfig &config, ModelSpec model, const SlidingRule &rule) {
  const auto slides =
      config.options.slidingWindow ? std::vector<bool>() : readSlidingLayers(config, rule);
  setWindows(config, slides, config["sliding_window"], model);
  return model;
}

} // namespace attnc
