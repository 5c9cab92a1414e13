#include "compiler/frontend/experts.h"

#include "compiler/frontend/limits.h"

#include <fmt/format.h>

#include <algorithm>

namespace attnc {

using attnrt::JsonField;

namespace {

constexpr JsonField::Range<int64_t> kWidths = {1, kMaxIntermediateSize};

/// transformers takes any of these names for the family's own, and saves one or another.
JsonField expertCountOf(const JsonField &config, std::string_view ownKey) {
  for (const std::string_view key : {ownKey, {"num_local_experts"}, {"num_experts"}})
    if (config[key].exists())
      return config[key];
  return config[ownKey];
}

/// `count` is the setting that gave `experts.count`.
void readActive(const JsonField &config, const JsonField &count, std::optional<int64_t> fallback,
                ExpertSpec &experts) {
  const JsonField active = config["num_experts_per_tok"];
  experts.active = active.integer({1, kMaxActiveExperts}, fallback);
  if (experts.active <= experts.count)
    return;
  if (active)
    active.reject(fmt::format("expected at most the number of experts, {}", experts.count));
  else
    count.reject(fmt::format("expected at least num_experts_per_tok, {}", experts.active));
}

bool hasRoutedLayer(const ModelSpec &spec) {
  return std::ranges::any_of(spec.layers, &LayerSpec::routed);
}

void readMixtral(const JsonField &config, ModelSpec &spec) {
  const JsonField count = expertCountOf(config, "num_local_experts");
  spec.experts = {.count = count.integer({1, kMaxExperts}, 8),
                  .width = spec.intermediateSize,
                  .normalise = true,
                  .names = {"block_sparse_moe", "w1", "w3", "w2"}};
  readActive(config, count, 2, spec.experts);
  for (LayerSpec &layer : spec.layers)
    layer.routed = true;
}

void readQwen3(const JsonField &config, ModelSpec &spec) {
  const JsonField count = expertCountOf(config, "num_experts");
  spec.experts.count = count.integer({0, kMaxExperts}, 128);
  const int64_t step = config["decoder_sparse_step"].integer({1, kMaxLayers}, 1);
  const int64_t layers = std::ssize(spec.layers);
  for (int64_t index = 0; index < layers; ++index)
    spec.layers[index].routed = spec.experts.count > 0 && (index + 1) % step == 0;
  for (const JsonField &entry : config["mlp_only_layers"].items())
    if (const int64_t index = entry.integer({0, kMaxLayers}); index < layers)
      spec.layers[index].routed = false;
  if (!hasRoutedLayer(spec))
    return;
  spec.experts.width = config["moe_intermediate_size"].integer(kWidths, 768);
  spec.experts.normalise = config["norm_topk_prob"].boolean(false);
  readActive(config, count, 8, spec.experts);
}

/// What transformers assumes for the keys that a DeepSeek config leaves out.
struct DeepseekDefaults {
  std::string_view method;
  int64_t denseLayers;
  int64_t count;
  std::optional<int64_t> active;
  int64_t width;
  int64_t shared;
  std::optional<int64_t> groups;
  std::optional<int64_t> keptGroups;
  bool normalise;
  double scale;
  int64_t predictionLayers;
};

constexpr DeepseekDefaults kV2 = {
    .method = "greedy", .count = 64, .width = 1407, .shared = 2, .scale = 1};
constexpr DeepseekDefaults kV3 = {.method = "noaux_tc",
                                  .denseLayers = 3,
                                  .count = 256,
                                  .active = 8,
                                  .width = 2048,
                                  .shared = 1,
                                  .groups = 8,
                                  .keptGroups = 4,
                                  .normalise = true,
                                  .scale = 2.5,
                                  .predictionLayers = 1};

void readDeepseekLayers(const JsonField &config, int64_t denseLayers, ModelSpec &spec) {
  if (const JsonField frequency = config["moe_layer_freq"]; frequency && !frequency.equals("1"))
    frequency.reject("only 1 is supported; DeepSeek's code and transformers disagree on others");
  denseLayers = config["first_k_dense_replace"].integer({0, kMaxPositions}, denseLayers);
  for (size_t index = denseLayers; index < spec.layers.size(); ++index)
    spec.layers[index].routed = true;

  const JsonField types = config["mlp_layer_types"];
  if (!types)
    return;
  const std::vector<JsonField> entries = types.items();
  if (entries.size() != spec.layers.size())
    return types.reject(fmt::format("it has {} entries; expected one for each of the {} layers",
                                    entries.size(), spec.layers.size()));
  for (size_t index = 0; index < entries.size(); ++index) {
    const std::string type = entries[index].text();
    spec.layers[index].routed = type == "sparse";
    if (type != "sparse" && type != "dense")
      entries[index].reject("expected dense or sparse");
  }
}

void readGroups(const JsonField &config, const DeepseekDefaults &defaults, ExpertSpec &experts) {
  const JsonField groups = config["n_group"];
  const JsonField kept = config["topk_group"];
  experts.groups = groups.integer({1, kMaxExperts}, defaults.groups);
  experts.keptGroups = kept.integer({1, kMaxExperts}, defaults.keptGroups);
  const int64_t size = experts.count / experts.groups;
  if (experts.count % experts.groups != 0)
    groups.reject(fmt::format("{} groups do not divide the {} experts of n_routed_experts",
                              experts.groups, experts.count));
  else if (size < experts.groupTop)
    groups.reject(fmt::format("a group ranks by its best two experts, but each of {} has only one",
                              experts.groups));
  else if (experts.keptGroups > experts.groups)
    kept.reject(
        fmt::format("cannot keep {} of n_group's {} groups", experts.keptGroups, experts.groups));
  else if (experts.keptGroups * size < experts.active)
    kept.reject(fmt::format("the kept groups hold {} experts, fewer than num_experts_per_tok, {}",
                            experts.keptGroups * size, experts.active));
}

void readDeepseekRouting(const JsonField &config, const DeepseekDefaults &defaults,
                         ExpertSpec &experts) {
  const JsonField methodKey = config["topk_method"];
  const std::string method = methodKey.text(defaults.method);
  experts.sigmoid = experts.biased = method == "noaux_tc";
  experts.groupTop = experts.sigmoid ? 2 : 1;
  if (!experts.sigmoid && method != "greedy" && method != "group_limited_greedy")
    methodKey.reject("expected greedy, group_limited_greedy or noaux_tc");
  else if (!experts.sigmoid && defaults.method == "noaux_tc")
    methodKey.reject("this type of model always routes by noaux_tc");

  const std::string_view score = experts.sigmoid ? "sigmoid" : "softmax";
  if (config["scoring_func"].text(score) != score)
    config["scoring_func"].reject(fmt::format("topk_method {} scores by {}", method, score));
  experts.normalise = config["norm_topk_prob"].boolean(defaults.normalise);
  if (experts.normalise && !experts.sigmoid)
    config["norm_topk_prob"].reject(
        "it is not supported for DeepSeek V2, whose own code and transformers disagree on it");
  experts.scale =
      static_cast<float>(config["routed_scaling_factor"].number({1e-6, 1e6}, defaults.scale));
  if (method != "greedy")
    readGroups(config, defaults, experts);
}

void readDeepseek(const JsonField &config, const DeepseekDefaults &defaults, ModelSpec &spec) {
  const JsonField prediction =
      config[config["num_mtp_layers"] ? "num_mtp_layers" : "num_nextn_predict_layers"];
  for (int64_t left = prediction.integer({0, kMaxLayers}, defaults.predictionLayers); left-- > 0;)
    spec.skippedModules.push_back(fmt::format("model.layers.{}", std::ssize(spec.layers) + left));

  // In DeepSeek's own code, a null count means that there are none.
  const JsonField count = expertCountOf(config, "n_routed_experts");
  if (!count.equals("null"))
    readDeepseekLayers(config, defaults.denseLayers, spec);
  if (!hasRoutedLayer(spec))
    return;
  ExpertSpec &experts = spec.experts;
  experts.count = count.integer({1, kMaxExperts}, defaults.count);
  experts.width = config["moe_intermediate_size"].integer(kWidths, defaults.width);
  const JsonField shared = config["n_shared_experts"];
  experts.sharedWidth = experts.width * shared.integer({0, kMaxIntermediateSize / experts.width},
                                                       shared.exists() ? 0 : defaults.shared);
  readActive(config, count, defaults.active, experts);
  readDeepseekRouting(config, defaults, experts);
}

} // namespace

void readExperts(const JsonField &config, ExpertKeys keys, ModelSpec &spec) {
  if (keys == ExpertKeys::Mixtral)
    readMixtral(config, spec);
  else if (keys == ExpertKeys::Qwen3)
    readQwen3(config, spec);
  else if (keys != ExpertKeys::None)
    readDeepseek(config, keys == ExpertKeys::DeepseekV2 ? kV2 : kV3, spec);
}

} // namespace attnc
