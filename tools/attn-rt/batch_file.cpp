#include "tools/attn-rt/batch_file.h"

#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/json.h"
#include "runtime/support/utf8.h"

#include <nlohmann/json.hpp>

#include <array>
#include <cmath>

namespace attnrt::tool {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{256} << 20;
constexpr size_t kMaxRequests = 1'000'000;

/// Settings that other engines take in a request. Ignoring one would change the answer, whereas
/// other keys, such as an id, are harmless.
constexpr std::array<std::pair<const char *, const char *>, 15> kMisplacedKeys = {{
    {"temperature", "--temperature"},
    {"top_k", "--top-k"},
    {"top_p", "--top-p"},
    {"min_p", "--min-p"},
    {"repetition_penalty", "--repetition-penalty"},
    {"frequency_penalty", "--repetition-penalty"},
    {"presence_penalty", "--repetition-penalty"},
    {"seed", "--seed"},
    {"stop", "--stop"},
    {"ignore_eos", "--ignore-eos"},
    {"max_new_tokens", R"("max_tokens")"},
    {"max_completion_tokens", R"("max_tokens")"},
    {"n_predict", R"("max_tokens")"},
    {"system", R"("messages")"},
    {"chat_template_kwargs", "--chat-variables"},
}};

/// More of them, for which there is no flag, each with the one value that changes nothing.
constexpr std::array<std::pair<const char *, const char *>, 8> kFixedKeys = {{
    {"n", "1"},
    {"best_of", "1"},
    {"logit_bias", "{}"},
    {"suffix", R"("")"},
    {"add_generation_prompt", "true"},
    {"continue_final_message", "false"},
    {"tool_choice", R"("auto")"},
    {"response_format", R"({"type": "text"})"},
}};

/// Null counts as absent, since that is how a table's empty cell is exported.
const Json *find(const Json &object, const char *key) {
  const auto entry = object.find(key);
  return entry == object.end() || entry->is_null() ? nullptr : &*entry;
}

/// Takes 16.0 too, which is what a column of whole numbers with gaps becomes.
std::optional<int32_t> asCount(const Json &value) {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number > std::numeric_limits<int32_t>::max() || number != std::floor(number))
    return std::nullopt;
  return static_cast<int32_t>(number);
}

/// A member of a valid JSON object as it was written, or empty. Parsing would sort the keys inside
/// it, and a template shows their order.
std::string sourceOf(std::string_view object, std::string_view key) {
  std::string_view found;
  size_t start = object.find('{') + 1;
  size_t colon = 0;
  int depth = 0;
  for (size_t offset = start; depth >= 0; ++offset) {
    const char byte = object[offset];
    if (byte == '"')
      while (object[++offset] != '"')
        offset += object[offset] == '\\' ? 1 : 0;
    depth += byte == '{' || byte == '[' ? 1 : byte == '}' || byte == ']' ? -1 : 0;
    if (depth == 0 && byte == ':')
      colon = offset;
    if ((depth == 0 && byte == ',') || depth < 0) {
      if (*parseJson(object.substr(start, colon - start), "") == key)
        found = object.substr(colon + 1, offset - colon - 1);
      start = offset + 1;
    }
  }
  return std::string(found);
}

Result<std::vector<int32_t>> parseMessages(const Json &object, std::string_view source,
                                           const ChatSetup &chat) {
  if (!chat.opening.messages.empty())
    return fail(R"(--system does not apply to "messages"; put the system message among them)");
  return chat.chatTemplate.encode(
      {.messagesJson = sourceOf(source, "messages"),
       .toolsJson = find(object, "tools") != nullptr ? sourceOf(source, "tools") : "",
       .variablesJson = chat.opening.variablesJson});
}

Result<std::vector<int32_t>> parsePrompt(const Json &object, std::string_view source,
                                         const BatchEncoder &encoder) {
  const Json *text = find(object, "prompt");
  const Json *tokens = find(object, "tokens");
  const Json *messages = find(object, "messages");
  if (const int count = (text != nullptr) + (tokens != nullptr) + (messages != nullptr); count != 1)
    return fail(R"(expected one of "prompt", "tokens" and "messages", found {})", count);
  if (messages != nullptr) {
    ATTN_TRY(encoder.chat);
    return parseMessages(object, source, *encoder.chat);
  }
  if (find(object, "tools") != nullptr)
    return fail(R"("tools" needs "messages")");
  if (text != nullptr) {
    if (!text->is_string())
      return fail(R"("prompt": expected a string, found {})", describeJson(*text));
    const auto &prompt = text->get_ref<const std::string &>();
    return encoder.promptsAreQuestions ? encoder.chat->encodeQuestion(prompt)
                                       : encoder.model.encode(prompt);
  }
  if (!tokens->is_array())
    return fail(R"("tokens": expected an array of ids, found {})", describeJson(*tokens));
  std::vector<int32_t> ids;
  for (const Json &token : *tokens) {
    const std::optional<int32_t> id = asCount(token);
    if (!id)
      return fail(R"("tokens": expected an id as token {}, found {})", ids.size() + 1,
                  describeJson(token));
    ids.push_back(*id);
  }
  return ids;
}

Status parseRequest(const Json &object, std::string_view source, const BatchEncoder &encoder,
                    Request &request) {
  if (!object.is_object())
    return fail(R"(expected one object a line, such as {{"prompt": "Hello"}}, found {})",
                describeJson(object));
  for (const auto &[key, instead] : kMisplacedKeys)
    if (find(object, key) != nullptr)
      return fail(R"("{}" is not supported in a request; use {} instead)", key, instead);
  for (const auto &[key, neutral] : kFixedKeys)
    if (const Json *value = find(object, key); value && *value != *parseJson(neutral, ""))
      return fail(R"("{}" is not supported in a request, unless it is {})", key, neutral);
  if (const Json *maxTokens = find(object, "max_tokens")) {
    const std::optional<int32_t> count = asCount(*maxTokens);
    if (!count)
      return fail(R"("max_tokens": expected a whole number from 0 to {}, found {})",
                  std::numeric_limits<int32_t>::max(), describeJson(*maxTokens));
    request.maxTokens = *count;
  }
  ATTN_ASSIGN(request.prompt, parsePrompt(object, source, encoder));
  return {};
}

} // namespace

Result<std::string> readBatchFile(const std::string &path) {
  return readTextFile(path, kMaxFileBytes);
}

Result<std::vector<BatchLine>> splitBatch(std::string_view text, const std::string &name) {
  // A lone CR ends lines only in a file without LF; elsewhere it is JSON's white space.
  const char lineEnd = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  std::vector<BatchLine> lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find(lineEnd));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with(kByteOrderMark)) // where files were joined
      line.remove_prefix(kByteOrderMark.size());
    if (line.find_first_not_of(" \t\r") == std::string_view::npos)
      continue;
    if (lines.size() == kMaxRequests)
      return fail("{}: there are more than {} requests; split the file", name, kMaxRequests);
    lines.push_back({number, line});
  }
  return lines;
}

Status parseBatchLine(const BatchLine &line, const std::string &name, const BatchEncoder &encoder,
                      Request &request) {
  ATTN_ASSIGN(const Json object, parseJson(line.text, name, {}, line.number));
  if (Status parsed = parseRequest(object, line.text, encoder, request); !parsed)
    return fail("{}:{}: {}", name, line.number, parsed.error().message);
  return {};
}

} // namespace attnrt::tool
