#include "compiler/gguf/translation.h"

#include "compiler/frontend/limits.h"
#include "compiler/gguf/blocks.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace attnc::gguf {

using attnrt::fail;
using attnrt::quote;
using attnrt::Result;
using attnrt::Status;

namespace {

constexpr int64_t kMaxSize = 1 << 20;
constexpr int64_t kMaxNumbers = 1 << 16;
/// Counts each expert's.
constexpr size_t kMaxTensors = 500'000;

/// These say again what the tensors or other keys say, or concern images.
constexpr std::string_view kRedundantKeys[] = {"attention.key_length",
                                               "attention.value_length",
                                               "attention.value_length_swa",
                                               "attention.head_count_kv",
                                               "embedding_length_out",
                                               "expert_feed_forward_length",
                                               "expert_shared_count",
                                               "feed_forward_length",
                                               "rope.dimension_sections",
                                               "rope.scaling.finetuned",
                                               "tensor_data_layout",
                                               "vocab_size",
                                               "rope.scaling.original_context_length"};

/// Keys that change the result wherever they are, with the value that does not.
constexpr std::pair<std::string_view, std::string_view> kRefusedKeys[] = {
    {"attention.causal", "true"},
    {"attention.clamp_kqv", "0"},
    {"attention.max_alibi_bias", "0"},
    {"attention.scale", "0"},
    {"attention.shared_kv_layers", "0"},
    {"attention.temperature_scale", "0"},
    {"attn_logit_softcapping", "0"},
    {"embedding_scale", "1"},
    {"expert_count", "0"},
    {"expert_group_count", "1"},
    {"expert_weights_scale", "1"},
    {"final_logit_softcapping", "0"},
    {"logit_scale", "1"},
    {"residual_scale", "1"},
    {"rope.scaling.attn_factor", "1"},
    {"rope.scaling.yarn_ext_factor", "1"},
    {"rope.scaling.yarn_log_multiplier", "0"},
    {"use_parallel_residual", "false"}};

struct TensorName {
  std::optional<int64_t> layer;
  /// What follows "blk.N.".
  std::string_view rest;
};

TensorName splitName(std::string_view name) {
  constexpr std::string_view kPrefix = "blk.";
  if (!name.starts_with(kPrefix))
    return {.rest = name};
  const char *end = name.data() + name.size();
  uint32_t layer = 0;
  const auto [dot, error] = std::from_chars(name.data() + kPrefix.size(), end, layer);
  if (error != std::errc() || dot == end || *dot != '.')
    return {.rest = name};
  return {layer, {dot + 1, end}};
}

Status add(TensorMap &out, const std::string &name, StoredTensor tensor) {
  if (out.size() == kMaxTensors)
    return fail("{}: more tensors and experts than the limit of {}", tensor.file->path,
                kMaxTensors);
  if (const auto [entry, added] = out.try_emplace(name, tensor); !added)
    return fail("{}: the tensors '{}' and '{}' are both the model's '{}', so the file is "
                "inconsistent",
                tensor.file->path, entry->second.name, tensor.name, name);
  return {};
}

Status apply(const TensorRule &rule, const std::string &name, const StoredTensor &tensor,
             TensorMap &out) {
  const size_t star = name.find('*');
  if (star == std::string::npos) {
    ATTN_ASSIGN(StoredTensor changed, view(tensor, rule.change));
    std::vector<int64_t> &shape = changed.shape;
    // A vector that becomes a row keeps its bytes, but is not read as one.
    if (rule.unitDimension && shape.size() == *rule.unitDimension + 1 &&
        (shape.size() > 1 || !changed.source))
      shape.insert(shape.end() - 1, 1);
    return add(out, name, std::move(changed));
  }
  if (tensor.shape.size() != (name.ends_with("bias") ? 2 : 3))
    return fail("{}: tensor '{}' has {} dimensions, so it is not one for each expert",
                tensor.file->path, tensor.name, tensor.shape.size());
  for (int64_t index = 0; index < tensor.shape.front(); ++index) {
    ATTN_ASSIGN(StoredTensor entry, view(entryOf(tensor, index), rule.change));
    ATTN_TRY(add(out, std::string(name).replace(star, 1, std::to_string(index)), std::move(entry)));
  }
  return {};
}

} // namespace

