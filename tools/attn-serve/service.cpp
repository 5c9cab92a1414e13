#include "tools/attn-serve/service.h"

#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"
#include "tools/common/console.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>

namespace attnrt::serve {
namespace {

constexpr JsonLimits kBodyLimits = {.maxBytes = kMaxBodyBytes, .maxValues = int64_t{1} << 20};

void requireMethod(Call &call, std::string_view method) {
  const HttpRequest &request = call.request;
  if (request.method == method || (request.method == "HEAD" && method == "GET"))
    return;
  call.headers["Allow"] = method == "GET" ? "GET, HEAD" : method;
  throw ApiError{
      405, fmt::format("{} takes {}, not {}", quote(request.path), method, quote(request.method))};
}

/// Until every choice has ended. If the task streams, its chunks are sent as they come.
void follow(Job &job, tool::Reply &reply, Call &call) {
  while (!job.finished()) {
    std::string events;
    job.advance([&](size_t choice, const Piece &piece, const Completion *end) {
      for (const Json &chunk : reply.chunks(choice, piece, end))
        events += eventOf(toText(chunk));
    });
    call.write(events);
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
  if (const Result<ChatTemplate> &chatTemplate = reader.chatTemplate(); !chatTemplate)
    tool::warn(fmt::format("/v1/chat/completions will not work: {}", chatTemplate.error().message));
  return std::unique_ptr<Service>(new Service(std::move(reader), std::move(engine), options));
}

Service::Service(TaskReader reader, StreamingEngine engine, const Options &options)
    : reader_(std::move(reader)), modelName_(options.modelName), started_(std::time(nullptr)),
      queue_{.capacity = options.maxRequests, .engine = std::move(engine)} {}

Json Service::describeModel() const {
  return {{"id", modelName_},
          {"object", "model"},
          {"created", started_},
          {"owned_by", "attnc"},
          {"max_model_len", engine().options().context}};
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

void Service::route(Call &call) {
  const std::string &path = call.request.path;
  const auto get = [&](const std::string &body, const char *type = kJsonType) {
    requireMethod(call, "GET");
    call.respond(200, body, type);
  };
  if (path == "/v1/chat/completions")
    return complete(RequestForm::Chat, call);
  if (path == "/v1/completions")
    return complete(RequestForm::Completion, call);
  if (path == "/health")
    return checkHealth(call);
  if (path == "/metrics")
    return get(queue_.metrics.render(engine()), "text/plain; version=0.0.4; charset=utf-8");
  if (path == "/v1/models")
    return get(toText({{"object", "list"}, {"data", Json::array({describeModel()})}}));
  if (path == "/v1/models/" + modelName_)
    return get(toText(describeModel()));
  if (path.starts_with("/v1/models/"))
    throw ApiError{404, fmt::format("the only model is {}", quote(modelName_)), "model",
                   "model_not_found"};
  throw ApiError{404, fmt::format("there is nothing at {}; the routes are /v1/chat/completions, "
                                  "/v1/completions, /v1/models, /health and /metrics",
                                  quote(path))};
}

Task Service::receiveTask(RequestForm form, Call &call) {
  const HttpBody body = call.readBody();
  const Budget::Lease turn = parsedBytes_.take(std::ssize(body.text));
  const Result<Json> json = parseJson(body.text, "body", kBodyLimits);
  if (!json)
    throw ApiError{.message = json.error().message, .code = "invalid_json"};
  Result<Task> task = reader_.read(*json, form);
  if (!task)
    throw tool::refusalOf(task.error());
  return *std::move(task);
}

void Service::complete(RequestForm form, Call &call) {
  requireMethod(call, "POST");
  Task task = receiveTask(form, call);
  tool::Reply reply(task, reader_.model(), modelName_);
  Job job(task, queue_, call.socket());
  try {
    if (task.stream)
      call.beginEvents();
    follow(job, reply, call);
  } catch (const ApiError &error) {
    call.usage.emplace(task, job.end());
    if (error.status == 500) // the engine's, which knows no text
      call.fault = error.message;
    throw;
  }
  const std::vector<Completion> completions = job.end();
  call.usage.emplace(task, completions);
  if (!task.stream)
    return call.respond(200, reply.wholeText(completions));
  call.write((task.streamUsage ? eventOf(toText(reply.usageChunk(completions))) : "") +
             eventOf("[DONE]"));
}

} // namespace attnrt::serve
