// Reading files, JSON and UTF-8 as people really save them.

#include "runtime/support/files.h"
#include "runtime/support/json_field.h"
#include "runtime/support/utf8.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <unistd.h>

#include <fstream>

namespace attnrt {
namespace {

using namespace std::literals;
using testing::HasSubstr;
using testing::StartsWith;

template <class T>
std::string errorOf(const Result<T> &result) {
  return result ? "no error" : result.error().message;
}

class InputFile : public testing::Test {
protected:
  const std::filesystem::path &holding(std::string_view bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
    return path_;
  }
  void TearDown() override { std::filesystem::remove(path_); }

  std::filesystem::path path_ = testing::TempDir() + "an input " + std::to_string(getpid());
};

TEST_F(InputFile, ByteOrderMarksAreDroppedAndLineEndsKept) {
  const std::string text = "a\r\n\U0001F600";
  EXPECT_EQ(*readTextFile(holding("\xEF\xBB\xBF" + text), 99), text);
  EXPECT_EQ(*readTextFile(holding("\xFF\xFE\x61\0\r\0\n\0\x3D\xD8\x00\xDE"sv), 99), text);
  EXPECT_EQ(*readTextFile(holding("\xFE\xFF\0a\0\r\0\n\xD8\x3D\xDE\x00"sv), 99), text);
  EXPECT_EQ(*readJsonFile(holding("\xFF\xFE[\0\x37\0]\0"sv)), Json::array({7}));
  EXPECT_EQ(*readJsonFile(holding(R"([NaN, "\"NaN", -Infinity, Infinity])"sv)),
            Json::array({"NaN", "\"NaN", "-Infinity", "Infinity"}));
}

TEST_F(InputFile, DamagedUtf16IsRefused) {
  EXPECT_THAT(errorOf(readTextFile(holding("\xFF\xFE\x3D\xD8"), 99)), HasSubstr("at byte 2"));
  EXPECT_THAT(errorOf(readTextFile(holding("\xFF\xFEx"), 99)), HasSubstr("cut short at byte 2"));
  EXPECT_THAT(errorOf(readJsonFile(holding("[\0]\0"sv))), HasSubstr("save it as UTF-8"));
}

TEST_F(InputFile, SizeIsBounded) {
  EXPECT_EQ(*readFile(holding("1234"), 4), "1234");
  EXPECT_THAT(errorOf(readFile(path_, 3)), HasSubstr("limit of 3 bytes"));
  EXPECT_THAT(errorOf(readFile("/dev/zero", 1 << 20)), HasSubstr("limit"));
}

TEST_F(InputFile, ErrorsNameThePath) {
  EXPECT_THAT(errorOf(readFile(path_, 9)), StartsWith(path_.string() + ": cannot read"));
  EXPECT_THAT(errorOf(readFile(testing::TempDir(), 9)), HasSubstr("Is a directory"));
}

TEST(JsonInput, ErrorsGiveLineAndColumnInCharacters) {
  EXPECT_THAT(errorOf(parseJson("{\r\n\r\n  \"\u00E9\": ?}", "f")), StartsWith("f:3:8: not valid"));
  EXPECT_THAT(errorOf(parseJson("[1,]", "f", {}, 40)), StartsWith("f:40:4: "));
  EXPECT_THAT(errorOf(parseJson("", "f")), StartsWith("f:1:1: "));
  EXPECT_THAT(errorOf(parseJson("{}\0{"sv, "f")), StartsWith("f:1:3: "));
  EXPECT_THAT(errorOf(parseJson("[1e999]", "f")), HasSubstr("too large"));
  EXPECT_TRUE(isValidUtf8(errorOf(parseJson("\"\xFF\"", "f"))));
}

TEST(JsonInput, KeepsTheOrderOfKeysAndTheLastOfTwoValues) {
  EXPECT_EQ(toText(*parseJson(R"({"z": 1, "a": {"y": [], "b": 2}, "z": 3, "m": 4, "z": 5})", "f")),
            R"({"z":5,"a":{"y":[],"b":2},"m":4})");
  EXPECT_EQ(toText("a\xFF"), "\"a\uFFFD\"");
}

// With a scan for each key, this would take many minutes.
TEST(JsonInput, ReadsAndSearchesAHugeObject) {
  constexpr int64_t kKeys = 500'000;
  std::string text = "{";
  for (int64_t key = kKeys; key > 0; --key)
    text += '"' + std::to_string(key) + "\":" + std::to_string(key) + (key > 1 ? ',' : '}');
  const Json object = *parseJson(text, "f");
  const JsonField root(object, "f");
  int64_t sum = 0;
  for (const std::string &key : root.keys())
    sum += root[key].integer({1, kKeys});
  EXPECT_EQ(sum, kKeys * (kKeys + 1) / 2);
  EXPECT_FALSE(root["0"]);
}

TEST(JsonField, ReportsARequestsFirstMistakeByPathAndCode) {
  const Json request = *parseJson(R"({"messages": [{}, {"role": 5}], "n": 9007199254740993,
                                      "format": {"b": 1, "a": [2]}})",
                                  "f");
  const auto mistake = [&](auto read) {
    const JsonField root(request, "");
    read(root);
    root["n"].reject("a later mistake");
    const Error error = root.status().error();
    return std::tuple(error.message, error.parameter, error.code);
  };
  EXPECT_EQ(mistake([](const JsonField &root) { root["messages"].items()[1]["role"].text(); }),
            std::tuple("'messages[1].role' is 5; expected a string", "messages[1].role",
                       "invalid_value"));
  EXPECT_EQ(
      mistake([](const JsonField &root) { root["tools"].elements(); }),
      std::tuple("'tools' is missing; expected an array", "tools", "missing_required_parameter"));
  EXPECT_EQ(
      mistake([](const JsonField &root) { root["format"].reject("no", "unsupported_parameter"); }),
      std::tuple("'format' is an object; no", "format", "unsupported_parameter"));

