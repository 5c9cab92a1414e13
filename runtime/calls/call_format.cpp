#include "runtime/calls/call_format.h"

#include "runtime/calls/channels.h"
#include "runtime/calls/scanning.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <span>
#include <vector>

namespace attnrt {
namespace {

using calls::kNowhere;
using calls::kSpaces;

constexpr std::pair<std::string_view, std::string_view> kReasoningTags[] = {
    {"<think>", "</think>"}, {"[THINK]", "[/THINK]"}, {"<|channel>thought", "<channel|>"}};
constexpr std::string_view kFirstNumber = ":0";

std::string_view trimEnd(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string_view trim(std::string_view text) {
  return trimEnd(text.substr(std::min(text.find_first_not_of(kSpaces), text.size())));
}

/// The texts before, between and after the marks. Nothing unless each comes in its turn.
std::vector<std::string_view> split(std::string_view text,
                                    std::span<const std::string_view> marks) {
  std::vector<std::string_view> parts;
  for (const std::string_view mark : marks) {
    const size_t at = text.find(mark);
    if (at == kNowhere)
      return {};
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + mark.size());
  }
  parts.push_back(text);
  return parts;
}

/// Ids are the runtime's to give, so the model is spared the member or the tag that holds one.
std::string withoutIds(std::string text) {
  for (size_t at = 0; (at = text.find(CallProbe::kId)) != kNowhere && at > 0;) {
    const bool isMember = text[at - 1] == '"';
    size_t first = text.find_last_of(isMember ? ",{" : "[<", at);
    size_t end = at + CallProbe::kId.size() + (isMember ? 1 : 0);
    if (first == kNowhere)
      break;
    if (text[first] == '{') {
      ++first;
      end = text.find_first_not_of(", ", end);
    }
    text.erase(first, end - first);
  }
  return text;
}

/// Before bare JSON, two tags enclose the text of the message, which a call need not have.
std::string_view withoutTagsForText(std::string_view answer) {
  const size_t second = answer.find("|><|");
  const size_t end = answer.find("|>", second + 1);
  const bool enclose = answer.starts_with("<|") && second != kNowhere &&
                       second == answer.find("|>") && answer.find("|>{") == end && end != kNowhere;
  return enclose ? answer.substr(end + 2) : answer;
}

/// What stands in place of the plain answer's text.
std::string callsOf(const CallProbe &probe) {
  const std::string_view plain = probe.plain;
  const size_t text = plain.rfind(CallProbe::kText);
  const std::string_view before = plain.substr(0, text);
  const std::string_view after = trim(plain.substr(text + CallProbe::kText.size()));
  size_t shared = std::ranges::mismatch(before, probe.calling).in1 - before.begin();
  // They may part inside a tag.
  if (const size_t tag = before.substr(0, shared).find_last_of("<>[]");
      shared < before.size() && tag != kNowhere && (before[tag] == '<' || before[tag] == '['))
    shared = tag;
  std::string_view answer = trimEnd(std::string_view(probe.calling).substr(shared));
  for (const auto &[opening, closing] : kReasoningTags)
    if (const size_t at = answer.find(closing); at != kNowhere)
      answer.remove_prefix(at + closing.size());
  if (const size_t end = answer.rfind(after); end != kNowhere && end > answer.rfind("qzsecond"))
    answer = answer.substr(0, end);
  else if (answer.ends_with("|>")) // calls have an end of turn of their own
    answer = answer.substr(0, answer.rfind('<'));
  return withoutIds(std::string(withoutTagsForText(trim(answer))));
}

std::optional<CallFormat> readWithJson(std::string_view answer, size_t calls,
                                       std::string_view arguments) {
  const std::string_view marks[] = {CallProbe::kName, arguments, CallProbe::kName, arguments};
  const std::vector<std::string_view> parts = split(answer, std::span(marks).first(2 * calls));
  if (parts.empty())
    return std::nullopt;
  const bool isNumbered = parts[1].starts_with(kFirstNumber);
  return CallFormat{.opening = std::string(parts[0]),
                    .afterName = std::string(parts[1].substr(isNumbered ? kFirstNumber.size() : 0)),
                    .between = std::string(calls > 1 ? parts[2] : ""),
                    .closing = std::string(parts.back()),
                    .isNumbered = isNumbered};
}

std::optional<CallFormat> readWithQuote(std::string_view answer, size_t calls) {
  constexpr std::string_view kMarks[] = {"{qzfirst:", "qzvalue"};
  const std::vector<std::string_view> parts = split(answer, kMarks);
  if (parts.empty() || !parts[1].starts_with('<'))
    return std::nullopt;
  const std::string quote(parts[1]);
  std::optional<CallFormat> format =
      readWithJson(answer, calls, "{qzfirst:" + quote + "qzvalue" + quote + ",qzsecond:90210}");
  if (format)
    format->quote = quote;
  return format;
}

std::optional<CallFormat> readWithTags(std::string_view answer, size_t calls) {
  constexpr std::string_view kMarks[] = {CallProbe::kName, "qzfirst",        "qzvalue", "qzsecond",
                                         "90210",          CallProbe::kName, "qzfirst", "qzvalue",
                                         "qzsecond",       "90210"};
  const std::vector<std::string_view> parts = split(answer, std::span(kMarks).first(5 * calls));
  // Between two arguments stand the end of one and the tag that starts the other.
  const size_t tag = parts.empty() ? kNowhere : parts[3].rfind('<');
  if (tag == kNowhere)
    return std::nullopt;
  const std::string_view beforeKey = parts[3].substr(tag);
  const std::string_view afterValue = parts[3].substr(0, tag);
  if (trimEnd(afterValue).empty() || (afterValue[0] != '<' && afterValue[0] != '\n') ||
      parts[2].empty() || parts[4].empty() || !parts[1].ends_with(beforeKey) ||
      !parts[5].starts_with(afterValue) || !parts.back().starts_with(afterValue))
    return std::nullopt;
  return CallFormat{std::string(parts[0]),
                    std::string(parts[1].substr(0, parts[1].size() - beforeKey.size())),
                    std::string(calls > 1 ? parts[5].substr(afterValue.size()) : ""),
                    std::string(parts.back().substr(afterValue.size())),
                    CallFormat::Tags{std::string(beforeKey), std::string(parts[2]),
                                     std::string(parts[4]), std::string(afterValue)}};
}

bool isUsable(const CallFormat &format) {
  const std::string all = format.example() + format.between;
  const bool nameEnds = !format.afterName.empty() || !format.tags ||
                        (format.closing.starts_with('<') &&
                         (format.between.empty() || format.between.starts_with('<')));
  return !format.opening.empty() && nameEnds && isValidUtf8(all) && all.find("qz") == kNowhere &&
         (!format.tags || !format.closing.empty()) &&
         (!format.isNumbered || !format.marker().empty());
}

} // namespace

std::string_view CallFormat::Tags::endOfValue() const { return trimEnd(afterValue); }

std::string_view CallFormat::marker() const {
  const std::string_view text = opening;
  if (text.starts_with('{') || text.starts_with("[{"))
    return {};
  const size_t end = text.find(text.starts_with('[') ? ']' : '>');
  return end == kNowhere ? text : text.substr(0, end + 1);
}

std::string CallFormat::example() const {
  const std::string arguments =
      tags             ? tags->beforeKey + "KEY" + tags->beforeText + "VALUE" + tags->afterValue
      : !quote.empty() ? "{KEY:" + quote + "VALUE" + quote + "}"
                       : R"({"KEY": "VALUE"})";
  return opening + "NAME" + std::string(isNumbered ? kFirstNumber : "") + afterName + arguments +
         closing;
}

CallFormat CallFormat::taggedObjects() {
  return {"<tool_call>\n{\"name\": \"", R"(", "arguments": )",
          "}\n</tool_call>\n<tool_call>\n{\"name\": \"", "}\n</tool_call>"};
}

