#include "tools/attn-rt/prompt.h"

#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "tools/attn-rt/files.h"
#include "tools/attn-rt/input_origin.h"
#include "tools/common/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace attnrt::tool {
namespace {

constexpr int64_t kMaxPromptBytes = int64_t{64} << 20;
/// A script may inherit a pipe that nobody will write to or close.
constexpr int kPatienceSeconds = 3;

bool inputIsWaiting() {
  int bytes = 0;
  return inputIsRedirected() && ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

} // namespace

Result<std::string> PromptReader::readDocument() {
  if (options_.prompt.file == kStandardInput || !inputIsRedirected())
    return std::string();
  if (!options_.chat) {
    if (inputIsWaiting())
      warn("standard input is not read, since the prompt is given; with --chat, both would be");
    return std::string();
  }
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  // The last look is for a writer that ended just in between.
  gaveUp_ = poll(&input, 1, kPatienceSeconds * 1000) == 0 && !followsInPipeline() &&
            poll(&input, 1, 0) == 0;
  if (!gaveUp_)
    return readTextFile(kStandardInput, kMaxPromptBytes);
  warn(fmt::format("standard input was silent for {} seconds, so the prompt is the whole message; "
                   "</dev/null spares the wait",
                   kPatienceSeconds));
  return std::string();
}

Status PromptReader::checkNothingCameLate() const {
  if (gaveUp_ && inputIsWaiting())
    return fail("standard input came too late to be part of the message; save it in a file first");
  return {};
}

Result<std::string> PromptReader::text() {
  std::string text = options_.prompt.text.value_or("");
  if (options_.prompt.file) {
    ATTN_ASSIGN(text, readTextFile(*options_.prompt.file, kMaxPromptBytes));
  }
  ATTN_ASSIGN(std::string document, readDocument());
  document.erase(document.find_last_not_of("\r\n") + 1);
  return document.empty() ? text : document + "\n\n" + text;
}

Result<Task> PromptReader::read(const TaskReader &reader) {
  RequestOptions options = reader.defaults();
  if (options_.prompt.tokens)
    return reader.complete(std::move(options), *options_.prompt.tokens);
  if (options_.chat)
    ATTN_TRY(checkCanChat(reader));
  ATTN_ASSIGN(std::string given, text());
  if (options_.chat) {
    options.conversation.messages = {{"user", std::move(given)}};
    return reader.chat(std::move(options));
  }
  Result<Task> task = reader.complete(std::move(options), std::move(given));
  if (!task && task.error().parameter.empty())
    return fail("{}: {}", describePath(options_.prompt.file.value_or("--prompt")),
                task.error().message);
  return task;
}

Status checkCanChat(const TaskReader &reader) {
  const ModelInfo &model = reader.model().info();
  if (!model.hasTokenizer)
    return fail("{} has no tokenizer, which chat needs; compile the model again with its "
                "tokenizer.json",
                model.path);
  const Result<ChatTemplate> &chat = reader.chatTemplate();
  if (chat)
    return {};
  if (!model.hasChatTemplate)
    return fail("{} with --chat-template FILE", chat.error().message);
  return fail("{}: {}; --chat-template FILE gives another", model.path, chat.error().message);
}

} // namespace attnrt::tool
