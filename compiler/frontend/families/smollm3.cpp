#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describe(ModelConfig &config) {
  ModelSpec model = readLlamaDecoder(config);
  const std::vector<bool> rotates = readRopeLayers(config);
  for (size_t index = 0; index < config.layers; ++index)
    if (!rotates[index])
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
