#include "compiler/checkpoint/pooling.h"

#include "attnrt/pooling.h"
#include "compiler/support/paths.h"
#include "runtime/plan/limits.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace attnc {

namespace fb = attnrt::fb;
namespace fs = std::filesystem;
namespace limits = attnrt::limits;
using attnrt::JsonField;
using attnrt::kPoolingModeNames;
using attnrt::Result;
using attnrt::Status;

namespace {

/// Older releases have a switch "pooling_mode_NAME" for each mode, in the same order.
constexpr std::array<std::string_view, kPoolingModeNames.size()> kSwitches = {
    "cls_token",           "max_tokens", "mean_tokens", "mean_sqrt_len_tokens",
    "weightedmean_tokens", "lasttoken"};

std::vector<std::string> readModes(const JsonField &field) {
  std::vector<std::string> modes;
  for (const JsonField &mode : field.items()) {
    if (std::ranges::none_of(kPoolingModeNames, [&](auto name) { return mode.is(name); }))
      mode.reject(fmt::format("expected one of {}", fmt::join(kPoolingModeNames, ", ")));
    modes.push_back(mode.text());
  }
  if (modes.empty() || std::ssize(modes) > limits::kPoolingModes)
    field.reject(fmt::format("expected 1 to {} modes", limits::kPoolingModes));
  return modes;
}

Status readPoolingModule(const fs::path &path, fb::PoolingT &table) {
  ATTN_ASSIGN(const JsonField file, JsonField::read(path));
  if (file["pooling_mode"])
    table.modes = readModes(file["pooling_mode"]);
  else
    for (size_t i = 0; i < kSwitches.size(); ++i)
      if (file[fmt::format("pooling_mode_{}", kSwitches[i])].boolean(false))
        table.modes.emplace_back(kPoolingModeNames[i]);
  if (table.modes.empty())
    table.modes = {"mean"};
  table.include_prompt = file["include_prompt"].boolean(true);
  return file.status();
}

Status readNormalizeModule(const fs::path &path, fb::PoolingT &table) {
  ATTN_ASSIGN(const JsonField file, JsonField::readIfPresent(path));
  for (const JsonField &name : {file["module_input_name"], file["module_output_name"]})
    if (name && !name.is("sentence_embedding"))
      name.reject("only the pooled sentence_embedding can be normalised");
  table.normalise = true;
  return file.status();
}

Status readModules(const fs::path &list, fb::PoolingT &table) {
  constexpr std::array<std::string_view, 3> kOrder = {".Transformer", ".Pooling", ".Normalize"};
  constexpr std::string_view kExpected =
      "expected sentence-transformers' Transformer, Pooling and at most a Normalize, in that "
      "order; "
      "other modules are not supported. To generate text with the model, add --set pooling=false";
  ATTN_ASSIGN(const attnrt::Json json, attnrt::readJsonFile(list));
  const JsonField file(json, list.string());
  std::vector<fs::path> configs;
  for (const JsonField &module : file.elements()) {
    const std::string type = module["type"].text();
    if (configs.size() >= kOrder.size() || !type.starts_with("sentence_transformers.") ||
        !type.ends_with(kOrder[configs.size()]))
      module["type"].reject(kExpected);
    const fs::path folder = fs::path(module["path"].text("")).lexically_normal();
    if (configs.empty() && !folder.empty() && folder != ".")
      module["path"].reject("expected the Transformer's files beside this one; move them there");
    if (folder.is_absolute() || (!folder.empty() && *folder.begin() == ".."))
      module["path"].reject("expected a folder within the checkpoint's");
    configs.push_back(list.parent_path() / folder / "config.json");
  }
  ATTN_TRY(file.status());
  if (configs.size() < 2)
    return attnrt::fail("{}: there is no Pooling module; {}", list.string(), kExpected);
  ATTN_TRY(readPoolingModule(configs[1], table));
  return configs.size() > 2 ? readNormalizeModule(configs[2], table) : Status();
}

Status readTransformerModule(const fs::path &folder, Pooling &pooling) {
  ATTN_ASSIGN(const JsonField file, JsonField::readIfPresent(folder / "sentence_bert_config.json"));
  if (const JsonField length = file["max_seq_length"])
    pooling.maxTokens = length.integer({1, limits::kContextLength});
  if (file["do_lower_case"].boolean(false))
    file["do_lower_case"].reject("that is not supported; lower the case of the texts instead");
  if (const JsonField task = file["transformer_task"]; task && !task.is("feature-extraction"))
    task.reject("only feature-extraction is supported");
  if (const JsonField messages = file["modality_config"]["message"])
    messages.reject("putting texts through the chat template is not supported");
  const JsonField output = file["modality_config"]["text"]["method_output_name"];
  if (output && !output.is("last_hidden_state"))
    output.reject("only last_hidden_state is supported");

  constexpr std::array<std::string_view, 5> kHarmless = {
      "trust_remote_code", "padding_side", "dtype", "torch_dtype", "attn_implementation"};
  for (const char *group : {"model_args", "model_kwargs", "config_args", "config_kwargs",
                            "tokenizer_args", "processor_kwargs", "processing_kwargs"})
    for (const std::string &key : file[group].keys())
      if (std::ranges::count(kHarmless, key) == 0)
        file[group][key].reject("that may change the result, and is not supported");
  return file.status();
}

Status readPrompts(const fs::path &folder, fb::PoolingT &table) {
  ATTN_ASSIGN(const JsonField file,
              JsonField::readIfPresent(folder / "config_sentence_transformers.json"));
  const JsonField prompts = file["prompts"];
  for (const std::string &name : prompts.keys()) {
    fb::NamedPromptT &prompt = *table.prompts.emplace_back(std::make_unique<fb::NamedPromptT>());
    prompt.name = name;
    prompt.text = prompts.entry(name).text("");
  }
  table.default_prompt_name = file["default_prompt_name"].text("");
  if (!table.default_prompt_name.empty() && !prompts.entry(table.default_prompt_name).exists())
    file["default_prompt_name"].reject("expected a key of 'prompts'");
  table.dimensions = static_cast<int32_t>(file["truncate_dim"].integer({1, INT32_MAX}, 0));
  return file.status();
}

Status readTokenizerLimits(const fs::path &folder, Pooling &pooling) {
  ATTN_ASSIGN(const JsonField file, JsonField::readIfPresent(folder / "tokenizer_config.json"));
  pooling.table.truncates_left = file["truncation_side"].is("left");
  // No limit is written as 10^30.
  if (const JsonField length = file["model_max_length"];
      length.isNumber() && *length.json() >= 1 && *length.json() <= limits::kContextLength)
    pooling.tokenizerMaxTokens = length.integer({1, limits::kContextLength});
  return file.status();
}

} // namespace

Result<std::optional<Pooling>> readPooling(const fs::path &folder, const JsonField &config) {
  const JsonField own = config["pooling"];
  const fs::path modules = folder / "modules.json";
  if (own ? own.equals("false") : !isListed(modules))
    return std::optional<Pooling>();

  Pooling pooling;
  if (isListed(modules)) {
    ATTN_TRY(readModules(modules, pooling.table));
    ATTN_TRY(readTransformerModule(folder, pooling));
    ATTN_TRY(readPrompts(folder, pooling.table));
  } else {
    pooling.table.normalise = true;
  }
  ATTN_TRY(readTokenizerLimits(folder, pooling));
  if (own)
    pooling.table.modes = readModes(own);
  ATTN_TRY(config.status());
  return std::optional(std::move(pooling));
}

} // namespace attnc
