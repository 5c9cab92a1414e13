#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describe(ModelConfig &config) {
  ModelSpec model = readLlamaDecoder(config);

  // Despite the list's name, a 1 marks a layer that has RoPE.
  const JsonField list = config["no_rope_layers"];
  const auto marks = list ? config.perLayer(list, /*more=*/true) : std::vector<JsonField>();
  const size_t interval = config["no_rope_layer_interval"].integer({1, kMaxPositions}, 4);
  for (size_t index = 0; index < config.layers; ++index)
    if (list ? marks[index].integer({0, 1}) == 0 : (index + 1) % interval == 0)
      model.layers[index].attention().rope.reset();
  return withWindows(config, model, [&](size_t index) {
    return config["use_sliding_window"].boolean(false) && hasWindow(config) &&
           !model.layers[index].attention().rope;
  });
}

constexpr Defaults kDefaults = {.vocabSize = 128256,
                                .hiddenSize = 2048,
                                .layers = 36,
                                .heads = 16,
                                .kvHeads = 4,
                                .contextLength = 32768,
                                .ropeTheta = 2e6,
                                .tiedEmbeddings = true};

} // namespace

std::vector<Family> families::smollm3() { return {{"smollm3", "SmolLM3", describe, kDefaults}}; }

} // namespace attnc