Translation::Translation(const Contents &contents, const JsonField &metadata,
                         std::string architecture, Json &config)
    : config(config), contents_(contents), metadata_(metadata),
      architecture_(std::move(architecture)) {
  const int64_t blocks = (*this)["block_count"].integer({1, kMaxLayers});
  predictionLayers = (*this)["nextn_predict_layers"].integer({0, blocks - 1}, 0);
  config["num_hidden_layers"] = layers = blocks - predictionLayers;
  config["num_attention_heads"] = heads = size("attention.head_count");
  config["hidden_size"] = hiddenSize = size("embedding_length");
  config["max_position_embeddings"] = contextLength =
      (*this)["context_length"].integer({1, kMaxPositions});
  require({{"attention.layer_norm_rms_epsilon", "rms_norm_eps"}});
  config["vocab_size"] = rowsOf("token_embd.weight");
  config["tie_word_embeddings"] = !has("output.weight");

  // 4 is a reranker's.
  constexpr std::array kPoolingModes = {"", "mean", "cls", "lasttoken"};
  if (const int64_t mode = (*this)["pooling_type"].integer({0, 3}, 0); mode != 0)
    config["pooling"] = kPoolingModes[mode];
}

JsonField Translation::operator[](std::string_view key) {
  read_.emplace(key);
  return metadata_[fmt::format("{}.{}", architecture_, key)];
}

int64_t Translation::size(std::string_view key, std::optional<int64_t> fallback) {
  return std::max<int64_t>((*this)[key].integer({1, kMaxSize}, fallback), 1);
}

void Translation::require(std::initializer_list<KeyRule> rules) {
  for (const KeyRule &rule : rules)
    if (const JsonField key = (*this)[rule.stored]; !key)
      key.reject("expected a number");
  copy(rules);
}

void Translation::copy(std::initializer_list<KeyRule> rules, Json *object) {
  for (const KeyRule &rule : rules) {
    const JsonField key = (*this)[rule.stored];
    if (key.isNumber() || key.isBoolean())
      (object != nullptr ? *object : config)[std::string(rule.name)] = *key.json();
    else if (key)
      key.reject("expected one number, for all layers");
  }
}

bool Translation::layerHas(int64_t layer, std::string_view tensor) const {
  return has(fmt::format("blk.{}.{}", layer, tensor));
}

bool Translation::anyLayerHas(std::string_view tensor) const {
  for (int64_t layer = 0; layer < layers; ++layer)
    if (layerHas(layer, tensor))
      return true;
  return false;
}

int64_t Translation::rowsOf(std::string_view tensor) {
  if (const auto found = contents_.tensors.find(tensor); found != contents_.tensors.end())
    return found->second.shape.front();
  if (status_)
    status_ = fail("{}: tensor '{}' is missing, so the file is not a whole model", contents_.path,
                   tensor);
  return 1;
}

std::vector<float> Translation::takeNumbers(std::string_view tensor) {
  const auto found = contents_.tensors.find(tensor);
  if (found == contents_.tensors.end() || !status_)
    return {};
  taken_.emplace(tensor);
  const StoredTensor &stored = found->second;
  std::vector<float> numbers;
  if (stored.type == attnrt::WeightType::F32 && stored.shape.size() == 1 &&
      stored.shape[0] <= kMaxNumbers) {
    numbers.resize(stored.shape[0]);
    status_ = stored.file->read(stored.offset, std::as_writable_bytes(std::span(numbers)));
  }
  const auto isPositive = [](float number) { return number > 0 && std::isfinite(number); };
  if (status_ && (numbers.empty() || !std::ranges::all_of(numbers, isPositive)))
    status_ = fail("{}: tensor '{}' is not a vector of at most {} positive numbers in F32",
                   stored.file->path, tensor, kMaxNumbers);
  return numbers;
}

void Translation::name(std::initializer_list<TensorRule> rules) {
  for (const TensorRule &rule : rules)
    rules_.erase(rule.stored);
  for (const TensorRule &rule : rules)
    rules_.emplace(rule.stored, rule);
}

Change &Translation::changeOf(std::string_view stored) {
  return rules_.find(stored)->second.change;
}

void Translation::subtractOneFromNorms() {
  for (auto &[stored, rule] : rules_)
    if (stored.ends_with("norm"))
      rule.change.value = [](float gain) { return gain - 1; };
}

