#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describeV2(ModelConfig &config) {
  const LatentAttention attention = readLatentAttention(config);
  GatedMlp mlp = readMlp(config);
  mlp.setBiases(config["mlp_bias"].boolean(false));
  constexpr MixtureDefaults kMixture = {
      .experts = 64, .width = 1407, .shared = 2, .router = {"greedy"}};
  return withDeepseekWindows(config, readDeepseekDecoder(config, attention, mlp, kMixture));
}

constexpr MixtureDefaults kV3Mixture = {
    .denseLayers = 3,
    .predictionLayers = 1,
    .experts = 256,
    .active = 8,
    .width = 2048,
    .shared = 1,
    .router = {
        .method = "noaux_tc", .groups = 8, .keptGroups = 4, .normalise = true, .scale = 2.5}};

template <bool Sparse>
ModelSpec describeV3(ModelConfig &config) {
  const LatentAttention attention = readLatentAttention(config);
  const ModelSpec model = readDeepseekDecoder(config, attention, readMlp(config), kV3Mixture);
  return Sparse ? withIndexers(config, model, readIndexer(config, attention))
                : withDeepseekWindows(config, model);
}

constexpr Defaults v3(int64_t contextLength) {
  return {.vocabSize = 129280,
          .hiddenSize = 7168,
          .intermediateSize = 18432,
          .layers = 61,
          .heads = 128,
          .contextLength = contextLength};
}

} // namespace

std::vector<Family> families::deepseek() {
  return {{"deepseek_v2", "DeepseekV2", describeV2, {.vocabSize = 102400}},
          {"deepseek_v3", "DeepseekV3", describeV3<false>, v3(4096)},
          {"kimi_k2", "DeepseekV3", describeV3<false>, v3(4096)},
          {"deepseek_v32", "DeepseekV32", describeV3<true>, v3(163840)}};
}

} // namespace attnc
