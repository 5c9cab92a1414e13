#include "compiler/frontend/keys/keys.h"

#include <utility>

namespace attnc {
namespace {

constexpr MixtureDefaults mixture(int64_t denseLayers, int64_t experts, int64_t active,
                                  int64_t width, double scale) {
  return {
      .denseLayers = denseLayers,
      .predictionLayers = 1,
      .experts = experts,
      .active = active,
      .width = width,
      .shared = 1,
      .router = {
          .method = "noaux_tc", .groups = 1, .keptGroups = 1, .normalise = true, .scale = scale}};
}

ModelSpec describeMoe(ModelConfig &config) {
  Attention attention = readAttention(config);
  attention.setBiases(config["attention_bias"].boolean(false));
  attention.output.biased = false;
  if (config["use_qk_norm"].boolean(false)) {
    attention.query.headNorm = config.norm("q_norm");
    attention.key.headNorm = config.norm("k_norm");
  }
  return withDeepseekWindows(
      config, readDeepseekDecoder(config, attention, readMlp(config), mixture(1, 128, 8, 1408, 1)));
}

ModelSpec describeLite(ModelConfig &config) {
  if (const JsonField dense = config["first_k_dense_replace"];
      dense && !dense.equals("1") && !config["mlp_layer_types"])
    dense.reject("transformers ignores it in this type of model; list mlp_layer_types");
  const LatentAttention attention =
      readLatentAttention(config, {.queryRank = 768, .plainDim = 192, .valueDim = 256});
  return withDeepseekWindows(config, readDeepseekDecoder(config, attention, readMlp(config),
                                                         mixture(1, 64, 4, 1536, 1.8)));
}

/// Whether each layer takes the keys that an earlier one chose, in any of three spellings.
std::vector<bool> readRepeats(ModelConfig &config) {
  const JsonField types = config["indexer_types"];
  const JsonField pattern = config["index_topk_pattern"];
  std::vector<bool> repeats;
  if (!types && pattern.isText()) {
    for (const char letter : pattern.text())
      repeats.push_back(letter == 'S');
    if (repeats.size() != config.layers ||
        pattern.text().find_first_not_of("FS") != std::string::npos)
      pattern.reject(fmt::format("expected an F or an S for each of the {} layers", config.layers));
  } else if (types || pattern) {
    for (const JsonField &type : config.perLayer(types ? types : pattern)) {
      repeats.push_back(type.is("shared"));
      if (!type.is("shared") && !type.is("full"))
        type.reject("expected full or shared");
    }
  } else {
    const int64_t period =
        std::max<int64_t>(config["index_topk_freq"].integer({0, kMaxLayers}, 1), 1);
    const int64_t offset = config["index_skip_topk_offset"].integer({0, kMaxLayers}, 2);
    for (int64_t index = 0; std::cmp_less(index, config.layers); ++index)
      repeats.push_back(std::max<int64_t>(index - offset + 1, 0) % period != 0);
  }
  repeats.resize(config.layers);
  return repeats;
}

ModelSpec describeDsa(ModelConfig &config) {
  const LatentAttention attention =
      readLatentAttention(config, {.queryRank = 2048, .plainDim = 192, .valueDim = 256});
  Indexer indexer = readIndexer(config, attention, 32);
  indexer.adjacent = true;
  if (const JsonField adjacent = config["indexer_rope_interleave"]; !adjacent.boolean(true))
    adjacent.reject("this type of model's indexer supports only RoPE on adjacent pairs");
  ModelSpec model = withIndexers(
      config,
      readDeepseekDecoder(config, attention, readMlp(config), mixture(3, 256, 8, 2048, 2.5)),
      indexer);

  const std::vector<bool> repeats = readRepeats(config);
  bool hasChosen = false;
  for (size_t index = 0; index < config.layers; ++index)
    if (auto &own = std::get<LatentAttention>(model.layers[index].mixer.part).indexer) {
      own->repeats = repeats[index];
      hasChosen |= !own->repeats;
      if (!hasChosen)
        config["indexer_types"].reject(fmt::format(
            "layer {} shares a choice of keys, but no layer before it makes one", index));
      if (own->repeats)
        model.skippedModules.push_back(fmt::format("model.layers.{}.self_attn.indexer", index));
    }
  return model;
}

constexpr Defaults kMoe = {.vocabSize = 151552,
                           .intermediateSize = 10944,
                           .layers = 46,
                           .heads = 96,
                           .kvHeads = 8,
                           .contextLength = 131072,
                           .normEpsilon = 1e-5,
                           .ropeFraction = 0.5};

constexpr Defaults latent(int64_t hiddenSize, int64_t intermediateSize, int64_t layers,
                          int64_t heads) {
  return {.vocabSize = 154880,
          .hiddenSize = hiddenSize,
          .intermediateSize = intermediateSize,
          .layers = layers,
          .heads = heads,
          .contextLength = 202752,
          .normEpsilon = 1e-5};
}

} // namespace

std::vector<Family> families::glm() {
  return {{"glm4_moe", "Glm4Moe", describeMoe, kMoe},
          {"glm4_moe_lite", "Glm4MoeLite", describeLite, latent(2048, 10240, 47, 20)},
          {"glm_moe_dsa", "GlmMoeDsa", describeDsa, latent(6144, 12288, 78, 64)}};
}

} // namespace attnc
