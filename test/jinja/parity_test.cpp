// Against what scripts/fixtures/make_chat_cases.py recorded, or the folder in $ATTNC_CHAT_CASES.

#include "attnrt/chat.h"
#include "runtime/jinja/template.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/json.h"
#include "test/support/outcome.h"

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <fstream>
#include <map>

namespace attnrt::test {
namespace {

class Jinja2 : public testing::Test {
protected:
  Jinja2() {
    for (const Json &line : readLines("conversations.jsonl"))
      conversations_[line["name"]] = line;
  }

  static std::filesystem::path folder() {
    const char *other = std::getenv("ATTNC_CHAT_CASES");
    return other != nullptr ? other : ATTNC_FIXTURES "/chat";
  }

  static std::vector<Json> readLines(const char *name) {
    std::ifstream file(folder() / name);
    std::vector<Json> lines;
    for (std::string line; std::getline(file, line);)
      lines.push_back(Json::parse(line));
    EXPECT_FALSE(lines.empty()) << name;
    return lines;
  }

  Result<std::string> render(const std::string &source, const std::string &name) {
    const Result<jinja::Template> parsed = jinja::Template::parse(source, "template");
    if (!parsed)
      return parsed.error();
    const Json &given = conversations_.at(name);
    std::vector<std::pair<std::string_view, std::string_view>> tokens;
    for (const auto &[variable, text] : given["tokens"].get_ref<const Json::object_t &>())
      tokens.emplace_back(variable, text.get_ref<const std::string &>());
    const auto read = [&](const char *key) {
      return *parseJson(given.value(key, "null"), key, {.keepLongIntegers = true});
    };
    ATTN_ASSIGN(jinja::Rendering rendering,
                parsed->render({read("messages"), read("tools"), read("variables"), tokens,
                                given.value("add_generation_prompt", true),
                                given.value("continue", false)}));
    return std::move(rendering.text);
  }

  static void expectSame(const Result<std::string> &ours, const Json &theirs) {
    if (!theirs.contains("text"))
      EXPECT_TRUE(failsWith(ours, theirs["error"].is_null() ? "" : theirs.value("error", "")));
    else if (ours)
      EXPECT_EQ(*ours, theirs.value("text", ""));
    else
      ADD_FAILURE() << ours.error().message;
  }

private:
  std::map<std::string, Json> conversations_;
};

TEST_F(Jinja2, RendersTemplatesAlike) {
  const std::vector<Json> cases = readLines("templates.jsonl");
  int texts = 0;
  for (const Json &theirs : cases) {
    const std::string file = theirs["file"];
    SCOPED_TRACE(file + " with " + theirs.value("with", ""));
    expectSame(render(*readTextFile(folder() / file, kMaxChatTemplateBytes), theirs["with"]),
               theirs);
    texts += theirs.contains("text") ? 1 : 0;
  }
  std::printf("%zu cases, of which Jinja2 renders %d and refuses the rest\n", cases.size(), texts);
}

TEST_F(Jinja2, RendersRandomProgramsAlikeOrNamesWhatIsMissing) {
  const std::vector<Json> cases = readLines("programs.jsonl");
  size_t unsupported = 0;
  for (const Json &theirs : cases) {
    SCOPED_TRACE(theirs["source"].dump());
    const Result<std::string> ours = render(theirs["source"], "");
    if (failsWith(ours, "is not supported"))
      ++unsupported;
    else
      expectSame(ours, theirs);
  }
  std::printf("%zu programs, of which %zu are not supported\n", cases.size(), unsupported);
  EXPECT_LT(unsupported, cases.size() / 50);
}

} // namespace
} // namespace attnrt::test
