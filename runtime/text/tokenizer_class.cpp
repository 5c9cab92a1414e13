#include "runtime/text/tokenizer_class.h"

#include <nlohmann/json.hpp>

namespace attnrt::text {
namespace {

constexpr const char *kSpaceMark = "\u2581";
constexpr const char *kQwenWords =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// Empty if the file is taken as it is.
std::string chooseClass(const JsonField &config, std::string_view modelType) {
  std::string named = config["tokenizer_class"].text("");
  if (named.ends_with("Fast"))
    named.resize(named.size() - 4);
  // Qwen3.5 has a pattern of its own, and checkpoints of it name Qwen2's class.
  if (modelType.starts_with("qwen3_5"))
    return "";
  if (modelType == "qwen2" || (modelType.starts_with("qwen") && named.empty()))
    return "Qwen2Tokenizer";
  // For the other types, transformers does not trust the name.
  return modelType == "llama" || modelType.starts_with("qwen") ? named : "";
}

Json step(const char *type) { return {{"type", type}}; }

void setSteps(Json &file, Json normalizer, Json preTokenizer, Json decoder) {
  for (const char *option : {"unk_token", "ignore_merges", "dropout"})
    file["model"].erase(option);
  // Growing the object would copy the vocabulary.
  Json model = std::move(file["model"]);
  file["normalizer"] = std::move(normalizer);
  file["pre_tokenizer"] = std::move(preTokenizer);
  file["decoder"] = std::move(decoder);
  file["model"] = std::move(model);
}

void applyLlama(const JsonField &config, Json &file) {
  const bool prefixSpace = config["add_prefix_space"].boolean(true);
  const char *scheme = !prefixSpace                      ? "never"
                       : config["legacy"].boolean(false) ? "always"
                                                         : "first";
  Json decoders = {{{"type", "Replace"}, {"pattern", {{"String", kSpaceMark}}}, {"content", " "}},
                   step("ByteFallback"),
                   step("Fuse")};
  if (prefixSpace)
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  setSteps(file, nullptr,
           {{"type", "Metaspace"},
            {"replacement", kSpaceMark},
            {"prepend_scheme", scheme},
            {"split", false}},
           {{"type", "Sequence"}, {"decoders", std::move(decoders)}});
}

void applyQwen(const JsonField &config, Json &file) {
  Json steps = {{{"type", "Split"}, {"pattern", {{"Regex", kQwenWords}}}, {"behavior", "Isolated"}},
                {{"type", "ByteLevel"},
                 {"add_prefix_space", config["add_prefix_space"].boolean(false)},
                 {"use_regex", false}}};
  setSteps(file, step("NFC"), {{"type", "Sequence"}, {"pretokenizers", std::move(steps)}},
           step("ByteLevel"));
}

} // namespace

void applyTokenizerClass(const JsonField &config, std::string_view modelType, Json &file) {
  const std::string name = chooseClass(config, modelType);
  const JsonField root(file, "");
  if (!root["model"].isObject())
    return;
  // Some checkpoints name a class that their vocabulary is not for. transformers lists those.
  if (name == "LlamaTokenizer" && root["model"]["byte_fallback"].boolean(false))
    applyLlama(config, file);
  else if (name == "Qwen2Tokenizer" && root["decoder"]["type"].is("ByteLevel"))
    applyQwen(config, file);
}

} // namespace attnrt::text
