#include "runtime/jinja/template.h"

#include "attnrt/chat.h"
#include "runtime/jinja/analysis.h"
#include "runtime/jinja/conversation.h"
#include "runtime/jinja/failure.h"
#include "runtime/jinja/json.h"
#include "runtime/jinja/parser.h"
#include "runtime/jinja/renderer.h"
#include "runtime/jinja/strings.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

namespace attnrt::jinja {
namespace {

/// A template's own words, which may echo a message: of bounded length, and safe on a terminal.
std::string tame(std::string_view message) {
  constexpr int64_t kMaxCharacters = 500;
  const size_t kept = offsetOfCharacter(message, kMaxCharacters);
  std::string text;
  forEachCharacter(message.substr(0, kept), [&](char32_t c) {
    appendUtf8(text, c < 0x20 || (c >= 0x7F && c < 0xA0) ? U' ' : c);
  });
  return kept < message.size() ? text + "..." : text;
}

std::string describe(const Failure &failure, std::string_view name) {
  if (failure.line == 0)
    return failure.message;
  return fmt::format("{}:{}: {}{}", name, failure.line,
                     failure.kind == Failure::Refused ? "the conversation is refused: " : "",
                     tame(failure.message));
}

} // namespace

Result<Template> Template::parse(std::string_view source, std::string_view name) {
  if (std::cmp_greater(source.size(), kMaxChatTemplateBytes))
    return fail("{}: larger than the limit of {} bytes", name, kMaxChatTemplateBytes);
  if (!isValidUtf8(source))
    return fail("{}: the text is not UTF-8; save it in that encoding", name);
  try {
    auto root = std::make_shared<Block>(parseTemplate(source));
    analyse(*root);
    return Template(std::move(root), name);
  } catch (const Failure &failure) {
    return Error{.message = describe(failure, name), .code = "server_error"};
  }
}

Result<Rendering> Template::render(const Inputs &inputs, const Limits &limits) const {
  try {
    Budget budget(limits);
    const PreparedConversation prepared(inputs);
    const Value output = prepared.finish(jinja::render(*root_, prepared.variables()));
    return Rendering{output.text(), {output.ownRanges().begin(), output.ownRanges().end()}};
  } catch (const Failure &failure) {
    if (failure.kind == Failure::Unsupported)
      return Error{.message = describe(failure, name_), .code = "server_error"};
    return Error{describe(failure, name_), "messages", "invalid_value"};
  }
}

std::string toPromptJson(const Json &value) { return writeJson(toValue(value), {}); }

} // namespace attnrt::jinja
