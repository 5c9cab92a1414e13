#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describe(ModelConfig &config) {
  const auto multiplier = [&](std::string_view key) { return config[key].number({1e-9, 1e9}, 1); };
  ModelSpec model = readLlamaDecoder(config);
  model.embeddingScale = static_cast<float>(multiplier("embedding_multiplier"));
  model.logitScale = static_cast<float>(1 / multiplier("logits_scaling"));
  for (Layer &layer : model.layers) {
    layer.attention().scale = static_cast<float>(multiplier("attention_multiplier"));
    layer.mixer.scale = layer.feedForward.scale =
        static_cast<float>(multiplier("residual_multiplier"));
  }
  return withWindows(config, model);
}

} // namespace

std::vector<Family> families::granite() { return {{"granite", "Granite", describe}}; }

} // namespace attnc
