// The first byte picks a format, and the second how the text is cut. In the rest, a byte from 1 to
// 12 stands for one of the format's markers, so that no seeds are needed.

#include "runtime/calls/answer_parser.h"
#include "runtime/support/json.h"
#include "runtime/support/utf8.h"

#include <nlohmann/json.hpp>

#include <cstdlib>

namespace {

using namespace attnrt;

void require(bool condition) {
  if (!condition)
    std::abort();
}

AnswerSyntax syntaxFor(uint8_t bits) {
  const CallFormat formats[] = {
      CallFormat::taggedObjects(),
      CallFormat::taggedArray(),
      {R"({"name": ")", R"(", "parameters": )", "", "}"},
      {"[TOOL_CALLS]", "[ARGS]", "[TOOL_CALLS]", ""},
      {"<｜calls｜><｜call｜>",
       "<｜sep｜>",
       "<｜end｜><｜call｜>",
       "<｜end｜><｜done｜>",
       {},
       "",
       (bits & 16) != 0},
      {"<tool_call>\n<function=", ">\n",
       "</function>\n</tool_call>\n<tool_call>\n<function=", "</function>\n</tool_call>",
       CallFormat::Tags{"<parameter=", ">\n", ">\n", "\n</parameter>\n"}},
      {"<｜calls>\n<｜invoke \"", "\">\n", "</｜invoke>\n<｜invoke \"", "</｜invoke>\n</｜calls>",
       CallFormat::Tags{"<｜key \"", "\" text>", "\" json>", "</｜key>\n"}},
      {"<|tool_call>call:", "", "<tool_call|><|tool_call>call:", "<tool_call|>", {}, "<|\"|>"}};
  AnswerSyntax syntax = {.callsComeAlone = (bits & 8) != 0,
                         .format = formats[(bits & 7) % std::size(formats)],
                         .argumentTypes = {{{"f", "s"}, kStringType}, {{"f", "n"}, kNumberType}}};
  if ((bits & 48) != 0)
    syntax.reasoning = ReasoningTags{"<think>", "</think>"};
  syntax.startsInReasoning = (bits & 32) != 0;
  syntax.callIsRequired = syntax.callsComeAlone && (bits & 64) != 0;
  const CallFormat &format = syntax.format;
  if ((bits & 128) != 0)
    return {.inChannels = true,
            .triggers = {{" to=functions.f", "f"}},
            .format = CallFormat::addressed()};
  if (format.marker().empty())
    for (const char *name : {"f", "fé"})
      syntax.triggers.push_back({format.opening + name + format.afterName, name});
  else
    syntax.triggers.push_back({std::string(format.marker())});
  return syntax;
}

/// With pieces of about `step` bytes.
Json parse(const AnswerSyntax &syntax, std::string_view text, size_t step) {
  AnswerParser parser(syntax, "id");
  std::string reasoning, content;
  std::vector<std::pair<std::string, std::string>> calls;
  const auto absorb = [&](const AnswerParser::Parts &parts) {
    require(isValidUtf8(parts.reasoning) && isValidUtf8(parts.text));
    require(parts.reasoning.empty() || ((content.empty() || syntax.inChannels) && calls.empty()));
    require(parts.text.empty() || (calls.empty() && !syntax.callIsRequired));
    reasoning += parts.reasoning;
    content += parts.text;
    for (const CallDelta &delta : parts.calls) {
      if (!delta.id.empty())
        calls.emplace_back(delta.name, "");
      require(delta.index + 1 == calls.size() && isValidUtf8(delta.name + delta.arguments));
      calls.back().second += delta.arguments;
    }
  };
  for (std::string_view rest = text; !rest.empty();) {
    size_t size = std::min(step, rest.size());
    while (size < rest.size() && (rest[size] & 0xC0) == 0x80)
      ++size;
    absorb(parser.push(rest.substr(0, size)));
    rest.remove_prefix(size);
  }
  absorb(parser.finish());
  require(parser.completeCalls() <= calls.size() && parser.completeCalls() + 1 >= calls.size());
  if (!syntax.reasoning && !syntax.inChannels && !syntax.callIsRequired &&
      text.find(syntax.triggers[0].text[0]) == std::string_view::npos)
    require(content == text);
  return {reasoning, content, calls, parser.completeCalls()};
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2 || size > 2048)
    return 0;
  const AnswerSyntax syntax = syntaxFor(data[0]);
  const CallFormat &format = syntax.format;
  const CallFormat::Tags tags = format.tags.value_or(CallFormat::Tags{"{", "\"", "\\", "}"});
  const std::string markers[] = {
      format.opening, format.afterName,      format.between,  "</think>",
      tags.beforeKey, tags.beforeText,       tags.beforeJson, tags.afterValue,
      format.quote,   "<|channel|>analysis", "<|message|>",   "<|end|>"};
  std::string text;
  for (const uint8_t byte : std::span(data, size).subspan(2))
    text += byte >= 1 && byte <= std::size(markers) ? markers[byte - 1]
                                                    : std::string(1, static_cast<char>(byte));
  text.resize(validUtf8Prefix(text));
  require(parse(syntax, text, data[1] % 16 + 1) == parse(syntax, text, text.size()));
  return 0;
}
