#pragma once

#include "attnrt/stream.h"
#include "runtime/support/json.h"

#include <span>
#include <string>
#include <vector>

// What OpenAI's API answers, whether a server sends it or a batch writes it.
namespace attnrt::tool {

/// Why a request was not served.
struct ApiError {
  /// HTTP's, which the batch form gives too.
  int status = 400;
  std::string message;
  /// The parameter at fault and a name for the cause, if there are any.
  std::string param;
  std::string code;
};

/// For an error of TaskReader's or of StreamingEngine::start's.
ApiError refusalOf(const Error &error);
/// {"error": {...}}
Json errorReply(const ApiError &error);

/// An entry of a message's "tool_calls".
Json describeCall(const ToolCall &call);

/// As the API spells it.
const char *nameOf(FinishReason reason);

/// Tokens, with each prompt counted once however many choices it has.
struct Usage {
  /// There is a completion for each of the task's choices.
  Usage(const Task &task, std::span<const Completion> completions);

  int64_t promptTokens = 0;
  int64_t cachedTokens = 0;
  int64_t completionTokens = 0;
  int64_t reasoningTokens = 0;
};

/// The answer to one task, either whole or in chunks. Completions are in the order of the task's
/// choices, and ended with Stop or Length.
class Reply {
public:
  /// The task and the model must outlive the reply.
  Reply(const Task &task, const Model &model, std::string modelName);

  Json whole(std::span<const Completion> completions);
  /// The same as text, with one choice at a time held as Json, which is several times larger.
  std::string wholeText(std::span<const Completion> completions);

  /// For a choice's next piece. `end` is null unless that is its last.
  std::vector<Json> chunks(size_t index, const Piece &piece, const Completion *end);
  Json usageChunk(std::span<const Completion> completions) const;

private:
  /// A piece or a completion.
  struct Output {
    std::string_view text;
    std::span<const int32_t> tokens;
    std::span<const Logprobs> logprobs;
    std::span<const Logprobs> promptLogprobs;
    std::string_view reasoning;
    std::span<const CallDelta> calls; // of a piece
  };

  /// How far a choice has been written.
  struct Cursor {
    bool started = false;
    bool hasIds = false;   // in place of text
    size_t tokens = 0;     // with log-probabilities
    size_t promptByte = 0; // in an echoed prompt
    size_t character = 0;  // from the start of the prompt
    /// A custom tool's input is text, which can be sent only once its JSON is whole.
    std::optional<ToolCall> customCall;
  };

  Json envelope(bool isChunk, Json usage) const;
  bool isStopId(int32_t token) const;
  std::string textOf(size_t index, const Output &output);
  bool isCustom(const std::string &tool) const;
  Json message(const std::string &text, const Completion &completion) const;
  Json delta(size_t index, const std::string &text, const Output &output);
  Json wholeChoice(size_t index, const Completion &completion);
  Json choice(size_t index, bool isChunk, const Output &output, const Completion *end);
  Json chatLogprobs(std::span<const Logprobs> places) const;
  Json completionLogprobs(size_t index, const Output &output);
  Json promptLogprobs(size_t index, std::span<const Logprobs> places) const;
  size_t advance(size_t index, int32_t token);

  const Task &task_;
  const Model &model_;
  const std::string modelName_;
  const std::string id_;
  const int64_t created_;
  std::vector<Cursor> cursors_; // [choices]
};

} // namespace attnrt::tool