  const JsonField root(request, "");
  EXPECT_EQ(root["n"].integer({0, INT64_MAX}), 9007199254740993);
  EXPECT_TRUE(root["format"].equals(R"({"a": [2], "b": 1})"));
  EXPECT_FALSE(root["format"].equals(R"({"a": [3], "b": 1})"));
}

TEST(JsonInput, RecognisesAGitLfsPointer) {
  EXPECT_THAT(errorOf(parseJson("version https://git-lfs.github.com/spec/v1\n", "f")),
              HasSubstr("git lfs pull"));
}

TEST(JsonInput, LimitsCountStructureAndNotStrings) {
  const JsonLimits limits = {.maxBytes = 20, .maxDepth = 2, .maxValues = 4};
  EXPECT_TRUE(parseJson(R"([["\"[[,,,\\"]])", "f", limits));
  EXPECT_THAT(errorOf(parseJson("[[[]]]", "f", limits)), StartsWith("f:1:3: nested deeper"));
  EXPECT_THAT(errorOf(parseJson("[1,2,3,4,5]", "f", limits)), HasSubstr("more values"));
  EXPECT_THAT(errorOf(parseJson(std::string(21, ' '), "f", limits)), HasSubstr("20 bytes"));
}

TEST(Utf8, RejectsOverlongFormsSurrogatesAndTruncation) {
  EXPECT_TRUE(isValidUtf8("\x7F\u0080\u07FF\u0800\uD7FF\uE000\U00010000\U0010FFFF"));
  for (const char *bad : {"\xC1\xBF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF",
                          "\xF4\x90\x80\x80", "\x80", "\xE2\x82"})
    EXPECT_EQ(validUtf8Prefix("ab"s + bad), 2) << quote(bad);
}

TEST(Utf8, QuoteKeepsTextHarmlessAndShort) {
  EXPECT_EQ(quote("\u00E9\"\x1B\xFF"), "\"\u00E9\\\"\\x1b\\xff\"");
  EXPECT_LT(quote(std::string(9999, 'x')).size(), 130);
}

} // namespace
} // namespace attnrt
