// The layers of DeepSeek's models, which other families have taken over.

#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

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

Experts readMixture(ModelConfig &config, const MixtureDefaults &defaults, const JsonField &count,
                    GatedMlp mlp) {
  mlp.width = config["moe_intermediate_size"].integer(kExpertWidths, defaults.width);
  Experts experts = readExperts(config, count, mlp, defaults.experts, defaults.active);
  defaults.readRouter(config, defaults.router, experts);
  const JsonField shared = config["n_shared_experts"];
  mlp.name = "shared_experts";
  mlp.width *=
      shared.integer({0, kMaxIntermediateSize / mlp.width}, shared.exists() ? 0 : defaults.shared);
  if (mlp.width != 0)
    experts.shared = mlp;
  return experts;
}

JsonField windowSizeOf(ModelConfig &config) {
  const JsonField size = config["sliding_window"];
  return size.isArray() && size.element(0) ? size.element(0) : size;
}

/// With FastDeploy's keys, whose list of flags may go on for the prediction layers.
void readWindows(ModelConfig &config, std::string_view alsoFull, ModelSpec &model) {
  const JsonField flags = config["window_attn_skip_freq"];
  const JsonField theta = config["swa_rope_theta"];
  std::vector<bool> slides;
  if (!config.options.slidingWindow || theta) {
    // With flags, a `sliding_window` is not stray.
    slides =
        readSlidingLayers(config, flags ? [](size_t) { return false; } : SlidingRule(), alsoFull);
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

} // namespace

ModelSpec readDeepseekDecoder(ModelConfig &config, const Mixer &mixer, const GatedMlp &mlp,
                              const MixtureDefaults &defaults) {
  ModelSpec model = readDecoder(config, mixer, mlp);
  const Layer plainLayer = model.layers.front();

  // In DeepSeek's own code, a null count means that there are none.
  const JsonField count = expertCountOf(config, "n_routed_experts");
  const std::vector<bool> routed = count.equals("null")
                                       ? std::vector<bool>(config.layers)
                                       : readRoutedLayers(config, defaults.denseLayers);
  for (size_t index = 0; index < config.layers; ++index)
    if (routed[index])
      model.layers[index].feedForward.part = readMixture(config, defaults, count, mlp);

  const JsonField prediction =
      config[config["num_mtp_layers"] ? "num_mtp_layers" : "num_nextn_predict_layers"];
  model.namesPredictionLayers = static_cast<bool>(prediction);
  const size_t end = config.layers + prediction.integer({0, kMaxLayers}, defaults.predictionLayers);
  for (size_t index = config.layers; index < end; ++index) {
    Layer layer = plainLayer;
    // As in vLLM, the dense layers are the first so many of all.
    if (routed.back() || (!count.equals("null") && !config["mlp_layer_types"] &&
                          index >= readDenseLayers(config, defaults.denseLayers)))
      layer.feedForward.part = readMixture(config, defaults, count, mlp);
    model.predictionLayers.push_back(
        {layer, config.norm("enorm"), config.norm("hnorm"), config.norm("shared_head.norm")});
  }
  return model;
}

ModelSpec withDeepseekWindows(ModelConfig &config, ModelSpec model, std::string_view alsoFull) {
  readWindows(config, alsoFull, model);
  for (size_t index = config.layers; PredictionLayer &part : model.predictionLayers)
    readPredictionWindow(config, index++, part.layer.attention());
  return model;
}

ModelSpec withIndexers(ModelConfig &config, ModelSpec model, const Indexer &indexer) {
  model = withDeepseekWindows(config, std::move(model), "deepseek_sparse_attention");
  for (size_t index = 0; index < config.layers + model.predictionLayers.size(); ++index) {
    Layer &layer = index < config.layers ? model.layers[index]
                                         : model.predictionLayers[index - config.layers].layer;
    if (layer.attention().window == 0)
      std::get<LatentAttention>(layer.mixer.part).indexer = indexer;
    else
      model.skippedModules.push_back(fmt::format("model.layers.{}.self_attn.indexer", index));
  }
  return model;
}

} // namespace attnc
