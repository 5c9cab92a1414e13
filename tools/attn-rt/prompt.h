#pragma once

#include "attnrt/task.h"
#include "tools/attn-rt/options.h"

#include <string>

namespace attnrt::tool {

/// The prompt of a command that takes one.
class PromptReader {
public:
  /// `options` must outlive the reader.
  explicit PromptReader(const Options &options) : options_(options) {}

  /// Not for --tokens. With --chat, a document on standard input comes first.
  Result<std::string> text();
  /// With --chat, the text is a user's message.
  Result<Task> read(const TaskReader &reader);

  /// Fails if a pipe that was too slow to wait for has since brought a document.
  Status checkNothingCameLate() const;

private:
  Result<std::string> readDocument();

  const Options &options_;
  bool gaveUp_ = false;
};

/// Fails, with advice on the flags, unless the model can chat.
Status checkCanChat(const TaskReader &reader);

} // namespace attnrt::tool
