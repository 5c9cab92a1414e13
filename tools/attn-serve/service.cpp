#include "tools/attn-serve/service.h"

#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"
#include "tools/attn-serve/completions.h"
#include "tools/attn-serve/embeddings.h"
#include "tools/attn-serve/messages.h"
#include "tools/attn-serve/page.h"
#include "tools/attn-serve/responses.h"
#include "tools/attn-serve/tokens.h"
#include "tools/common/console.h"

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>

namespace attnrt::serve {
namespace {

constexpr JsonLimits kBodyLimits = {
    .maxBytes = kMaxBodyBytes, .maxValues = int64_t{1} << 20, .keepLongIntegers = true};
constexpr std::chrono::seconds kLongestSilence{5};

/// The routes that generate.
constexpr std::pair<std::string_view, AnswerFactory *> kAnswers[] = {
    {"/v1/chat/completions", answerChat},
    {"/v1/completions", answerCompletion},
    {"/v1/responses", answerResponse},
    {"/v1/messages", answerMessage}};

/// Those that need only the tokenizer.
constexpr std::pair<std::string_view, Json (*)(const Json &, const ServedModel &)> kLookUps[] = {
    {"/v1/responses/input_tokens", countResponseTokens},
    {"/v1/messages/count_tokens", countMessageTokens},
    {"/tokenize", tokenize},
    {"/detokenize", detokenize}};
/// Their replies can hold a value for each byte of the body.
constexpr int64_t kLookUpWeight = 8;

void requireMethod(Call &call, std::string_view method) {
  const HttpRequest &request = call.request;
  if (request.method == method || (request.method == "HEAD" && method == "GET"))
    return;
  call.headers["Allow"] = method == "GET" ? "GET, HEAD" : method;
  throw ApiError{
      405, fmt::format("{} takes {}, not {}", quote(request.path), method, quote(request.method))};
}

/// Until every choice has ended. If the task streams, its events are sent as they come.
void follow(Job &job, Answer &answer, Call &call) {
  auto lastWrite = std::chrono::steady_clock::now();
  while (!job.finished()) {
    std::string events;
    job.advance([&](size_t choice, const Piece &piece, const Completion *end) {
      events += answer.progress(choice, piece, end);
    });
    const auto now = std::chrono::steady_clock::now();
    if (answer.task.stream && (!events.empty() || now - lastWrite >= kLongestSilence)) {
      call.write(events.empty() ? answer.heartbeat() : events);
      lastWrite = now;
    }
  }
}

} // namespace

Result<std::unique_ptr<Service>> Service::open(const Options &options) {
  ATTN_ASSIGN(const Model model, Model::open(options.plan));
  tool::warnOfDoubtfulUse(model.info(), options.engine);
  ATTN_ASSIGN(StreamingEngine engine, StreamingEngine::create(model, options.engine));
  if (const auto &placement = engine.engine().placement())
    tool::writeNote(toString(*placement));
  const ClientLimits limits = {.choices = std::min(options.maxRequests, ClientLimits().choices)};
  ATTN_ASSIGN(TaskReader reader,
              options.requests.reader(model, engine.engine().options().context, limits));
  if (const Result<ChatTemplate> &chatTemplate = reader.chatTemplate();
      !chatTemplate && !model.info().embedding)
    tool::warn(fmt::format("/v1/chat/completions will not work: {}", chatTemplate.error().message));
  return std::unique_ptr<Service>(new Service(std::move(reader), std::move(engine), options));
}

Service::Service(TaskReader reader, StreamingEngine engine, const Options &options)
    : model_{std::move(reader), options.modelName, engine.engine().options().context},
      started_(std::time(nullptr)),
      queue_{.capacity = options.maxRequests, .engine = std::move(engine)} {}

Json Service::describeModel(const Call &call) const {
  if (call.isAnthropics())
    return {{"id", model_.name},
            {"type", "model"},
            {"display_name", model_.name},
            {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(started_))},
            {"lifecycle", "active"},
            {"max_input_tokens", model_.context}};
  return {{"id", model_.name},
          {"object", "model"},
          {"created", started_},
          {"owned_by", "attnc"},
          {"max_model_len", model_.context}};
}

