#include "attnrt/chat.h"
#include "runtime/jinja/template.h"
#include "runtime/support/errors.h"
#include "test/support/outcome.h"

#include <nlohmann/json.hpp>

#include <ctime>

namespace attnrt::test {
namespace {

using jinja::Limits;

using Rendered = Result<std::string>;

Result<jinja::Rendering> renderFully(std::string_view source, std::string_view text,
                                     const Limits &limits = {}) {
  ATTN_ASSIGN(const jinja::Template parsed, jinja::Template::parse(source, "t.jinja"));
  const Json message = {{"role", "user"}, {"content", text}};
  return parsed.render({Json::array({message}), Json(), Json()}, limits);
}

Rendered render(std::string_view source, std::string_view text = "Hi", const Limits &limits = {}) {
  ATTN_ASSIGN(jinja::Rendering rendering, renderFully(source, text, limits));
  return std::move(rendering.text);
}

std::string textOf(const Rendered &rendered) {
  return rendered ? *rendered : rendered.error().message;
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i)
    all += text;
  return all;
}

using Cases = std::initializer_list<std::pair<std::string, std::string_view>>;

TEST(Template, NamesWhatItLacksAndTheLine) {
  for (const auto &[source, construct] :
       Cases{{"{% include 'x' %}", "the tag 'include'"},
             {"{% call f() %}{% endcall %}", "the tag 'call'"},
             {"{% for x in [] recursive %}{% endfor %}", "a recursive loop"},
             {"{{ 'a' | wordwrap }}", "the filter 'wordwrap'"},
             {"{% if true %}{{ 'a' is lower }}{% endif %}", "the test 'lower'"},
             {"{{ ['a'] | map('center') | list }}", "the filter \"center\""},
             {"{{ 'a'.zfill(2) }}", "str.zfill"},
             {"{{ '{:>4}'.format(1) }}", "the format field \"{:>4}\""},
             {"{{ range(*[1]) }}", "unpacking arguments with *"},
             {"{% macro m() %}{{ varargs }}{% endmacro %}", "a macro's 'varargs'"},
             {"{{ joiner() }}", "the global 'joiner'"},
             {"{{ 2 ** 63 }}", "an integer past 64 bits"},
             {"{{ [1] | select }}", "printing a generator"},
             {"{{ strftime_now('%f') }}", "\"%f\" in strftime_now"}}) {
    const Rendered rendered = render("one\n{{ 'two\nthree' }}{# \r\n #}" + source);
    EXPECT_EQ(textOf(rendered), "t.jinja:4: " + std::string(construct) + " is not supported");
    EXPECT_EQ(rendered.error().code, "server_error");
  }
  EXPECT_EQ(textOf(render("{% if tools %}{{ tools | from_json }}{% endif %}ok")), "ok");
}

TEST(Template, PartitionKeepsASafeSeparatorSafe) {
  EXPECT_EQ(textOf(render("{{ 'a b'.partition(' ' | safe) }}")), "('a', Markup(' '), 'b')");
}

TEST(Template, ExplainsBadSyntax) {
  for (const auto &[source, message] :
       Cases{{"{% if a %}\nb", "t.jinja:2: expected endif, found the end of the template"},
             {"{% for a in b %}{% endif %}", "expected a tag that fits here, found \"endif\""},
             {"{{ a + }}", "expected an expression, found the end of the tag"},
             {"{{ a b }}", "expected }}, found \"b\""},
             {"\n{{ 'a }}", "t.jinja:2: a string is not closed"},
             {"{# a", "a comment is not closed"},
             {"{{ a ? b }}", "unexpected \"?\""},
             {"{% set 1 = 2 %}", "expected a name to assign to"},
             {"{% for a in b %}{% macro m() %}{% break %}", "break is outside a loop"},
             {"\xFF", "t.jinja: the text is not UTF-8"}})
    EXPECT_TRUE(failsWith(render(source), message));
}

TEST(Template, BlamesTheConversationForItsValues) {
  for (const auto &[source, message] :
       Cases{{"\n{{ raise_exception('No \x1b' ~ messages[0].role) }}",
              "t.jinja:2: the conversation is refused: No  user"},
             {"{{ 'a' + messages[0].name }}", "t.jinja:1: the dict has no \"name\""},
             {"{{ 'a' + tools }}", "cannot compute str + none"},
             {"{{ messages.append(1) }}", "'append' would change the list"}}) {
    const Rendered rendered = render(source);
    EXPECT_TRUE(failsWith(rendered, message));
    EXPECT_EQ(rendered.error().code, "invalid_value");
  }
}

TEST(Template, KnowsWhichBytesAreItsOwn) {
  // The template's own bytes are shown as they are, and the others as dots.
  for (const auto &[source, expected] : Cases{
           {"<{{ c }}>", "<.....>"},
           {"{{ '<' ~ 1 ~ messages[0].role | upper }}", "<1USER"},
           {"{{ (' <' + c) | trim }}>", "<....>"},
           {"{{ ('<' + c + '>').split(',') | reverse | join('|') }}", "..>|<.."},
           {"{{ ('<' + c + '>').rsplit(',', 1)[0] }}{{ ('<' + c + '>').partition(',')[2] }}",
            "<....>"},
           {"{{ ('<' + c + '>')[::1][:2] }}{{ ('<' + c + '>')[-1] }}{{ ('<' + c) | first }}",
            "<.><"},
           {"{{ ('<' + c).replace('a', '()') }}", "<.()..."},
           {"{{ '<{}>'.format(c) }}{{ '<%s>' % c }}", "<.....><.....>"},
           {"{% macro m(x) %}<\n{{ x }}>{% endmacro %}{{ m(c) | indent(1) | safe }}", "<\n .....>"},
           {"{% set s %}<{{ c }}{% endset %}{{ s * 2 }}", "<.....<....."},
           {"{{ c | tojson }}{{ c | upper }}{{ [c] }}", "....................."}}) {
    const jinja::Rendering rendering =
        *renderFully("{% set c = messages[0].content %}" + source, " a,b ");
    std::string shown(rendering.text.size(), '.');
    for (const auto [begin, end] : rendering.own)
      shown.replace(begin, end - begin, rendering.text, begin, end - begin);
    EXPECT_EQ(shown, expected) << source;
  }
}

TEST(Template, NeverRunsAMessage) {
  const std::string text = "{{ raise_exception('x') }}{% if %}{0.__class__}%s";
  EXPECT_EQ(textOf(render("{% set c = messages[0].content %}{{ c }}{{ '{}'.format(c) }}"
                          "{{ '%s' % c }}{{ c.__class__ }}",
                          text)),
            repeated(text, 3));
}

TEST(Template, TellsTheDate) {
  const auto today = [] {
    const std::time_t now = std::time(nullptr);
    char text[32];
    return std::string(text,
                       std::strftime(text, sizeof text, "%d %b %Y, 5%%", std::localtime(&now)));
  };
  const std::string before = today();
  const std::string rendered = textOf(render("{{ strftime_now('%d %b %Y, 5%%') }}"));
  EXPECT_TRUE(rendered == before || rendered == today()) << rendered;
}

TEST(Template, BoundsTheSource) {
  EXPECT_TRUE(failsWith(render(std::string(kMaxChatTemplateBytes + 1, 'x')), "larger than"));
  for (const char *level : {"(", "[", "{1:", "-", "not ", "1 if 1 else ", "f(", "1 is eq("})
    EXPECT_TRUE(failsWith(render("{{ " + repeated(level, 20'000)), "100 levels")) << level;
  for (const char *link : {".a", "[0]", "()", "|d", " if 1"})
    EXPECT_TRUE(failsWith(render("{{ a" + repeated(link, 20'000)), "100 levels")) << link;
  EXPECT_TRUE(failsWith(render(repeated("{% if 1 %}", 20'000)), "100 levels"));
  EXPECT_TRUE(failsWith(render("{% for " + repeated("(", 20'000)), "100 levels"));
  // Chains are not nesting.
  EXPECT_EQ(textOf(render("{% if 0 %}" + repeated("{% elif 0 %}", 5000) + "{% else %}{{ 0" +
                          repeated(" + 1", 5000) + " }}{% endif %}")),
            "5000");
}

/// Sets `ns.v` to `next` again and again.
std::string iterated(const std::string &first, const std::string &next, int times) {
  return "{% set ns = namespace(v=" + first + ") %}{% for i in range(" + std::to_string(times) +
         ") %}{% set ns.v = " + next + " %}{% endfor %}";
}

TEST(Template, BoundsTheRendering) {
  const Limits limits{.steps = 1'000'000, .memoryBytes = 4 << 20, .textBytes = 1 << 20};
  for (const auto &[source, limit] : Cases{
           {"{% for a in range(9999) %}{% for b in 'x' * 9999 %}{% endfor %}{% endfor %}", "steps"},
           {iterated("0", "[ns.v, ns.v]", 60) + "{{ ns.v == ns.v }}", "steps"},
           {iterated("'x' * 9999", "ns.v | upper", 9999), "steps"},
           {"{% for a in range(9999) %}" + std::string(999, 'x') + "{% endfor %}", "bytes of text"},
           {iterated("'x'", "ns.v ~ ns.v", 60), "bytes of text"},
           {"{{ 'ab' * 9000000000000000000 }}", "bytes of text"},
           {iterated("[1]", "ns.v + ns.v", 60), "bytes of memory"},
           {"{{ [1] * 9000000000000000000 }}", "bytes of memory"},
           {iterated("[]", "ns.v + ['xxxxxxxx' * 1000]", 999), "bytes of memory"},
           {iterated("0", "[ns.v]", 999), "values inside one another"},
           {iterated("[1]", "ns.v | select", 999), "values inside one another"},
           {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "levels of recursion"},
           {"{{ range(100001) }}", "items in a range"}})
    EXPECT_TRUE(failsWith(render(source, "", limits), limit)) << source;
  // What is no longer held does not count.
  EXPECT_TRUE(succeeded(render(iterated("'xxxxxxxx' * 1000", "ns.v ~ 'y'", 999), "", limits)));
}

TEST(Template, SurvivesWhatOutlivesItsBlock) {
  EXPECT_TRUE(succeeded(render(iterated("0", "namespace(last=ns.v, all=[ns])", 20'000))));
  EXPECT_TRUE(failsWith(render(iterated("0", "loop", 2) + "{{ ns.v.last }}"), "outside the body"));
  EXPECT_TRUE(failsWith(render("{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}"
                               "{% set ns.m = m %}{% endwith %}{{ ns.m() }}"),
                        "after the end of the block"));
  EXPECT_TRUE(failsWith(render("{% set ns = namespace() %}{% set ns.g = [ns] | map(attribute='g') "
                               "| map('first') %}{{ ns.g | list }}"),
                        "reads from itself"));
}

} // namespace
} // namespace attnrt::test
