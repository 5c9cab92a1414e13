#include "compiler/checkpoint/file_list.h"

#include "compiler/support/paths.h"
#include "compiler/vocabulary/vocabulary.h"

#include <nlohmann/json.hpp>

// A file that is broken names nothing here. Its own reader explains what is wrong with it.
namespace attnc {

namespace fs = std::filesystem;
using attnrt::JsonField;
using attnrt::Result;

namespace {

void add(std::set<std::string> &names, const fs::path &name) {
  if (!name.empty())
    names.insert(name.lexically_normal().string());
}

void addMobaGates(std::set<std::string> &names, const JsonField &config) {
  for (const std::string &key : config.keys())
    if (const JsonField object = config[key]; object.isObject())
      for (const char *gate : {"gate", "mlp_weight_name"})
        if (object[gate].isText())
          add(names, object[gate].text());
}

void addSentenceModules(std::set<std::string> &names, const fs::path &folder) {
  const Result<attnrt::Json> modules = attnrt::readJsonFile(folder / "modules.json");
  if (!modules)
    return;
  for (const JsonField &module : JsonField(*modules, "").items())
    if (module.isObject() && module["path"].isText())
      add(names, fs::path(module["path"].text()) / kConfigFile);
}

} // namespace

bool isAdapterFolder(const fs::path &folder) {
  return isListed(folder / kAdapterConfigFile) && !isListed(folder / kWeightsFile) &&
         !isListed(folder / kShardIndexFile);
}

std::set<std::string> listDescriptionFiles(const fs::path &folder, const fs::path &config,
                                           const std::vector<attnrt::Override> &overrides) {
  std::set<std::string> names = {kConfigFile,
                                 kAdapterConfigFile,
                                 "additional_chat_templates/tool_use.jinja",
                                 "chat_template.jinja",
                                 "chat_template.json",
                                 "config_sentence_transformers.json",
                                 "generation_config.json",
                                 "modules.json",
                                 "plas_attention_mlp_weight.safetensors",
                                 "sentence_bert_config.json",
                                 "special_tokens_map.json",
                                 "tokenizer.json",
                                 "tokenizer_config.json"};
  const bool adapts = isAdapterFolder(folder);
  if (adapts)
    names.insert(kAdapterWeightsFile);
  // Only once the first files are here is it known that tokenizer.json is not among them.
  if ((adapts || isPresent(config)) && !isListed(folder / "tokenizer.json")) {
    names.insert(std::begin(kVocabularyFiles), std::end(kVocabularyFiles));
    names.insert("added_tokens.json");
  }
  if (const Result<JsonField> read = JsonField::read(config, overrides))
    addMobaGates(names, *read);
  addSentenceModules(names, folder);
  return names;
}

std::set<std::string> listWeightFiles(const fs::path &folder) {
  if (isPresent(folder / kWeightsFile))
    return {kWeightsFile};
  std::set<std::string> names = {kWeightsFile, kShardIndexFile};
  if (const Result<JsonField> index = JsonField::read(folder / kShardIndexFile)) {
    const JsonField places = (*index)["weight_map"];
    for (const std::string &tensor : places.keys())
      add(names, places[tensor].text(""));
  }
  return names;
}

} // namespace attnc
