#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describeWith(ModelConfig &config, const FeedForward &feedForward) {
  return withWindows(config, readDecoder(config, readAttention(config), feedForward),
                     [&](size_t) { return hasWindow(config); });
}

ModelSpec describeMistral(ModelConfig &config) {
  return describeWith(config, readRectifiableMlp(config));
}

/// Mistral, retrained with a ReLU on both the gate and the up projection.
ModelSpec describeBamboo(ModelConfig &config) {
  if (config["hidden_act"].text("relu") != "relu")
    config["hidden_act"].reject("expected relu");
  return describeWith(config, GatedMlp{.width = config.intermediateSize,
                                       .activation = {attnrt::GateFunction::Drelu}});
}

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

constexpr double kUsualBeta = 0.1;

Rope yarn(double theta, double factor, int64_t originalContext) {
  return {.kind = Rope::Kind::Yarn,
          .theta = theta,
          .factor = factor,
          .originalContext = originalContext,
          .mscale = 1,
          .mscaleAllDim = 1};
}

ModelSpec describeMinistral3(ModelConfig &config) {
  Attention attention = readAttention(config);
  if (!hasRopeObject(config))
    attention.rope = yarn(1e6, 16, 16384);
  attention.sharpening = readSharpening(config, *attention.rope, kUsualBeta);
  return withWindows(config, readDecoder(config, attention, readMlp(config)),
                     [&](size_t) { return hasWindow(config); });
}

/// DeepSeek V3's groups, of softmax scores without a bias.
void readMistral4Router(ModelConfig &config, const RouterDefaults &defaults, Experts &experts) {
  experts.groupTop = 2;
  experts.normalise = config["norm_topk_prob"].boolean(true);
  experts.scale = static_cast<float>(config["routed_scaling_factor"].number({1e-6, 1e6}, 1));
  readGroups(config, defaults, experts);
}

ModelSpec describeMistral4(ModelConfig &config) {
  LatentAttention attention = readLatentAttention(
      config, {.queryRank = 1024, .latentDim = 256, .plainDim = 64, .rope = yarn(1e4, 128, 8192)});
  attention.sharpening = readSharpening(config, *attention.rope, kUsualBeta);
  constexpr MixtureDefaults kMixture = {.experts = 128,
                                        .active = 4,
                                        .width = 2048,
                                        .shared = 1,
                                        .router = {.groups = 1, .keptGroups = 1},
                                        .readRouter = readMistral4Router};
  return withDeepseekWindows(config,
                             readDeepseekDecoder(config, attention, readMlp(config), kMixture));
}

constexpr Defaults kMinistral3 = {.vocabSize = 131072,
                                  .intermediateSize = 14336,
                                  .layers = 34,
                                  .kvHeads = 8,
                                  .headDim = 128,
                                  .contextLength = 262144,
                                  .normEpsilon = 1e-5};
constexpr Defaults kMistral4 = {.vocabSize = 131072,
                                .intermediateSize = 12288,
                                .layers = 36,
                                .contextLength = 1048576,
                                .ropeFraction = 1};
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
          {"bamboo", "Bamboo", describeBamboo, kMistral},
          {"mixtral", "Mixtral", describeMixtral, kMixtral},
          {"ministral3", "Ministral3", describeMinistral3, kMinistral3},
          {"mistral4", "Mistral4", describeMistral4, kMistral4},
          {.modelType = "mistral3",
           .architecture = "Mistral3",
           .defaults = {.tiedEmbeddings = true},
           .wraps = "mistral"}};
}

} // namespace attnc