void Translation::checkUnread(const Warn &warn) {
  const std::string prefix = architecture_ + ".";
  for (const std::string &name : metadata_.keys()) {
    if (!name.starts_with(prefix))
      continue;
    const std::string_view key = std::string_view(name).substr(prefix.size());
    const JsonField value = metadata_[name];
    if (read_.contains(key) || std::ranges::count(kRedundantKeys, key) != 0)
      continue;
    const auto *refused = std::ranges::find(kRefusedKeys, key, [](auto row) { return row.first; });
    if (refused != std::end(kRefusedKeys) && !value.equals(refused->second) &&
        !(value.equals("0") && refused->second == "1")) // llama.cpp's way of saying "not set"
      value.reject("that changes the result, and is not supported for this architecture");
    else if (refused == std::end(kRefusedKeys) && !value.equals("0") && !value.equals("false"))
      warn(value.describe() + ", which is not applied");
  }
}

/// A plan has an expert's gate and up in one matrix, of one type.
bool Translation::mixesGateAndUp(int64_t layer) const {
  const auto packingOf = [&](std::string_view part) {
    const auto found =
        contents_.tensors.find(fmt::format("blk.{}.ffn_{}_exps.weight", layer, part));
    return found == contents_.tensors.end() ? std::nullopt : findType(found->second.dtype)->packing;
  };
  return packingOf("gate") != packingOf("up");
}

std::string Translation::moduleOf(int64_t layer) const {
  if (layer >= layers && !predictionModule.empty())
    return fmt::format("{}.{}.", predictionModule, layer - layers);
  return fmt::format("model.layers.{}.", layer);
}

Status Translation::translate(const StoredTensor &tensor, TensorMap &out) const {
  const auto [layer, rest] = splitName(tensor.name);
  if (layer >= layers + predictionLayers)
    return fail("{}: there is a tensor {}, but '{}.block_count' is {}, so the file is inconsistent",
                tensor.file->path, quote(tensor.name), architecture_, layers + predictionLayers);
  const std::string module = layer ? moduleOf(*layer) : "";

  // The halves of one tensor.
  if (layer && (rest == "attn_k_b.weight" || rest == "attn_v_b.weight")) {
    const auto keys = contents_.tensors.find(fmt::format("blk.{}.attn_k_b.weight", *layer));
    const auto values = contents_.tensors.find(fmt::format("blk.{}.attn_v_b.weight", *layer));
    if (keys == contents_.tensors.end() || values == contents_.tensors.end())
      return fail("{}: layer {} has only one of the tensors attn_k_b and attn_v_b",
                  tensor.file->path, *layer);
    if (&tensor == &values->second || layerHas(*layer, "attn_kv_b.weight"))
      return {};
    ATTN_ASSIGN(StoredTensor joined, joinExpansion(keys->second, values->second));
    return add(out, module + "self_attn.kv_b_proj.weight", std::move(joined));
  }

  std::string_view stem = rest;
  if (!rules_.contains(stem) && (stem.ends_with(".weight") || stem.ends_with(".bias")))
    stem = stem.substr(0, stem.rfind('.'));
  if (!rules_.contains(stem))
    return fail("{}: the architecture {} has no place for tensor {}", tensor.file->path,
                architecture_, quote(tensor.name));
  for (auto [entry, end] = rules_.equal_range(stem); entry != end; ++entry) {
    TensorRule rule = entry->second;
    rule.change.losesCodes =
        layer && (stem == "ffn_gate_exps" || stem == "ffn_up_exps") && mixesGateAndUp(*layer);
    const bool absolute = rule.name.starts_with('/');
    ATTN_TRY(apply(rule,
                   fmt::format("{}{}{}", absolute ? "" : module, rule.name.substr(absolute ? 1 : 0),
                               rest.substr(stem.size())),
                   tensor, out));
  }
  return {};
}

Result<TensorMap> Translation::finish(const Warn &warn) {
  ATTN_TRY(metadata_.status());
  ATTN_TRY(status_);
  checkUnread(warn);
  ATTN_TRY(metadata_.status());
  TensorMap tensors;
  for (const auto &[name, tensor] : contents_.tensors)
    if (!taken_.contains(name))
      ATTN_TRY(translate(tensor, tensors));
  return tensors;
}

} // namespace attnc::gguf
