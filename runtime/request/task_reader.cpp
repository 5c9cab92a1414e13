#include "attnrt/task.h"

#include "runtime/request/answer_form.h"
#include "runtime/request/check.h"
#include "runtime/request/foreign_keys.h"
#include "runtime/request/option_table.h"
#include "runtime/request/reading.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <mutex>

namespace attnrt {
namespace {

constexpr size_t kMaxClientBiases = 1024;

int64_t defaultMaxTokens(RequestForm form) {
  if (form == RequestForm::Chat)
    return kNoTokenLimit;
  return form == RequestForm::Completion ? 16 : Request().maxTokens;
}

/// Puts the system message before the others.
Result<Conversation> withSystem(Conversation conversation, std::optional<std::string> system) {
  if (!system)
    return conversation;
  if (conversation.messagesJson.empty()) {
    conversation.messages.insert(conversation.messages.begin(), {"system", *std::move(system)});
    return conversation;
  }
  ATTN_ASSIGN(Json messages, parseJson(conversation.messagesJson, "messages", kRequestLimits));
  if (messages.is_array())
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", *std::move(system)}});
  conversation.messagesJson = toText(messages);
  return conversation;
}

/// A request with no limit on its tokens gets the one that keeps it within the server's.
Status limitLogprobs(Task &task, int64_t most, int64_t context) {
  Request &settings = task.settings;
  const auto entries = [&](const std::optional<int64_t> &top) {
    return top ? (*top + 1) * static_cast<int64_t>(task.choicesPerPrompt) : 0;
  };
  int64_t ofPrompts = 0;
  int64_t ofAnswers = 0;
  for (const Prompt &prompt : task.prompts) {
    const int64_t length = std::ssize(prompt.ids);
    ofPrompts += length * entries(settings.promptLogprobs);
    ofAnswers += std::min(settings.maxTokens, context - length) * entries(settings.logprobs);
  }
  if (ofPrompts + ofAnswers <= most)
    return {};
  if (const int64_t aToken = entries(settings.logprobs) * std::ssize(task.prompts);
      settings.maxTokens == kNoTokenLimit && ofPrompts + aToken <= most) {
    settings.maxTokens = (most - ofPrompts) / aToken;
    return {};
  }
  return Error{
      fmt::format("the reply could hold {} log-probabilities, but the limit is {}; ask for "
                  "fewer choices, tokens or alternatives",
                  ofPrompts + ofAnswers, most),
      "logprobs", "invalid_value"};
}

} // namespace

class TaskReader::Parts {
public:
  Parts(Model given, Setup setup)
      : model(std::move(given)), defaults(setup.defaults.value_or(RequestOptions(model.info()))),
        context_(setup.context), limits_(setup.limits), grammars_(model),
        template_(std::move(setup.chatTemplate)) {}
  Parts(const Parts &other, ChatTemplate chatTemplate)
      : model(other.model), defaults(other.defaults), context_(other.context_),
        limits_(other.limits_), grammars_(other.grammars_), template_(std::move(chatTemplate)) {}

  const Result<ChatTemplate> &chatTemplate() const {
    std::call_once(parsed_, [&] {
      if (!template_)
        template_ = ChatTemplate::create(model);
    });
    return *template_;
  }

  Result<RequestOptions> optionsOf(const JsonField &body, RequestForm form) const;
  Result<std::vector<Prompt>> promptsOf(const JsonField &body, RequestForm form,
                                        int64_t choicesPerPrompt) const;
  Result<Prompt> promptOf(std::string text) const;
  Result<Prompt> promptOf(std::vector<int32_t> ids, bool needsText) const;
  Result<Task> chat(RequestOptions options, RequestForm form) const;
  Result<Task> taskOf(RequestOptions options, std::vector<Prompt> prompts, RequestForm form,
                      bool isChat = false) const;

  const Model model;
  const RequestOptions defaults;

private:
  Result<Prompt> promptOf(const JsonField &field, bool needsText) const;
  void checkClient(const JsonField &body, const RequestOptions &options) const;

