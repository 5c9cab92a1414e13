#include "attnrt/embedding.h"

#include "runtime/request/check.h"
#include "runtime/request/model_kind.h"
#include "runtime/request/reading.h"
#include "runtime/support/boundary.h"
#include "runtime/support/json_field.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ranges>

namespace attnrt {
namespace {

using Ids = std::vector<int32_t>;

constexpr std::array<std::string_view, 9> kKeys = {"input",  "dimensions", "prompt_name",
                                                   "prompt", "normalize",  "truncate",
                                                   "model",  "user",       "encoding_format"};

std::string readInstruction(const JsonField &body, const EmbeddingInfo &model) {
  const JsonField name = body["prompt_name"];
  if (body["prompt"] && name)
    name.reject("give that or 'prompt', not both");
  if (body["prompt"] || (!name && model.defaultPromptName.empty()))
    return body["prompt"].text("");
  if (const auto found = model.prompts.find(name.text(model.defaultPromptName));
      found != model.prompts.end())
    return found->second;
  name.reject(model.prompts.empty()
                  ? "the model has no named prompts; 'prompt' gives one's text"
                  : fmt::format("expected one of the model's: {}",
                                fmt::join(std::views::keys(model.prompts), ", ")));
  return "";
}

/// As sentence-transformers counts them: with a BOS, and without a special token at the end. It
/// must fit the context by itself, since it is encoded again with every input.
Result<int64_t> countInstructionTokens(const Model &model, const std::string &instruction,
                                       int64_t context) {
  if (instruction.empty())
    return 0;
  ATTN_ASSIGN(const Ids ids, model.encode(instruction, true, context));
  const bool endsSpecially =
      !ids.empty() && model.tokenBytes(ids.back(), /*skipSpecialTokens=*/true).empty();
  return std::ssize(ids) - (endsSpecially ? 1 : 0);
}

/// Cuts ids to the context, but for the first `before` and the last `after`.
void truncate(Ids &ids, int64_t before, int64_t after, const Model &model, int64_t context) {
  const int64_t excess = std::ssize(ids) - std::max(context, before + after);
  if (excess <= 0)
    return;
  const auto first =
      model.info().embedding->truncatesLeft ? ids.begin() + before : ids.end() - after - excess;
  ids.erase(first, first + excess);
}

/// The tokens that the tokenizer puts around a text stay, since the last may be the one pooled.
Result<Ids> encodeTruncated(const Model &model, const std::string &text, int64_t context) {
  ATTN_ASSIGN(const Ids bare, model.encode("a", false));
  ATTN_ASSIGN(const Ids framed, model.encode("a", true));
  const auto inside = std::ranges::search(framed, bare);
  ATTN_ASSIGN(Ids ids, model.encode(text));
  truncate(ids, inside.begin() - framed.begin(), framed.end() - inside.end(), model, context);
  return ids;
}

Result<Ids> readInput(const JsonField &input, const std::string &instruction, bool truncates,
                      const Model &model, int64_t context) {
  Ids ids;
  if (input.isText()) {
    const std::string text = instruction + input.text();
    ATTN_ASSIGN(ids, truncates ? encodeTruncated(model, text, context)
                               : model.encode(text, true, context));
  } else {
    ATTN_ASSIGN(ids, readIds(input));
    if (truncates)
      truncate(ids, 0, 0, model, context);
  }
  ATTN_TRY(checkPrompt(ids, model.info(), context));
  return ids;
}

/// One for each embedding. They are all texts, or all arrays of ids.
std::vector<JsonField> listInputs(const JsonField &body, size_t most) {
  const JsonField given = body["input"];
  std::vector<JsonField> inputs = {given};
  if (given.isArray() && given.element(0).exists() && !given.element(0).isNumber())
    inputs = given.elements(most);
  for (const JsonField &input : inputs)
    if (inputs.front().isText() ? !input.isText() : !input.isArray())
      input.reject("expected a string or an array of token ids, or an array of either");
  if (!inputs.empty() && inputs.front().isArray())
    for (const JsonField &key : {body["prompt"], body["prompt_name"]})
      if (key)
        key.reject("token ids are taken as given, so a prompt needs the input as text");
  return inputs;
}

Result<Task> readTask(const Model &model, const JsonField &body, const EmbeddingLimits &limits) {
  if (!model.info().embedding)
    return wrongKindOfModel(model.info());
  const EmbeddingInfo &info = *model.info().embedding;
  for (const std::string &key : body.keys())
    if (body[key] && std::ranges::count(kKeys, key) == 0)
      body[key].reject("a request for embeddings has no such key", "unknown_parameter");
  EmbeddingSettings settings = {.dimensions =
                                    body["dimensions"].integer({1, info.fullDimensions}, 0),
                                .normalise = body["normalize"].boolean(info.normalised)};
  const bool truncates = body["truncate"].boolean(false);
  const std::string instruction = readInstruction(body, info);
  const std::vector<JsonField> inputs = listInputs(body, limits.inputs);
  ATTN_TRY(body.status());
  if (inputs.front().isText()) {
    ATTN_ASSIGN(settings.instructionTokens,
                about("prompt", countInstructionTokens(model, instruction, limits.context)));
  }

  Task task = {.settings = {.maxTokens = 0, .embedding = settings}};
  for (const JsonField &input : inputs) {
    Result<Ids> ids =
        about("input", readInput(input, instruction, truncates, model, limits.context));
    if (!ids) {
      Error error = ids.error();
      if (error.parameter == "prompt" || error.parameter == "input")
        error = {fmt::format("'{}': {}{}", input.path(), error.message,
                             error.code == "context_length_exceeded" ? "; 'truncate' cuts it" : ""),
                 "input", error.code};
      return error;
    }
    task.prompts.push_back({*std::move(ids)});
  }
  return task;
}

} // namespace

Result<Task> readEmbeddingTask(const Model &model, const Json &body,
                               const EmbeddingLimits &limits) {
  return withoutExceptions([&] { return readTask(model, JsonField(body, ""), limits); });
}

} // namespace attnrt
