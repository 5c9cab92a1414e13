#pragma once

#include "runtime/chat/dialogue.h"
#include "runtime/chat/habits.h"
#include "runtime/text/tokenizer.h"

#include <array>
#include <mutex>

namespace attnrt::chat {

/// A template, with what has been learnt of it. Any number of threads may share one.
class Prompter {
public:
  /// The tokens must outlive it.
  Prompter(jinja::Template source, jinja::NamedTokens tokens, const jinja::Limits &limits = {})
      : source_(std::move(source)), tokens_(tokens), limits_(limits) {}

  /// `conversation` gives the flags; `dialogue` was read from it.
  Result<jinja::Rendering> render(Dialogue dialogue, const Conversation &conversation) const;

  /// The sorted ids that only the template may write: the special tokens, and the other added
  /// tokens with which it changes turns, as DeepSeek's does.
  std::vector<int32_t> findGuardedIds(const Tokenizer &tokenizer) const;

  const Habits &habits(bool withTools) const;

private:
  struct Probed {
    std::once_flag once;
    Habits habits;
  };

  Status checkNothingIsDropped(const Dialogue &dialogue, const Conversation &conversation) const;

  jinja::Template source_;
  jinja::NamedTokens tokens_;
  jinja::Limits limits_;
  mutable std::array<Probed, 2> probed_;
};

} // namespace attnrt::chat
