#include "tools/attn-serve/service.h"

#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/utf8.h"
#include "tools/attn-serve/reply.h"
#include "tools/common/console.h"

#include <algorithm>
#include <ctime>

namespace attnrt::serve {
namespace {

constexpr int64_t kMaxChoices = 128;

void requireMethod(const HttpRequest &request, std::string_view method) {
  if (request.method != method && !(request.method == "HEAD" && method == "GET"))
    throw ApiError{405, fmt::format("{} takes {}, not {}", quote(request.path), method,
                                    quote(request.method))};
}

Result<ChatTemplate> readChatTemplate(const Model &model, const std::string &path) {
  ATTN_ASSIGN(const std::string source, readTextFile(path, kMaxChatTemplateBytes));
  return ChatTemplate::create(model, source, path);
}

} // namespace

Result<std::unique_ptr<Service>> Service::open(const Options &options) {
  ATTN_ASSIGN(const Model model, Model::open(options.plan));
  tool::warnOfDoubtfulUse(model.info(), options.engine);
  Result<ChatTemplate> chatTemplate = options.chatTemplateFile.empty()
                                          ? ChatTemplate::create(model)
                                          : readChatTemplate(model, options.chatTemplateFile);
  if (!options.chatTemplateFile.empty())
    ATTN_TRY(chatTemplate);
  if (!chatTemplate)
    tool::warn(fmt::format("/v1/chat/completions will not work: {}", chatTemplate.error().message));
  ATTN_ASSIGN(Engine engine, Engine::create(model, options.engine));
  if (const auto &placement = engine.placement())
    tool::writeNote(toString(*placement));
  ServedModel served = {.model = model,
                        .chatTemplate = std::move(chatTemplate),
                        .name = options.modelName,
                        .context = engine.options().context,
                        .mostChoices = std::min(options.maxRequests, kMaxChoices)};
  return std::unique_ptr<Service>(new Service(std::move(served), std::move(engine), options));
}

Service::Service(ServedModel served, Engine engine, const Options &options)
    : served_(std::move(served)), modelJson_(modelJson(served_, std::time(nullptr))),
      queue_(std::move(engine), options.maxRequests) {}

void Service::route(Call &call) {
  const std::string &path = call.request.path;
  if (path == "/v1/chat/completions")
    return complete(Endpoint::Chat, call);
  if (path == "/v1/completions")
    return complete(Endpoint::Completions, call);

  const auto get = [&](const std::string &body, const char *type = kJsonType) {
    requireMethod(call.request, "GET");
    call.respond(200, body, type);
  };
  if (path == "/health")
    return get(R"({"status":"ok"})");
  if (path == "/metrics")
    return get(queue_.metrics.render(queue_.thread.engine()),
               "text/plain; version=0.0.4; charset=utf-8");
  if (path == "/v1/models")
    return get(fmt::format(R"({{"object":"list","data":[{}]}})", modelJson_));
  if (path == "/v1/models/" + served_.name)
    return get(modelJson_);
  if (path.starts_with("/v1/models/"))
    throw ApiError{404, fmt::format("the only model is {}", quote(served_.name)), "model",
                   "model_not_found"};
  throw ApiError{404, fmt::format("there is nothing at {}; the routes are /v1/chat/completions, "
                                  "/v1/completions, /v1/models, /health and /metrics",
                                  quote(path))};
}

Task Service::receiveTask(Endpoint endpoint, Call &call) {
  const HttpBody body = call.readBody();
  const Budget::Lease turn = parsedBytes_.take(std::ssize(body.text));
  return readTask(endpoint, body.text, served_);
}

void Service::complete(Endpoint endpoint, Call &call) {
  requireMethod(call.request, "POST");
  const Task task = receiveTask(endpoint, call);
  Reply reply(task, served_);
  Job job(task, served_.model.info(), queue_);
  if (task.stream) {
    call.beginEvents();
    while (!job.finished())
      call.write(reply.events(job.next(call.socket())));
    call.write(reply.lastEvents());
  } else {
    std::vector<Progress> choices(task.choices());
    while (!job.finished())
      for (size_t i = 0; Progress &progress : job.next(call.socket()))
        if (Progress &whole = choices[i++]; !progress.empty())
          whole.append(std::move(progress));
    call.respond(200, reply.whole(choices));
  }
  call.usage = reply.tokens();
}

} // namespace attnrt::serve
