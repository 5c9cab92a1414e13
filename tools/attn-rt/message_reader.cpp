#include "tools/attn-rt/message_reader.h"

#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"
#include "tools/attn-rt/input_origin.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/common/console.h"

#include <unistd.h>

namespace attnrt::tool {
namespace {

constexpr size_t kMaxMessageBytes = size_t{16} << 20;

} // namespace

MessageReader::MessageReader() : fromTerminal_(inputIsTerminal()) {
  if (!fromTerminal_ || isatty(STDERR_FILENO) != 1)
    return;
  editor_ = LineEditor::open(input_);
  if (editor_ == nullptr)
    warn("there is no line editing, since libedit is not installed (Debian: libedit2)");
}

std::optional<std::string> MessageReader::readPlainLine(const char *prompt) {
  if (fromTerminal_)
    writeNote(prompt);
  size_t end = input_.pending().find('\n');
  while (end == std::string::npos && !ended_ && input_.pending().size() <= kMaxMessageBytes) {
    const size_t searched = input_.pending().size();
    ended_ = input_.fill() == StandardInput::Ended;
    if (interruption() != 0)
      return {};
    end = input_.pending().find('\n', searched);
  }
  if (input_.pending().empty())
    return {};
  std::string line(input_.pending().substr(0, end));
  input_.drop(line.size() + (end == std::string::npos ? 0 : 1));
  if (line.starts_with(kByteOrderMark))
    line.erase(0, kByteOrderMark.size());
  if (line.ends_with('\r'))
    line.pop_back();
  return line;
}

Result<std::optional<std::string>> MessageReader::read() {
  std::optional<std::string> message;
  while (true) {
    const char *prompt = message ? "... " : "> ";
    const std::optional<std::string> line = editor_ ? editor_->read(prompt) : readPlainLine(prompt);
    ATTN_TRY(input_.status());
    if (!line)
      return interruption() == 0 ? message : std::nullopt;
    (message ? *message : message.emplace()) += *line;
    if (message->size() > kMaxMessageBytes)
      return fail("standard input: a message is longer than the limit of {} bytes",
                  kMaxMessageBytes);
    if (!line->ends_with('\\'))
      return message;
    message->back() = '\n';
  }
}

} // namespace attnrt::tool
