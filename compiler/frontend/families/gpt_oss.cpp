#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

/// transformers has these as constants, and its publisher's code reads the keys.
Activation readActivation(ModelConfig &config) {
  constexpr Activation kGate = {.slope = 1.702F, .limit = 7, .offset = 1};
  for (const auto &[key, value] :
       {std::pair{"swiglu_alpha", kGate.slope}, {"swiglu_limit", kGate.limit}})
    if (static_cast<float>(config[key].number({0, 1e9}, value)) != value)
      config[key].reject(
          fmt::format("only {} is supported, which transformers always uses", value));
  return kGate;
}

ModelSpec describe(ModelConfig &config) {
  Attention attention = readAttention(config);
  if (!hasRopeObject(config))
    attention.rope = {.kind = Rope::Kind::Yarn,
                      .theta = attention.rope->theta,
                      .factor = 32,
                      .originalContext = 4096,
                      .truncate = false};
  attention.setBiases(config["attention_bias"].boolean(true));
  attention.sinks = "sinks";

  Experts experts =
      readExperts(config, expertCountOf(config, "num_local_experts"), readMlp(config), 128, 4);
  experts.expert.setBiases(true);
  experts.expert.activation = readActivation(config);
  experts.router = {.name = "router", .biased = true};
  experts.normalise = true; // the same as a softmax over the chosen logits
  return withWindows(config, readDecoder(config, attention, experts),
                     [](size_t index) { return index % 2 == 0; });
}

constexpr Defaults kDefaults = {.vocabSize = 201088,
                                .hiddenSize = 2880,
                                .intermediateSize = 2880,
                                .layers = 36,
                                .heads = 64,
                                .kvHeads = 8,
                                .headDim = 64,
                                .contextLength = 131072,
                                .window = 128,
                                .normEpsilon = 1e-5,
                                .ropeTheta = 150000};

} // namespace

std::vector<Family> families::gpt_oss() { return {{"gpt_oss", "GptOss", describe, kDefaults}}; }

} // namespace attnc
