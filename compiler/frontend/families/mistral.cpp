#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describeWith(ModelConfig &config, const FeedForward &feedForward) {
  return withWindows(config, readDecoder(config, readAttention(config), feedForward),
                     [&](size_t) { return hasWindow(config); });
}

ModelSpec describeMistral(ModelConfig &config) { return describeWith(config, readMlp(config)); }

ModelSpec describeMixtral(ModelConfig &config) {
  GatedMlp mlp = readMlp(config);
  mlp.gate = {"w1"};
  mlp.up = {"w3"};
  mlp.down = {"w2"};
  Experts experts = readExperts(config, expertCountOf(config, "num_local_experts"), mlp, 8, 2);
  experts.name = "block_sparse_moe";
  experts.normalise = true;
  return describeWith(config, experts);
}

constexpr Defaults kMistral = {
    .intermediateSize = 14336, .kvHeads = 8, .contextLength = 131072, .window = 4096};
constexpr Defaults kMixtral = {.intermediateSize = 14336,
                               .kvHeads = 8,
                               .contextLength = 131072,
                               .normEpsilon = 1e-5,
                               .ropeTheta = 1e6};

} // namespace

std::vector<Family> families::mistral() {
  return {{"mistral", "Mistral", describeMistral, kMistral},
          // What transformers calls a Mistral with `layer_types` when it saves one.
          {"ministral", "Ministral", describeMistral, kMistral},
          {"mixtral", "Mixtral", describeMixtral, kMixtral}};
}

} // namespace attnc