CallFormat CallFormat::taggedArray() {
  return {.opening = R"(<tool_call>[{"name": ")",
          .afterName = R"(", "arguments": )",
          .between = R"(}, {"name": ")",
          .closing = "}]</tool_call>",
          .mayStartBare = true};
}

CallFormat CallFormat::addressed() {
  return {std::string(channels::kRecipient), "<|channel|>commentary json<|message|>"};
}

AnswerStyle findAnswerStyle(std::string_view source) {
  const auto has = [&](std::string_view text) { return source.find(text) != kNowhere; };
  if (has(channels::kReasoningChannel) && has(channels::kMessage))
    return {.inChannels = true};
  for (const auto &[opening, closing] : kReasoningTags)
    if (has(opening) || has(closing))
      return {.reasoning = ReasoningTags{std::string(opening), std::string(closing)}};
  return {};
}

std::optional<CallFormat> readCallFormat(const CallProbe &probe) {
  if (probe.plain.find(CallProbe::kText) == kNowhere)
    return std::nullopt;
  const std::string answer = callsOf(probe);
  std::string compact(CallProbe::kArguments);
  std::erase(compact, ' ');
  for (const std::optional<CallFormat> &format :
       {readWithJson(answer, probe.calls, CallProbe::kArguments),
        readWithJson(answer, probe.calls, compact), readWithQuote(answer, probe.calls),
        readWithTags(answer, probe.calls)})
    if (format && isUsable(*format))
      return format;
  return std::nullopt;
}

} // namespace attnrt
