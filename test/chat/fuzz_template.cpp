// Seeds: test/fixtures/chat/templates/*.jinja, and the sources in programs.jsonl.
// What follows a form feed in the input is the messages' JSON.

#include "runtime/chat/prompter.h"
#include "runtime/support/utf8.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string_view input(reinterpret_cast<const char *>(data), size);
  const size_t feed = input.find('\f');
  const auto parsed = attnrt::jinja::Template::parse(input.substr(0, feed), "fuzz");
  if (!parsed)
    return 0;

  attnrt::Conversation conversation{
      .messagesJson = R"([{"role": "user", "content": " Hé\n"}, {"role": "assistant",
          "content": "ß", "tool_calls": [{"function": {"name": "f", "arguments": {"a": 1.5}}}]}])",
      .variablesJson = R"({"word": " aß, Σ\n", "ids": [3, 1], "mixed": [null, 1e300, "x", []],
          "rows": [{"n": 2, "s": "b"}], "table": {"b": 99999999999999999999}, "two": 2})",
      .continueFinalMessage = size % 8 == 0};
  if (feed != std::string_view::npos)
    conversation.messagesJson = input.substr(feed + 1);
  constexpr std::pair<std::string_view, std::string_view> kTokens[] = {{"eos_token", "</s>"}};
  auto dialogue = attnrt::chat::readDialogue(conversation);
  if (!dialogue)
    return 0;
  const attnrt::chat::Prompter prompter(
      *parsed, kTokens, {.steps = 20'000, .memoryBytes = 1 << 22, .textBytes = 1 << 20});
  const auto prompt = prompter.render(*std::move(dialogue), conversation);
  if (!attnrt::isValidUtf8(prompt ? prompt->text : prompt.error().message))
    std::abort();
  return 0;
}