  const int64_t context_;
  const std::optional<ClientLimits> limits_;
  const grammar::Compiler grammars_;
  mutable std::once_flag parsed_;
  mutable std::optional<Result<ChatTemplate>> template_;
};

Result<RequestOptions> TaskReader::Parts::optionsOf(const JsonField &body, RequestForm form) const {
  if (!body.isObject())
    return Error{fmt::format(R"(expected an object, such as {{"prompt": "Hello"}}, found {})",
                             describeJson(*body.json())),
                 "", "invalid_type"};
  RequestOptions options = defaults;
  const JsonField messages = body["messages"];
  const JsonField role = messages.isArray() ? messages.element(0) : messages;
  if (role.isObject() && (role["role"].is("system") || role["role"].is("developer")))
    options.system.reset();
  readOptions(body, options, limits_.has_value());
  checkKeys(body, form, options);
  if (limits_)
    checkClient(body, options);
  if (form == RequestForm::Chat && !messages)
    messages.reject("expected an array of messages");
  if (messages && body["echo"].boolean(false))
    body["echo"].reject("a conversation cannot be echoed", "unsupported_parameter");
  ATTN_TRY(body.status());
  if (messages)
    options.conversation.messagesJson = toText(*messages.json());
  return options;
}

void TaskReader::Parts::checkClient(const JsonField &body, const RequestOptions &options) const {
  if (options.choicesPerPrompt > limits_->choices)
    body["n"].reject(fmt::format("expected at most {}", limits_->choices));
  if (options.request.sampling->logitBiases.size() > kMaxClientBiases)
    body["logit_bias"].reject(fmt::format("expected at most {} ids", kMaxClientBiases));
  // What a client's users write is the operator's to trust.
  if (options.conversation.trustSpecialTokens && !defaults.conversation.trustSpecialTokens)
    body["trust_special_tokens"].reject("the server was not started with --trust-special-tokens",
                                        "unsupported_parameter");
}

Result<Prompt> TaskReader::Parts::promptOf(std::string text) const {
  ATTN_ASSIGN(std::vector<int32_t> ids, model.encode(text, true, context_));
  ATTN_TRY(checkPrompt(ids, model.info(), context_));
  return Prompt{std::move(ids), std::move(text)};
}

Result<Prompt> TaskReader::Parts::promptOf(std::vector<int32_t> ids, bool needsText) const {
  ATTN_TRY(checkPrompt(ids, model.info(), context_));
  Prompt prompt = {std::move(ids)};
  if (needsText && model.info().hasTokenizer) {
    ATTN_ASSIGN(prompt.text, model.decode(prompt.ids));
  } else if (needsText) {
    prompt.text = fmt::format("{},", fmt::join(prompt.ids, ","));
  }
  return prompt;
}

Result<Prompt> TaskReader::Parts::promptOf(const JsonField &field, bool needsText) const {
  if (field.isText() && field.path() != "tokens")
    return promptOf(field.text());
  if (!field.isArray()) {
    field.reject(field.path() == "tokens" ? "expected an array of token ids"
                                          : "expected a string or an array of token ids");
    return field.status().error();
  }
  ATTN_ASSIGN(std::vector<int32_t> ids, readIds(field));
  return promptOf(std::move(ids), needsText);
}

Result<std::vector<Prompt>> TaskReader::Parts::promptsOf(const JsonField &body, RequestForm form,
                                                         int64_t choicesPerPrompt) const {
  const JsonField given = body["tokens"] ? body["tokens"] : body["prompt"];
  std::vector<JsonField> fields = {given};
  if (form == RequestForm::Completion && given.isArray() && given.element(0) &&
      !given.element(0).isNumber())
    fields = given.elements(limits_ ? limits_->choices / choicesPerPrompt : SIZE_MAX);
  ATTN_TRY(body.status());
  // OpenAI's offsets count from the prompt's start.
  const bool needsText = form == RequestForm::Completion || body["echo"].boolean(defaults.echo);
  std::vector<Prompt> prompts;
  for (const JsonField &field : fields) {
    ATTN_ASSIGN(prompts.emplace_back(), about(given.path(), promptOf(field, needsText)));
  }
  return prompts;
}

Result<Task> TaskReader::Parts::chat(RequestOptions options, RequestForm form) const {
  ATTN_TRY(about("messages", chatTemplate()));
  options.request.startsMessage = !options.conversation.continueFinalMessage;
  options.echo = false;
  ATTN_ASSIGN(const Conversation conversation,
              withSystem(std::move(options.conversation), std::move(options.system)));
  ATTN_ASSIGN(std::vector<int32_t> ids,
              about("messages", chatTemplate()->encode(conversation, context_)));
  ATTN_ASSIGN(Prompt prompt, about("messages", promptOf(std::move(ids), false)));
  options.conversation = {.toolsJson = conversation.toolsJson};
  return taskOf(std::move(options), {std::move(prompt)}, form, /*isChat=*/true);
}

Result<Task> TaskReader::Parts::taskOf(RequestOptions options, std::vector<Prompt> prompts,
                                       RequestForm form, bool isChat) const {
  Task task = {.isChat = isChat,
               .prompts = std::move(prompts),
               .choicesPerPrompt = static_cast<size_t>(options.choicesPerPrompt),
               .settings = std::move(options.request),
               .echo = options.echo,
               .stream = options.stream,
               .streamUsage = options.streamUsage};
  Request &settings = task.settings;
  settings.maxTokens =
      options.maxTokens.value_or(std::max(defaultMaxTokens(form), settings.minTokens));
  if (task.echo && settings.logprobs)
    settings.promptLogprobs = settings.logprobs;
  ATTN_TRY(checkSettings(settings, model.info()));
  if (settings.minTokens > settings.maxTokens)
    return Error{fmt::format("'min_tokens' is {}; expected at most 'max_tokens', which is {}",
                             settings.minTokens, settings.maxTokens),
                 "min_tokens", "invalid_value"};
  if (limits_)
    ATTN_TRY(limitLogprobs(task, limits_->logprobs, context_));
  const bool hasTools = !options.conversation.toolsJson.empty();
  ATTN_TRY(shapeAnswer(task, options,
                       isChat ? chatTemplate()->answerStyle(hasTools) : AnswerStyle(), model,
                       grammars_));
  return task;
}

TaskReader::TaskReader(Model model, Setup setup)
    : parts_(std::make_shared<Parts>(std::move(model), std::move(setup))) {}

const Model &TaskReader::model() const { return parts_->model; }
const Result<ChatTemplate> &TaskReader::chatTemplate() const { return parts_->chatTemplate(); }
const RequestOptions &TaskReader::defaults() const { return parts_->defaults; }

TaskReader TaskReader::withChatTemplate(ChatTemplate chatTemplate) const {
  return TaskReader(std::make_shared<Parts>(*parts_, std::move(chatTemplate)));
}

Result<Task> TaskReader::read(const Json &json, RequestForm form) const {
  return withoutExceptions([&]() -> Result<Task> {
    const JsonField body(json, "");
    ATTN_ASSIGN(RequestOptions options, parts_->optionsOf(body, form));
    const int sources = !!body["prompt"] + !!body["tokens"] + !!body["messages"];
    if (sources != 1 && form != RequestForm::Completion)
      return fail(R"(expected one of "prompt", "tokens" and "messages", found {})", sources);
    if (body["messages"])
      return parts_->chat(std::move(options), form);
    ATTN_ASSIGN(auto prompts, parts_->promptsOf(body, form, options.choicesPerPrompt));
    return parts_->taskOf(std::move(options), std::move(prompts), form);
  });
}

Result<std::string> TaskReader::render(const Json &json) const {
  return withoutExceptions([&]() -> Result<std::string> {
    ATTN_ASSIGN(RequestOptions options, parts_->optionsOf(JsonField(json, ""), RequestForm::Plain));
    ATTN_TRY(chatTemplate());
    ATTN_ASSIGN(const Conversation conversation,
                withSystem(std::move(options.conversation), std::move(options.system)));
    return chatTemplate()->render(conversation);
  });
}

Result<std::vector<int32_t>> TaskReader::encode(const Json &json, int64_t mostTokens) const {
  return withoutExceptions([&]() -> Result<std::vector<int32_t>> {
    ATTN_ASSIGN(RequestOptions options, parts_->optionsOf(JsonField(json, ""), RequestForm::Chat));
    ATTN_TRY(about("messages", chatTemplate()));
    ATTN_ASSIGN(const Conversation conversation,
                withSystem(std::move(options.conversation), std::move(options.system)));
    return about("messages", chatTemplate()->encode(conversation, mostTokens));
  });
}

Result<Task> TaskReader::complete(RequestOptions options, std::string text) const {
  ATTN_ASSIGN(Prompt prompt, parts_->promptOf(std::move(text)));
  return parts_->taskOf(std::move(options), {std::move(prompt)}, RequestForm::Plain);
}

Result<Task> TaskReader::complete(RequestOptions options, std::vector<int32_t> ids) const {
  ATTN_ASSIGN(Prompt prompt, parts_->promptOf(std::move(ids), options.echo));
  return parts_->taskOf(std::move(options), {std::move(prompt)}, RequestForm::Plain);
}

Result<Task> TaskReader::chat(RequestOptions options) const {
  return parts_->chat(std::move(options), RequestForm::Plain);
}

Request Task::requestFor(size_t choice) const {
  Request request = settings;
  request.prompt = promptOf(choice).ids;
  if (echo)
    request.echo = promptOf(choice).text;
  if (request.sampling && request.sampling->seed)
    *request.sampling->seed += choice % choicesPerPrompt;
  return request;
}

} // namespace attnrt
