#pragma once

#include "attnrt/chat.h"
#include "attnrt/model.h"
#include "attnrt/request.h"

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

// What a front end asks for, from its options to the engine's requests. See docs/requests.md.
namespace attnrt {

/// What an answer's text must be. See docs/structured-output.md.
struct OutputForm {
  enum class Kind : uint8_t { Free, JsonSchema, Regex, Grammar, Choice };
  Kind kind = Kind::Free;
  /// The choices are a JSON array of strings.
  std::string source;
  /// Where the request gave it, for errors.
  std::string parameter;
};

struct ToolChoice {
  enum class Mode : uint8_t { Auto, None, Required };
  Mode mode = Mode::Auto;
  /// The tools that may be called; without any, all may.
  std::vector<std::string> names;
  /// It names one tool, to be called once.
  bool once = false;
};

/// All that a request may say beside its prompt.
struct RequestOptions {
  /// With the checkpoint's sampling.
  explicit RequestOptions(const ModelInfo &model) : request{.sampling = model.sampling} {}

  /// Sets the options that a JSON object names, and keeps the others.
  Status set(const nlohmann::ordered_json &options);

  /// Has sampling. Its maxTokens is not used.
  Request request;
  /// Without one, the form of the request decides.
  std::optional<int64_t> maxTokens;
  int64_t choicesPerPrompt = 1;
  bool echo = false;

  Conversation conversation;
  /// A message to put first.
  std::optional<std::string> system;

  OutputForm output;
  ToolChoice toolChoice;
  bool parallelToolCalls = true;
  /// Leaves reasoning and calls in the text, as the model writes them.
  bool rawText = false;

  bool stream = false;
  bool streamUsage = false;
};

struct Prompt {
  std::vector<int32_t> ids;
  /// Empty for a conversation. Without a tokenizer it is the ids, each with a comma.
  std::string text;
};

/// Prompts and options that have been checked. It becomes a request for each choice.
struct Task {
  bool isChat = false;
  std::vector<Prompt> prompts;
  size_t choicesPerPrompt = 1;
  /// Without a prompt. Callbacks set here go to every choice.
  Request settings;
  bool echo = false;
  bool stream = false;
  bool streamUsage = false;
  /// The names of OpenAI's custom tools, whose calls have one argument, "input".
  std::vector<std::string> customTools;

  size_t choices() const { return prompts.size() * choicesPerPrompt; }
  const Prompt &promptOf(size_t choice) const { return prompts[choice / choicesPerPrompt]; }
  Request requestFor(size_t choice) const;
};

enum class RequestForm : uint8_t {
  /// OpenAI's two.
  Completion,
  Chat,
  /// One of "prompt", "tokens" and "messages".
  Plain,
  /// The same in a row of data, whose other keys are ignored unless they are known to matter.
  Row
};

/// What a server allows clients that it does not trust. They also get OpenAI's narrower ranges.
struct ClientLimits {
  int64_t choices = 128;
  /// Over all choices, alternatives included.
  int64_t logprobs = int64_t{1} << 20;
};

/// The one way from options and text to a task. Copies share it, on any threads.
///
/// Errors name the parameter, and have OpenAI's codes; "server_error" is no fault of the request's.
class TaskReader {
public:
  struct Setup {
    /// The engine's.
    int64_t context = 0;
    /// For what a request leaves out. Their system message is for conversations without one.
    std::optional<RequestOptions> defaults;
    /// Instead of the checkpoint's.
    std::optional<ChatTemplate> chatTemplate;
    std::optional<ClientLimits> limits;
  };
  TaskReader(Model model, Setup setup);

  const Model &model() const;
  /// The checkpoint's is parsed on first use, and a failure matters only to conversations.
  const Result<ChatTemplate> &chatTemplate() const;
  const RequestOptions &defaults() const;
  /// The same reader with another template.
  TaskReader withChatTemplate(ChatTemplate chatTemplate) const;

  Result<Task> read(const nlohmann::ordered_json &body, RequestForm form) const;
  /// The prompt that a body of messages would have, as text.
  Result<std::string> render(const nlohmann::ordered_json &body) const;
  /// The same as ids, for RequestForm::Chat, with `mostTokens` in place of the context.
  Result<std::vector<int32_t>> encode(const nlohmann::ordered_json &body, int64_t mostTokens) const;

  /// For a prompt or a conversation that is not JSON.
  Result<Task> complete(RequestOptions options, std::string text) const;
  Result<Task> complete(RequestOptions options, std::vector<int32_t> ids) const;
  Result<Task> chat(RequestOptions options) const;

private:
  class Parts;
  explicit TaskReader(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

} // namespace attnrt
