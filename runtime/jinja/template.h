#pragma once

#include "attnrt/chat.h"
#include "attnrt/result.h"
#include "runtime/jinja/limits.h"

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

// The subset of Jinja that chat templates use. This is the component's one way in.
namespace attnrt::jinja {

struct Block;

/// Variables and their text, such as {"bos_token", "<s>"}.
using NamedTokens = std::span<const std::pair<std::string_view, std::string_view>>;

/// It never changes: copies share it, on any threads. Errors read "NAME:LINE: what".
class Template {
public:
  static Result<Template> parse(std::string_view source, std::string_view name);

  /// As transformers' apply_chat_template. Errors have the codes of ChatTemplate.
  Result<std::string> render(const Conversation &conversation, NamedTokens tokens,
                             const Limits &limits = {}) const;

private:
  Template(std::shared_ptr<const Block> root, std::string_view name)
      : root_(std::move(root)), name_(name) {}

  std::shared_ptr<const Block> root_;
  std::string name_;
};

} // namespace attnrt::jinja
