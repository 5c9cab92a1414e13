#include "tools/attn-serve/tokens.h"

#include "runtime/support/utf8.h"
#include "tools/attn-serve/translation.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace attnrt::serve {
namespace {

/// As long as the body that /tokenize takes.
constexpr size_t kMaxDecodedBytes = size_t{8} << 20;

std::vector<int32_t> encodeText(const JsonField &text, bool addsSpecialTokens, const Model &model) {
  const std::string given = text.text();
  orRefuse(text.status());
  return orRefuse(model.encode(given, addsSpecialTokens, kMaxCountedTokens));
}

std::vector<int32_t> encodeMessages(const Json &body, const TaskReader &reader) {
  Translation chat(body);
  chat.drop({"return_token_strs"});
  chat.refuse({"add_special_tokens"}, "the template writes them");
  chat.copy("messages", chat.take("messages"));
  return chat.encode(reader);
}

/// llama.cpp's form, where what is not UTF-8 is an array of bytes.
Json piecesOf(std::span<const int32_t> ids, const Model &model) {
  Json pieces = Json::array();
  for (const int32_t id : ids) {
    const std::string bytes = model.tokenBytes(id);
    pieces.push_back(
        {{"id", id},
         {"piece", isValidUtf8(bytes) ? Json(bytes)
                                      : Json(std::vector<uint8_t>(bytes.begin(), bytes.end()))}});
  }
  return pieces;
}

} // namespace

Json tokenize(const Json &json, const ServedModel &served) {
  const Model &model = served.reader.model();
  const JsonField body(json, "");
  const bool wantsPieces = body["with_pieces"].boolean(false);
  const bool wantsStrings = body["return_token_strs"].boolean(false);
  orRefuse(body.status());
  std::vector<int32_t> ids;
  if (body["messages"]) {
    ids = encodeMessages(json, served.reader);
  } else if (body["content"]) {
    expectKeys(body, {"model", "content", "add_special", "parse_special", "with_pieces"});
    if (!body["parse_special"].boolean(true))
      body["parse_special"].reject("a prompt's special tokens are always tokens", kUnsupported);
    ids = encodeText(body["content"], body["add_special"].boolean(false), model);
  } else {
    expectKeys(body, {"model", "prompt", "add_special_tokens", "return_token_strs"});
    ids = encodeText(body["prompt"], body["add_special_tokens"].boolean(true), model);
  }

  Json strings;
  for (const int32_t id : wantsStrings ? std::span(ids) : std::span<int32_t>())
    strings.push_back(model.tokenBytes(id));
  return {{"count", ids.size()},
          {"max_model_len", served.context},
          {"tokens", wantsPieces ? piecesOf(ids, model) : Json(ids)},
          {"token_strs", std::move(strings)}};
}

Json detokenize(const Json &json, const ServedModel &served) {
  const Model &model = served.reader.model();
  const JsonField body(json, "");
  expectKeys(body, {"model", "tokens"});
  const JsonField tokens = body["tokens"];
  if (!tokens.isArray())
    tokens.reject("expected an array of token ids");
  orRefuse(body.status());
  std::vector<int32_t> ids;
  for (size_t bytes = 0; ids.size() < tokens.json()->size();) {
    ids.push_back(
        static_cast<int32_t>(tokens.element(ids.size()).integer({0, model.info().vocabSize - 1})));
    bytes += model.tokenBytes(ids.back()).size();
    if (bytes > kMaxDecodedBytes)
      tokens.reject(
          fmt::format("their text is longer than the limit of {} bytes", kMaxDecodedBytes));
    orRefuse(body.status());
  }
  const std::string text = orRefuse(model.decode(ids, /*skipSpecialTokens=*/false));
  return {{"prompt", text}, {"content", text}};
}

} // namespace attnrt::serve