Json Service::listModels(const Call &call) const {
  Json list = call.isAnthropics()
                  ? Json{{"has_more", false}, {"first_id", model_.name}, {"last_id", model_.name}}
                  : Json{{"object", "list"}};
  list["data"].push_back(describeModel(call));
  return list;
}

void Service::checkHealth(Call &call) const {
  requireMethod(call, "GET");
  if (const Status health = engine().health(); !health) {
    // The cause names the server's files, and this route needs no key.
    call.fault = health.error().message;
    throw ApiError{503, "the model can no longer run, and the server must be restarted; its log "
                        "has the cause"};
  }
  call.respond(200, toText({{"status", "ok"}}));
}

template <class Use>
auto Service::withBody(Call &call, int64_t weight, const Use &use) {
  requireMethod(call, "POST");
  const HttpBody body = call.readBody();
  const Budget::Lease turn =
      parsedBytes_.take(std::min(weight * std::ssize(body.text), kMaxBodyBytes));
  const Result<Json> json = parseJson(body.text, "body", kBodyLimits);
  if (!json)
    throw ApiError{.message = json.error().message, .code = "invalid_json"};
  return use(*json);
}

void Service::route(Call &call) {
  const std::string &path = call.request.path;
  for (const auto &each : kAnswers)
    if (path == each.first)
      return generate(
          call, withBody(call, 1, [&](const Json &body) { return each.second(body, model_); }));
  for (const auto &each : kLookUps)
    if (path == each.first)
      return call.respond(200, withBody(call, kLookUpWeight, [&](const Json &body) {
                            return toText(each.second(body, model_));
                          }));
  if (path == "/v1/embeddings")
    return embed(call);

  const auto get = [&](const std::string &body, const char *type = kJsonType) {
    requireMethod(call, "GET");
    call.respond(200, body, type);
  };
  if (path == "/") {
    requireMethod(call, "GET");
    return sendChatPage(call);
  }
  if (path == "/health")
    return checkHealth(call);
  if (path == "/metrics")
    return get(queue_.metrics.render(engine()), "text/plain; version=0.0.4; charset=utf-8");
  if (path == "/v1/models")
    return get(toText(listModels(call)));
  if (path == "/v1/models/" + model_.name)
    return get(toText(describeModel(call)));
  if (path.starts_with("/v1/models/"))
    throw ApiError{404, fmt::format("the only model is {}", quote(model_.name)), "model",
                   "model_not_found"};
  if (path.starts_with("/v1/responses/"))
    throw ApiError{404, "the server stores no responses"};
  throw ApiError{
      404, fmt::format("there is nothing at {}; the routes are /v1/chat/completions, "
                       "/v1/completions, /v1/responses, /v1/messages, /v1/embeddings, "
                       "/v1/models, /tokenize, /detokenize, /health, /metrics and a chat page at /",
                       quote(path))};
}

void Service::generate(Call &call, const std::shared_ptr<Answer> &answer) {
  Task &task = answer->task;
  Job job(task, queue_, call);
  try {
    if (task.stream) {
      call.beginEvents(answer);
      call.write(answer->opening());
    }
    follow(job, *answer, call);
  } catch (const ApiError &) {
    if (engine().health())
      call.usage.emplace(task, job.end());
    throw;
  }
  const std::vector<Completion> completions = job.end();
  call.usage.emplace(task, completions);
  if (task.stream)
    call.write(answer->closing(completions));
  else
    call.respond(200, answer->whole(completions));
}

/// A request may have more inputs than the queue has places, so they go in by turns.
void Service::embed(Call &call) {
  const EmbeddingRequest request =
      withBody(call, 1, [&](const Json &body) { return EmbeddingRequest(body, model_); });
  const auto atOnce = static_cast<size_t>(std::clamp<int64_t>(queue_.capacity / 4, 1, 64));
  std::vector<Completion> completions;
  for (std::span inputs = request.task.prompts; !inputs.empty();) {
    const std::span some = inputs.first(std::min(atOnce, inputs.size()));
    inputs = inputs.subspan(some.size());
    Task turn = {.prompts = {some.begin(), some.end()}, .settings = request.task.settings};
    Job job(turn, queue_, call);
    while (!job.finished())
      job.advance({});
    std::ranges::move(job.end(), std::back_inserter(completions));
  }
  call.usage.emplace(request.task, completions);
  call.respond(200, request.reply(completions, model_));
}

} // namespace attnrt::serve
