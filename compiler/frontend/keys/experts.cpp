#include "compiler/frontend/keys/keys.h"

namespace attnc {

void readGroups(ModelConfig &config, const RouterDefaults &defaults, Experts &experts) {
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

JsonField expertCountOf(ModelConfig &config, std::string_view ownKey) {
  for (const JsonField &count :
       {config[ownKey], config["num_local_experts"], config["num_experts"]})
    if (count.exists())
      return count;
  return config[ownKey];
}

Experts readExperts(ModelConfig &config, const JsonField &countKey, GatedMlp mlp, int64_t count,
                    std::optional<int64_t> active) {
  const JsonField activeKey = config["num_experts_per_tok"];
  mlp.name = "experts";
  mlp.setBiases(false);
  Experts experts = {.count = countKey.integer({1, kMaxExperts}, count),
                     .active = activeKey.integer({1, kMaxActiveExperts}, active),
                     .expert = std::move(mlp)};
  if (experts.active > experts.count && activeKey)
    activeKey.reject(fmt::format("expected at most the number of experts, {}", experts.count));
  else if (experts.active > experts.count)
    countKey.reject(fmt::format("expected at least num_experts_per_tok, {}", experts.active));
  return experts;
}

void readDeepseekRouter(ModelConfig &config, const RouterDefaults &defaults, Experts &experts) {
  const JsonField methodKey = config["topk_method"];
  const std::string method = methodKey.text(defaults.method);
  const bool sigmoid = experts.biased = method == "noaux_tc";
  experts.score = sigmoid ? attnrt::ExpertScore::Sigmoid : attnrt::ExpertScore::Softmax;
  experts.groupTop = sigmoid ? 2 : 1;
  if (!sigmoid && method != "greedy" && method != "group_limited_greedy")
    methodKey.reject("expected greedy, group_limited_greedy or noaux_tc");
  else if (!sigmoid && defaults.method == "noaux_tc")
    methodKey.reject("this type of model always routes by noaux_tc");

  const std::string_view score = sigmoid ? "sigmoid" : "softmax";
  if (config["scoring_func"].text(score) != score)
    config["scoring_func"].reject(fmt::format("topk_method {} scores by {}", method, score));
  experts.normalise = config["norm_topk_prob"].boolean(defaults.normalise);
  if (experts.normalise && !sigmoid)
    config["norm_topk_prob"].reject(
        "it is not supported for DeepSeek V2, whose own code and transformers disagree on it");
  experts.scale =
      static_cast<float>(config["routed_scaling_factor"].number({1e-6, 1e6}, defaults.scale));
  if (method != "greedy")
    readGroups(config, defaults, experts);
}

Experts readQwenExperts(ModelConfig &config, const GatedMlp &mlp,
                        const QwenExpertDefaults &defaults) {
  Experts experts = readExperts(config, expertCountOf(config, "num_experts"), mlp, defaults.count,
                                defaults.active);
  experts.expert.width = config["moe_intermediate_size"].integer(kExpertWidths, defaults.width);
  experts.normalise = config["norm_topk_prob"].boolean(defaults.normalise);
  if (defaults.sharedWidth == 0)
    return experts;
  const int64_t width = config["shared_expert_intermediate_size"].integer({0, kMaxIntermediateSize},
                                                                          defaults.sharedWidth);
  if (width != 0) {
    experts.shared = {.name = "shared_expert", .width = width, .activation = mlp.activation};
    experts.sharedGate = "shared_expert_gate";
  }
  return experts;
}

void routeQwenLayers(ModelConfig &config, const GatedMlp &mlp, const QwenExpertDefaults &defaults,
                     ModelSpec &model) {
  const JsonField count = expertCountOf(config, "num_experts");
  const size_t step = config["decoder_sparse_step"].integer({1, kMaxLayers}, 1);
  std::set<size_t> denseLayers;
  for (const JsonField &entry : config["mlp_only_layers"].items())
    denseLayers.insert(entry.integer({0, kMaxLayers}));
  for (size_t index = step - 1; index < config.layers; index += step)
    if (!count.equals("0") && !denseLayers.contains(index))
      model.layers[index].feedForward.part = readQwenExperts(config, mlp, defaults);
}

} // namespace attnc
