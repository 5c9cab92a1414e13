#include "tools/attn-rt/batch_request.h"

#include "attnrt/embedding.h"
#include "runtime/support/errors.h"
#include "runtime/support/json_field.h"
#include "tools/common/openai_reply.h"

#include <filesystem>

namespace attnrt::tool {

BatchRequest::BatchRequest(const BatchLine &line, const std::string &file, const TaskReader &reader,
                           int64_t context, bool promptIsMessage)
    : file_(file), number_(line.number), task_(Error()) {
  Result<Json> parsed = parseJson(line.text, file, {.keepLongIntegers = true}, line.number);
  if (!parsed) {
    task_ = parsed.error();
    return;
  }
  task_ = read(*std::move(parsed), reader, context, promptIsMessage);
  if (!task_)
    task_ = located(task_.error());
}

Result<Task> BatchRequest::read(Json line, const TaskReader &reader, int64_t context,
                                bool promptIsMessage) {
  const auto has = [&](const char *key) { return line.contains(key) && !line[key].is_null(); };
  for (const char *key : {"id", "custom_id"})
    if (has(key))
      ids_[key] = line[key];
  if (reader.model().info().embedding) {
    for (const char *key : {"id", "custom_id"})
      if (line.contains(key))
        line.erase(key);
    return readEmbeddingTask(reader.model(), line, {.context = context});
  }
  if (has("body") && !has("prompt") && !has("tokens") && !has("messages"))
    return readEnvelope(line, reader);
  if (promptIsMessage && has("prompt") && !has("messages")) {
    Json question = std::exchange(line["prompt"], nullptr);
    line["messages"] = Json::array({{{"role", "user"}, {"content", std::move(question)}}});
  }
  return reader.read(line, RequestForm::Row);
}

Result<Task> BatchRequest::readEnvelope(const Json &line, const TaskReader &reader) {
  const JsonField envelope(line, "");
  const JsonField url = envelope["url"];
  const JsonField body = envelope["body"];
  const std::string plan = std::filesystem::path(reader.model().info().path).stem();
  openAiModel_ = body.isObject() ? body["model"].text(plan) : plan;
  ids_ = {{"id", fmt::format("batch_req_{}", number_)}, {"custom_id", ids_["custom_id"]}};
  if (envelope["method"] && !envelope["method"].is("POST"))
    envelope["method"].reject(R"(expected "POST")");
  if (url && !url.is("/v1/chat/completions") && !url.is("/v1/completions"))
    url.reject(R"(expected "/v1/chat/completions" or "/v1/completions")");
  ATTN_TRY(envelope.status());
  const bool isChat = url ? url.is("/v1/chat/completions") : body.json()->contains("messages");
  return reader.read(*body.json(), isChat ? RequestForm::Chat : RequestForm::Completion);
}

Error BatchRequest::located(Error error) const {
  error.message = fmt::format("{}:{}: {}", file_, number_, error.message);
  return error;
}

std::string BatchRequest::answer(const RunReport &run, const Model &model) const {
  Json output = ids_;
  if (!openAiModel_) {
    output.update(model.info().embedding ? describeEmbeddings(run) : describe(run));
    return toText(output) + '\n';
  }
  const auto isCut = [](const Completion &each) { return each.reason == FinishReason::Cancelled; };
  if (std::ranges::any_of(run.choices, isCut))
    return failure(located({.message = "the batch was interrupted", .code = "batch_cancelled"}));
  output["response"] = {{"status_code", 200},
                        {"request_id", ids_["id"]},
                        {"body", Reply(*task_, model, *openAiModel_).whole(run.choices)}};
  output["error"] = nullptr;
  return toText(output) + '\n';
}

std::string BatchRequest::failure(const Error &error) const {
  Json output = ids_;
  Json details = {{"line", number_}, {"message", error.message}};
  if (openAiModel_) {
    output["response"] = nullptr;
    details["code"] = error.code.empty() ? "invalid_request" : error.code;
  }
  output["error"] = std::move(details);
  return toText(output) + '\n';
}

} // namespace attnrt::tool
