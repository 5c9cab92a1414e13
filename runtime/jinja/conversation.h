#pragma once

#include "runtime/jinja/template.h"
#include "runtime/jinja/value.h"

#include <string>

namespace attnrt::jinja {

/// What transformers does around a template, before it and after.
class PreparedConversation {
public:
  explicit PreparedConversation(const Inputs &inputs);

  const Dict &variables() const { return variables_; }
  /// With continueFinalMessage, cuts the template's output where that message's text ends.
  Value finish(const Value &rendered) const;

private:
  /// The same messages, with a mark after the last one's text.
  Value markEnd(const Value &messages);
  Value withMark(const Value &dict, std::string_view key);

  Dict variables_;
  /// The last message's text, if it is to be continued.
  std::optional<std::string> finalText_;
};

} // namespace attnrt::jinja
