// The patterns are those that the models' makers publish.

#include "compiler/gguf/pre_tokenizers.h"

#include "compiler/vocabulary/formats.h"

#include <fmt/format.h>

namespace attnc::gguf {
namespace {

constexpr const char *kSpaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char *kDigit = R"(\p{N})";
constexpr const char *kGpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::string qwen(std::string_view letters) {
  return fmt::format(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?[{0}]+|\p{{N}})"
                     R"(| ?[^\s{0}\p{{N}}]+[\r\n]*|{1})",
                     letters, kSpaces);
}

std::string tekken() {
  return fmt::format(R"({0}{1}*{2}+|{0}{1}+{2}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{3})",
                     R"([^\r\n\p{L}\p{N}]?)", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                     R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", kSpaces);
}

constexpr const char *kLineEnd = R"([\r\n])";
constexpr const char *kAsianScripts = R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)";
/// DeepSeek's list has the letters with case, but for these ranges.
constexpr const char *kDeepseekLetters =
    R"(\s?(?:(?![\x{560}-\x{588}\x{10C7}-\x{10FF}\x{1C80}-\x{1C8A}\x{2D00}-\x{2D2D})"
    R"(\x{A790}-\x{AB6D}\x{10570}-\x{105BC}\x{10D50}-\x{10D85}\x{16E40}-\x{1DF96}]))"
    R"([\p{Lu}\p{Ll}\p{Lt}\x{295}])+)";
constexpr const char *kDeepseekSymbols =
    R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3000}-\x{3002}]+)";

std::vector<std::string> deepseekV3() {
  return {R"(\p{N}{1,3})", R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)",
          std::string(R"([!-/:-@\x{5B}-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
                      R"(| ?[\p{P}\p{S}]+[\r\n]*|)") +
              kSpaces};
}

} // namespace

std::optional<PreTokenizer> findPreTokenizer(std::string_view name) {
  const std::string llama3 = wordPattern(TiktokenMaker::Llama3);
  // Names stand between spaces.
  const std::pair<std::string_view, PreTokenizer> table[] = {
      {" llama3 llama-v3 llama-bpe falcon3 pixtral ",
       {.patterns = {llama3}, .ignoresMerges = true, .addsBos = true}},
      {" glm4 chatglm-bpe ", {.patterns = {llama3}, .ignoresMerges = true}},
      {" dbrx smaug-bpe ", {{llama3}}},
      {" gpt-4o llama4 ",
       {.patterns = {wordPattern(TiktokenMaker::Llama4)}, .ignoresMerges = true}},
      {" kimi-k2 ", {.patterns = {wordPattern(TiktokenMaker::Kimi)}, .ignoresMerges = true}},
      {" tekken ", {.patterns = {tekken()}, .ignoresMerges = true, .addsBos = true}},
      {" qwen2 deepseek-r1-qwen ", {.patterns = {qwen(R"(\p{L})")}, .composes = true}},
      {" qwen35 ", {.patterns = {qwen(R"(\p{L}\p{M})")}, .composes = true}},
      {" gpt-2 phi-2 ", {{kGpt2}}},
      {" olmo mpt ", {.patterns = {kGpt2}, .composes = true}},
      {" smollm starcoder refact ", {{kDigit, kGpt2}}},
      {" deepseek-coder ", {{kLineEnd, R"(\s?\p{L}+)", R"(\s?\p{P}+)", kAsianScripts, kDigit}}},
      {" deepseek-llm ",
       {{kLineEnd, kDeepseekLetters, kDeepseekSymbols, R"(\s+$)", kAsianScripts, kDigit}}},
      {" deepseek-v3 joyai-llm ", {deepseekV3()}}};
  for (const auto &[names, preTokenizer] : table)
    if (name.find(' ') == std::string_view::npos &&
        names.find(fmt::format(" {} ", name)) != std::string_view::npos)
      return preTokenizer;
  return std::nullopt;
}

} // namespace attnc::gguf
