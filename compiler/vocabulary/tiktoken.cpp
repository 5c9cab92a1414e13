#include "compiler/vocabulary/formats.h"
#include "runtime/support/errors.h"
#include "runtime/support/json_field.h"
#include "runtime/support/utf8.h"
#include "runtime/text/compile_tokenizer.h"
#include "runtime/text/schema.h"

#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include <algorithm>
#include <charconv>

namespace attnc {

using attnrt::fail;
using attnrt::JsonField;
using attnrt::RankModel;
using attnrt::Result;
using attnrt::text::kMaxIds;

namespace {

constexpr std::string_view kContractions = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr std::string_view kCapital = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
constexpr std::string_view kSmall = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
// The ranges are of Unicode 15 and 15.1, which PCRE2 10.42 does not know.
constexpr std::string_view kHan = R"([\p{Han}\x{2B739}\x{2EBF0}-\x{2EE5D}\x{31350}-\x{323AF}])";
constexpr int32_t kKimiSpecialTokens = 256;

/// Those of a tekken.json before v11, which does not list them.
constexpr const char *kFirstTekkenTokens[] = {"<unk>",
                                              "<s>",
                                              "</s>",
                                              "[INST]",
                                              "[/INST]",
                                              "[AVAILABLE_TOOLS]",
                                              "[/AVAILABLE_TOOLS]",
                                              "[TOOL_RESULTS]",
                                              "[/TOOL_RESULTS]",
                                              "[TOOL_CALLS]",
                                              "[IMG]",
                                              "<pad>",
                                              "[IMG_BREAK]",
                                              "[IMG_END]",
                                              "[PREFIX]",
                                              "[MIDDLE]",
                                              "[SUFFIX]",
                                              "[SYSTEM_PROMPT]",
                                              "[/SYSTEM_PROMPT]",
                                              "[TOOL_CONTENT]"};

/// Empty if it is not base64.
std::string decodeBase64(std::string_view text) {
  std::string bytes(text.size() / 4 * 3, '\0');
  if (text.size() % 4 != 0 || EVP_DecodeBlock(reinterpret_cast<unsigned char *>(bytes.data()),
                                              reinterpret_cast<const unsigned char *>(text.data()),
                                              static_cast<int>(text.size())) != std::ssize(bytes))
    return {};
  bytes.resize(bytes.size() - text.ends_with('=') - text.ends_with("=="));
  return bytes;
}

/// A token and its rank.
std::optional<std::pair<std::string, int32_t>> readLine(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos)
    return std::nullopt;
  int32_t rank = 0;
  const auto [end, error] = std::from_chars(line.begin() + space + 1, line.end(), rank);
  std::string token = decodeBase64(line.substr(0, space));
  if (error != std::errc() || end != line.end() || rank < 0 || rank >= kMaxIds || token.empty())
    return std::nullopt;
  return std::pair(std::move(token), rank);
}

std::string_view takeLine(std::string_view &lines) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  return line.substr(0, line.size() - line.ends_with('\r'));
}

void readTekkenSpecials(const JsonField &root, int32_t count, RankModel &model) {
  std::vector<std::string> named(std::begin(kFirstTekkenTokens), std::end(kFirstTekkenTokens));
  if (const JsonField listed = root["special_tokens"]) {
    named.clear();
    for (const JsonField &token : listed.elements(count)) {
      token["rank"].integer({std::ssize(named), std::ssize(named)});
      named.push_back(token["token_str"].text());
    }
  } else if (const JsonField version = root["config"]["version"];
             !version.is("v1") && !version.is("v2") && !version.is("v3") && !version.is("v7")) {
    listed.reject("expected a list, which only versions up to v7 may leave out");
  }
  for (int32_t id = 0; id < count; ++id)
    model.specialTokens[id] = id < std::ssize(named) ? named[id] : fmt::format("<SPECIAL_{}>", id);
}

} // namespace

std::string wordPattern(TiktokenMaker maker) {
  constexpr std::string_view kLead = R"([^\r\n\p{L}\p{N}]?)";
  const auto casedWords = [&](std::string_view capital, std::string_view small) {
    return fmt::format("{0}{1}*{2}+{3}?|{0}{1}+{2}*{3}?", kLead, capital, small, kContractions);
  };
  const auto notHan = [](std::string_view set) { return fmt::format("(?:(?!{}){})", kHan, set); };
  const std::string words =
      maker == TiktokenMaker::Llama3 ? fmt::format(R"({}|{}\p{{L}}+)", kContractions, kLead)
      : maker == TiktokenMaker::Llama4
          ? casedWords(kCapital, kSmall)
          : fmt::format("{}+|{}", kHan, casedWords(notHan(kCapital), notHan(kSmall)));
  return fmt::format(
      R"({}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{}]*|\s*[\r\n]+|\s+(?!\S)|\s+)", words,
      maker == TiktokenMaker::Llama4 ? "/" : "");
}

bool looksLikeTiktoken(std::string_view bytes) { return readLine(takeLine(bytes)).has_value(); }

Result<Vocabulary<RankModel>> readTiktoken(std::string_view lines, TiktokenMaker maker) {
  RankModel model = {.pattern = wordPattern(maker)};
  for (int64_t number = 1; !lines.empty(); ++number) {
    const std::string_view line = takeLine(lines);
    if (line.empty())
      continue;
    auto entry = readLine(line);
    if (!entry)
      return fail("line {} is {}; expected a token in base64 and a rank below {}", number,
                  attnrt::quote(line), kMaxIds);
    auto &[token, rank] = *entry;
    model.tokens.resize(std::max<size_t>(model.tokens.size(), rank + 1));
    if (!model.tokens[rank].empty())
      return fail("line {} gives the rank {} to a second token", number, rank);
    model.tokens[rank] = std::move(token);
  }
  if (const auto gap = std::ranges::find(model.tokens, ""); gap != model.tokens.end())
    return fail("no line has the rank {}", gap - model.tokens.begin());
  const auto first = static_cast<int32_t>(model.tokens.size());
  for (int32_t id = first; maker == TiktokenMaker::Kimi && id < first + kKimiSpecialTokens; ++id)
    model.specialTokens[id] = fmt::format("<|reserved_token_{}|>", id);
  return Vocabulary<RankModel>{.model = std::move(model)};
}

Result<Vocabulary<RankModel>> readTekken(std::string_view json, const std::string &fileName) {
  ATTN_ASSIGN(const attnrt::Json parsed,
              attnrt::parseJson(json, fileName, {.maxBytes = attnrt::kMaxTokenizerJsonBytes}));
  const JsonField root(parsed, fileName);
  const JsonField config = root["config"];
  RankModel model = {.pattern = config["pattern"].text()};
  const int64_t specials =
      config["default_num_special_tokens"].integer({0, attnrt::text::kMaxAddedTokens});
  const int64_t size = config["default_vocab_size"].integer({specials, kMaxIds});
  readTekkenSpecials(root, static_cast<int32_t>(specials), model);

  // The special tokens come first, and the file has more ordinary ones than the model uses.
  model.tokens.resize(specials);
  for (int64_t rank = 0; rank < size - specials && root.status(); ++rank) {
    const JsonField entry = root["vocab"].element(rank);
    entry["rank"].integer({rank, rank});
    if (model.tokens.emplace_back(decodeBase64(entry["token_bytes"].text())).empty())
      entry["token_bytes"].reject("expected some bytes in base64");
  }
  ATTN_TRY(root.status());
  return Vocabulary<RankModel>{.model = std::move(model), .bosToken = "<s>", .eosToken = "</s>"};
}

} // namespace attnc
