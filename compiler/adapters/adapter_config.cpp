#include "compiler/adapters/adapter_config.h"

#include "compiler/checkpoint/file_list.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cmath>

namespace attnc {

using attnrt::JsonField;
using attnrt::Result;

namespace {

/// PEFT's, of both the rank and alpha.
constexpr int64_t kDefault = 8;
constexpr int64_t kMaxRank = 1 << 14;
constexpr double kMaxAlpha = 1e9;
constexpr size_t kMaxPatterns = 4096;

constexpr std::string_view kKnownKeys[] = {
    // Read here, or to find the base.
    "alpha_pattern", "base_model_name_or_path", "init_lora_weights", "lora_alpha",
    "modules_to_save", "peft_type", "r", "rank_pattern", "revision", "target_parameters",
    "task_type", "use_dora", "use_rslora",
    // These decided which tensors were saved, and each tensor tells its own place.
    "bias", "ensure_weight_tying", "exclude_modules", "fan_in_fan_out", "layers_pattern",
    "layers_to_transform", "lora_bias", "target_modules",
    // These matter only to training, or along with a setting that is refused.
    "astra_config", "auto_mapping", "corda_config", "eva_config", "inference_mode", "loftq_config",
    "lora_dropout", "lora_ga_config", "megatron_config", "megatron_core", "peft_version",
    "qalora_group_size", "runtime_config"};

void refuseOtherMethods(const JsonField &config) {
  if (!config["peft_type"].is("LORA"))
    config["peft_type"].reject(R"(expected "LORA", the only kind of adapter that is supported)");
  if (const JsonField task = config["task_type"];
      task && !task.is("CAUSAL_LM") && !task.is("FEATURE_EXTRACTION"))
    task.reject(R"(expected "CAUSAL_LM" or "FEATURE_EXTRACTION")");
  if (const JsonField start = config["init_lora_weights"];
      start.isText() && !start.is("gaussian") && !start.is("eva") && !start.is("orthogonal"))
    start.reject("that is not supported, as such a start may have changed the base model too; "
                 "have PEFT convert the adapter to plain LoRA, or merge it");
  for (const std::string &key : config.keys()) {
    const JsonField value = config[key];
    const bool isOff = !value || value.equals("false") || value.equals("{}") || value.equals("[]");
    if (!isOff && std::ranges::count(kKnownKeys, key) == 0)
      value.reject("that setting is not supported; merge the adapter with PEFT's merge_and_unload");
  }
}

std::vector<std::string> readNames(const JsonField &list) {
  std::vector<std::string> names;
  for (const JsonField &name : list.items())
    names.push_back(name.text());
  return names;
}

template <class Read>
auto readPatterns(const JsonField &patterns, const Read &read) {
  std::vector<std::pair<attnrt::text::Pattern, double>> all;
  for (const std::string &key : patterns.keys()) {
    const auto pattern = attnrt::text::Pattern::compile(fmt::format(R"(\A(?:.*\.)?(?:{})\z)", key));
    if (!pattern)
      patterns.entry(key).reject("in its key, " + pattern.error().message);
    else if (all.size() == kMaxPatterns)
      patterns.reject(fmt::format("expected at most {} patterns", kMaxPatterns));
    else
      all.emplace_back(*pattern, read(patterns.entry(key)));
  }
  return all;
}

} // namespace

Result<AdapterConfig> AdapterConfig::read(const std::filesystem::path &folder) {
  ATTN_ASSIGN(const JsonField config, JsonField::read(folder / kAdapterConfigFile));
  refuseOtherMethods(config);
  const auto rank = [](const JsonField &value) {
    return static_cast<double>(value.integer({1, kMaxRank}, kDefault));
  };
  const auto alpha = [](const JsonField &value) {
    return value.number({-kMaxAlpha, kMaxAlpha}, kDefault);
  };
  AdapterConfig read;
  read.rank_ = {rank(config["r"]), readPatterns(config["rank_pattern"], rank)};
  read.alpha_ = {alpha(config["lora_alpha"]), readPatterns(config["alpha_pattern"], alpha)};
  read.rankStabilised_ = config["use_rslora"].boolean(false);
  read.dora_ = config["use_dora"].boolean(false);
  read.parameters_ = readNames(config["target_parameters"]);
  read.copiedModules_ = readNames(config["modules_to_save"]);
  ATTN_TRY(config.status());
  return read;
}

Result<double> AdapterConfig::ByModule::of(std::string_view module) const {
  for (const auto &[pattern, value] : exceptions) {
    bool matches = false;
    ATTN_TRY(pattern.forEachSegment(module, [&](std::string_view, bool matched) {
      matches |= matched;
      return attnrt::Status();
    }));
    if (matches)
      return value;
  }
  return fallback;
}

Result<AdapterConfig::Scaling> AdapterConfig::scalingOf(std::string_view module) const {
  ATTN_ASSIGN(const double rank, rank_.of(module));
  ATTN_ASSIGN(const double alpha, alpha_.of(module));
  return Scaling{static_cast<int64_t>(rank), alpha / (rankStabilised_ ? std::sqrt(rank) : rank)};
}

bool AdapterConfig::targetsParameter(std::string_view parameter) const {
  return std::ranges::any_of(parameters_, [&](const std::string &target) {
    return parameter == target || parameter.ends_with("." + target);
  });
}

bool AdapterConfig::hasOwnCopyOf(std::string_view tensor) const {
  const std::string_view module = tensor.substr(0, tensor.rfind('.'));
  return std::ranges::any_of(copiedModules_,
                             [&](const std::string &name) { return module.ends_with(name); });
}

} // namespace attnc
