#pragma once

#include "attnrt/result.h"
#include "runtime/jinja/limits.h"
#include "runtime/support/byte_range.h"
#include "runtime/support/json.h"

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The subset of Jinja that chat templates use. This is the component's one way in.
namespace attnrt::jinja {

struct Block;

/// Variables and their text, such as {"bos_token", "<s>"}.
using NamedTokens = std::span<const std::pair<std::string_view, std::string_view>>;

/// The arguments of transformers' apply_chat_template. All text is valid UTF-8.
struct Inputs {
  /// An array of objects, not empty.
  const Json &messages;
  /// An array, or null.
  const Json &tools;
  /// An object, or null.
  const Json &variables;
  NamedTokens tokens;
  bool addGenerationPrompt = true;
  bool continueFinalMessage = false;
};

struct Rendering {
  std::string text;
  /// The template's own bytes: those that stem from its source, from named tokens, and from the
  /// single words that are roles or variables. The rest stems from the conversation.
  std::vector<ByteRange> own;
};

/// It never changes: copies share it, on any threads. Errors read "NAME:LINE: what", and have the
/// codes of ChatTemplate.
class Template {
public:
  static Result<Template> parse(std::string_view source, std::string_view name);

  Result<Rendering> render(const Inputs &inputs, const Limits &limits = {}) const;

private:
  Template(std::shared_ptr<const Block> root, std::string_view name)
      : root_(std::move(root)), name_(name) {}

  std::shared_ptr<const Block> root_;
  std::string name_;
};

/// As the filter `tojson` writes it, which is how models have seen JSON in their prompts.
std::string toPromptJson(const Json &value);

} // namespace attnrt::jinja
