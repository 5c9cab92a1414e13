#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

/// A version's parts, and what transformers assumes of its experts.
struct Version {
  bool mayHaveMlpBias = false;
  bool sparse = false;
  int64_t denseLayers = 0;
  int64_t predictionLayers = 0;
  int64_t experts = 0;
  std::optional<int64_t> active;
  int64_t width = 0;
  int64_t shared = 0;
  RouterDefaults router;
};

size_t readDenseLayers(ModelConfig &config, int64_t fallback) {
  return config["first_k_dense_replace"].integer({0, kMaxPositions}, fallback);
}

std::vector<bool> readRoutedLayers(ModelConfig &config, int64_t denseLayers) {
  if (const JsonField frequency = config["moe_layer_freq"]; frequency && !frequency.equals("1"))
    frequency.reject("only 1 is supported; DeepSeek's code and transformers disagree on others");
  std::vector<bool> routed;
  if (const JsonField types = config["mlp_layer_types"])
    for (const JsonField &type : config.perLayer(types)) {
      routed.push_back(type.is("sparse"));
      if (!type.is("sparse") && !type.is("dense"))
        type.reject("expected dense or sparse");
    }
  const size_t first = readDenseLayers(config, denseLayers);
  while (routed.size() < config.layers)
    routed.push_back(routed.size() >= first);
  return routed;
}

Experts readMixture(ModelConfig &config, const Version &version, const JsonField &count,
                    GatedMlp mlp) {
  mlp.width = config["moe_intermediate_size"].integer(kExpertWidths, version.width);
  Experts experts = readExperts(config, count, mlp, version.experts, version.active);
  readDeepseekRouter(config, version.router, experts);
  const JsonField shared = config["n_shared_experts"];
  mlp.name = "shared_experts";
  mlp.width *=
      shared.integer({0, kMaxIntermediateSize / mlp.width}, shared.exists() ? 0 : version.shared);
  if (mlp.width != 0)
    experts.shared = mlp;
  return experts;
}

JsonField windowSizeOf(ModelConfig &config) {
  const JsonField size = config["sliding_window"];
  return size.isArray() && size.element(0) ? size.element(0) : size;
}

/// With FastDeploy's keys, whose list of flags may go on for the prediction layers.
void readWindows(ModelConfig &config, bool sparse, ModelSpec &model) {
  const JsonField flags = config["window_attn_skip_freq"];
  const JsonField theta = config["swa_rope_theta"];
  std::vector<bool> slides;
  if (!config.options.slidingWindow || theta) {
    // With flags, a `sliding_window` is not stray.
    slides = readSlidingLayers(config, flags ? [](size_t) { return false; } : SlidingRule(),
                               sparse ? "deepseek_sparse_attention" : "attention");
    const auto entries = flags ? config.perLayer(flags, /*more=*/true) : std::vector<JsonField>();
    for (size_t index = 0; index < entries.size(); ++index)
      if (entries[index].integer({0, 1}) == 1)
        slides[index] = true;
  }
  setWindows(config, slides, windowSizeOf(config), model);
  for (size_t index = 0; theta && index < config.layers; ++index)
    if (slides[index])
      model.layers[index].attention().rope->theta = theta.number(kRopeThetas);
}

void readPredictionWindow(ModelConfig &config, size_t index, CachedAttention &attention) {
  const bool slides = config["window_attn_skip_freq"].element(index).equals("1");
  if (config.options.slidingWindow)
    attention.window = *config.options.slidingWindow;
  else if (slides && windowSizeOf(config))
    attention.window = windowSizeOf(config).integer({1, kMaxPositions});
  if (slides && config["swa_rope_theta"])
    attention.rope->theta = config["swa_rope_theta"].number(kRopeThetas);
}

ModelSpec describe(ModelConfig &config, const Version &version) {
  const LatentAttention attention = readLatentAttention(config);
  GatedMlp mlp = readMlp(config);
  mlp.setBiases(version.mayHaveMlpBias && config["mlp_bias"].boolean(false));
  ModelSpec model = readDecoder(config, attention, mlp);
  const Layer plainLayer = model.layers.front();
  readWindows(config, version.sparse, model);

  // In DeepSeek's own code, a null count means that there are none.
  const JsonField count = expertCountOf(config, "n_routed_experts");
  const std::vector<bool> routed = count.equals("null")
                                       ? std::vector<bool>(config.layers)
                                       : readRoutedLayers(config, version.denseLayers);
  const auto indexer =
      version.sparse ? std::optional(readIndexer(config, attention)) : std::nullopt;
  const auto complete = [&](Layer &layer, size_t index, bool isRouted) {
    if (layer.attention().window == 0)
      std::get<LatentAttention>(layer.mixer.part).indexer = indexer;
    else if (indexer)
      model.skippedModules.push_back(fmt::format("model.layers.{}.self_attn.indexer", index));
    if (isRouted)
      layer.feedForward.part = readMixture(config, version, count, mlp);
  };
  for (size_t index = 0; index < config.layers; ++index)
    complete(model.layers[index], index, routed[index]);

  const JsonField prediction =
      config[config["num_mtp_layers"] ? "num_mtp_layers" : "num_nextn_predict_layers"];
  model.namesPredictionLayers = static_cast<bool>(prediction);
  const size_t end = config.layers + prediction.integer({0, kMaxLayers}, version.predictionLayers);
  for (size_t index = config.layers; index < end; ++index) {
    Layer layer = plainLayer;
    readPredictionWindow(config, index, layer.attention());
    // As in vLLM, the dense layers are the first so many of all.
    complete(layer, index,
             routed.back() || (!count.equals("null") && !config["mlp_layer_types"] &&
                               index >= readDenseLayers(config, version.denseLayers)));
    model.predictionLayers.push_back(
        {layer, config.norm("enorm"), config.norm("hnorm"), config.norm("shared_head.norm")});
  }
  return model;
}

ModelSpec describeV2(ModelConfig &config) {
  return describe(
      config,
      {.mayHaveMlpBias = true, .experts = 64, .width = 1407, .shared = 2, .router = {"greedy"}});
}

template <bool Sparse>
ModelSpec describeV3(ModelConfig &config) {
  constexpr RouterDefaults kRouter = {
      .method = "noaux_tc", .groups = 8, .keptGroups = 4, .normalise = true, .scale = 2.5};
  return describe(config, {.sparse = Sparse,
                           .denseLayers = 3,
                           .predictionLayers = 1,
                           .experts = 256,
                           .active = 8,
                           .width = 2048,
                           .shared = 1,
                           .router = kRouter});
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
