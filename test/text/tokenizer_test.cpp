#include "runtime/support/files.h"
#include "runtime/text/compile_tokenizer.h"
#include "test/text/exercise.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <list>
#include <random>
#include <thread>

namespace attnrt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char *kTiny =
    R"({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})";

std::string fixture(const std::string &name) {
  return *readTextFile(ATTNC_FIXTURES "/tokenizers/" + name + ".json", kMaxTokenizerJsonBytes);
}

/// The tiny tokenizer, with a JSON merge patch applied.
std::string tiny(std::string_view patch) {
  Json json = Json::parse(kTiny);
  json.merge_patch(Json::parse(patch));
  return json.dump();
}

std::string splittingOn(std::string_view pattern) {
  const Json split = {
      {"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}};
  return tiny(Json{{"pre_tokenizer", split}}.dump());
}

template <class T>
std::string errorOf(const Result<T> &result) {
  return result ? "no error" : result.error().message;
}

std::string repeat(std::string_view unit, size_t bytes) {
  std::string text;
  while (text.size() < bytes)
    text += unit;
  return text;
}

class TokenizerTest : public testing::Test {
protected:
  Tokenizer load(const std::string &json, const Json *config = nullptr) {
    auto compiled = compileTokenizer(json, "tokenizer.json", config);
    EXPECT_TRUE(compiled) << compiled.error().message;
    return *Tokenizer::load(compiled_.emplace_back(*std::move(compiled)));
  }

private:
  std::list<std::vector<uint8_t>> compiled_;
};

TEST_F(TokenizerTest, RefusesByKeyWhatItDoesNotSupport) {
  const std::vector<std::pair<const char *, const char *>> cases = {
      {R"({"model": null})", "'model' is missing; expected an object"},
      {R"({"model": {"type": "Unigram"}})", R"('model.type' is "Unigram"; that is not supported)"},
      {R"({"model": {"dropout": 0.1}})", "'model.dropout' is 0.1; that is not supported"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "'model.end_of_word_suffix' "},
      {R"({"model": {"fuse_unk": 1}})", "'model.fuse_unk' is 1; expected true or false"},
      {R"({"model": {"vocab": {"c": -1}}})", R"('model.vocab["c"]' is -1; expected an integer)"},
      {R"({"model": {"vocab": {"c": 4294967296}}})", R"('model.vocab["c"]' is 4294967296; )"},
      {R"({"model": {"vocab": {"c": 1}}})",
       R"('model.vocab["c"]' is 1; id 1 already belongs to "b")"},
      {R"({"model": {"merges": ["a b", "b a"]}})", R"('model.merges[1]' is "b a"; "ba" is not in)"},
      {R"({"model": {"merges": [["a"]]}})", "'model.merges[0]' is an array; expected two tokens"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]}})",
       R"('normalizer.normalizers[0].type' is "Precompiled"; that is not supported)"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "'pre_tokenizer.type' "},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "ab"}})",
       R"('pre_tokenizer.replacement' is "ab"; expected one character)"},
      {R"({"decoder": {"type": "WordPiece"}})", "'decoder.type' "},
      {R"({"decoder": {"type": "Replace", "pattern": {"Regex": "a"}, "content": ""}})",
       "'decoder.pattern.Regex' "},
      {R"({"post_processor": {"type": "BertProcessing", "cls": ["a", 0], "sep": ["z", 9]}})",
       "'post_processor' is an object; it adds id 9, which has no token"},
      {R"({"added_tokens": [{"content": 3}]})",
       "'added_tokens[0].content' is 3; expected a string"},
  };
  for (const auto &[patch, message] : cases)
    EXPECT_THAT(errorOf(compileTokenizer(tiny(patch), "t.json")),
                testing::StartsWith(std::string("t.json: ") + message));
}

TEST_F(TokenizerTest, RefusesPatternsThatPcre2WouldReadDifferently) {
  for (const char *pattern : {R"([\p{L}&&[^a]])", "[[:alpha:]]", "a(?i)b|c", "(?m:.)", R"((a)\1)",
                              R"(\C)", R"(a\Kb)", "(*ACCEPT)", R"(\xE9)", R"(\p{Nothing})", "(a"})
    EXPECT_THAT(errorOf(compileTokenizer(splittingOn(pattern))),
                HasSubstr("'pre_tokenizer.pattern.Regex' "))
        << pattern;
}

TEST_F(TokenizerTest, EquivalentFilesCompileToTheSameBytes) {
  const std::vector<uint8_t> plain = *compileTokenizer(kTiny);
  EXPECT_EQ(*compileTokenizer(tiny(R"({"model": {"merges": [["a", "b"]]}})")), plain);
  EXPECT_EQ(*compileTokenizer(tiny(R"({"truncation": {"max_length": 1}, "other": 1})")), plain);
  EXPECT_EQ(*compileTokenizer(std::string(kByteOrderMark) + "\r\n" + kTiny + "\r\n\r\n"), plain);
}

TEST_F(TokenizerTest, KnowsWhichIdsExist) {
  const Tokenizer tokenizer =
      load(tiny(R"({"model": {"vocab": {"z": 7}}, "added_tokens": [{"content": "<x>"}]})"));
  std::vector<int32_t> ids;
  for (int32_t id = -1; id < 10; ++id)
    if (tokenizer.hasId(id))
      ids.push_back(id);
  EXPECT_THAT(ids, ElementsAre(0, 1, 2, 4, 7));
  EXPECT_EQ(tokenizer.idLimit(), 8);
  EXPECT_EQ(tokenizer.findToken("<x>"), 4);
  EXPECT_EQ(tokenizer.findToken("ab"), 2);
  EXPECT_EQ(tokenizer.findToken("ba"), std::nullopt);
}

TEST_F(TokenizerTest, TakesTokensThatOnlyTheConfigHas) {
  Json config = Json::parse(R"({"eos_token": "<end>", "bos_token": {"content": "<9>"},
      "pad_token": null, "add_bos_token": true, "additional_special_tokens": ["<more>"],
      "added_tokens_decoder": {"10": {"content": "<10>", "special": true},
                               "9": {"content": "<9>", "special": false}}})");
  const Tokenizer tokenizer = load(kTiny, &config);
  const std::vector<int32_t> ids = *tokenizer.encode("<9><10><end><more>ab");
  EXPECT_THAT(ids, ElementsAre(3, 4, 5, 6, 2));
  EXPECT_EQ(tokenizer.decode(ids), "ab");

  config["split_special_tokens"] = true;
  EXPECT_THAT(errorOf(compileTokenizer(kTiny, "tokenizer.json", &config)),
              HasSubstr("tokenizer_config.json: 'split_special_tokens' is true; that is not"));
}

// scripts/fixtures/make_tokenizer_classes.py records the cases.
TEST_F(TokenizerTest, FollowsTheClassThatAutoTokenizerChooses) {
  const Json cases = *readJsonFile(ATTNC_FIXTURES "/tokenizer_classes.json");
  ASSERT_FALSE(cases.empty());
  for (const Json &given : cases) {
    SCOPED_TRACE(toText(given["model_type"]) + toText(given["config"]));
    const auto compiled = compileTokenizer(fixture(given["file"]), "t.json", &given["config"],
                                           given.value("model_type", ""));
    const Tokenizer tokenizer = *Tokenizer::load(*compiled);
    for (const Json &text : given["texts"]) {
      const std::vector<int32_t> ids = *tokenizer.encode(text.value("text", ""));
      EXPECT_EQ(toText(ids), toText(text["ids"])) << text["text"];
      EXPECT_EQ(tokenizer.decode(ids), text.value("decoded", ""));
    }
  }
}

TEST_F(TokenizerTest, Qwen35KeepsItsOwnPattern) {
  const Json config = {{"tokenizer_class", "Qwen2Tokenizer"}};
  const std::string file = fixture("smollm2");
  EXPECT_EQ(*compileTokenizer(file, "t.json", &config, "qwen3_5_moe"), *compileTokenizer(file));
  EXPECT_NE(*compileTokenizer(file, "t.json", &config, "qwen3_next"), *compileTokenizer(file));
}

TEST_F(TokenizerTest, SkipsASpecialTokenThatNormalisingChanges) {
  const Tokenizer tokenizer = load(tiny(R"({"normalizer": {"type": "Lowercase"},
      "added_tokens": [{"content": "<S>", "special": true, "normalized": true}]})"));
  EXPECT_EQ(tokenizer.decode(*tokenizer.encode("<S>A")), "a");
}

TEST_F(TokenizerTest, RefusesTextItCannotEncode) {
  const Tokenizer tokenizer = load(tiny(R"({"model": {"unk_token": "?"}})"));
  EXPECT_THAT(errorOf(tokenizer.encode("ab\xE2\x82")), HasSubstr("not valid UTF-8 at byte 2"));
  EXPECT_THAT(errorOf(tokenizer.encode("abc")), HasSubstr(R"(no token for "c")"));
  EXPECT_THAT(errorOf(tokenizer.encode(std::string(kMaxTextBytes + 1, 'a'))), HasSubstr("limit"));
}

TEST_F(TokenizerTest, StopsATokenizerThatWouldRunAway) {
  EXPECT_THAT(errorOf(load(splittingOn("(a|aa)+$")).encode(repeat("a", 200) + "b")),
              HasSubstr("gave up"));
  const Json twice = {{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", "aa"}};
  const Json chain = {{"type", "Sequence"}, {"normalizers", std::vector<Json>(32, twice)}};
  EXPECT_THAT(errorOf(load(tiny(Json{{"normalizer", chain}}.dump())).encode("a")),
              HasSubstr("times as long"));
}

TEST_F(TokenizerTest, StreamsACharacterOnceItIsComplete) {
  for (const char *name : {"llama2", "llama3"}) {
    const Tokenizer tokenizer = load(fixture(name));
    const std::vector<int32_t> ids = *tokenizer.encode("\U00010348");
    const std::span<const int32_t> bytes = std::span(ids).last(4);
    StreamDecoder decoder(tokenizer, bytes.first(1));
    EXPECT_EQ(decoder.push(bytes[1]), "");
    EXPECT_EQ(decoder.push(bytes[2]), "");
    EXPECT_EQ(decoder.push(bytes[3]), "\U00010348");
    EXPECT_EQ(decoder.push(bytes[0]), "");
    EXPECT_EQ(decoder.finish(), kReplacementCharacter);
  }
}

TEST_F(TokenizerTest, KeepsALeadingSpaceOnlyAfterText) {
  const Tokenizer tokenizer = load(fixture("llama2"));
  const int32_t word = tokenizer.findToken("\u2581the").value();
  EXPECT_EQ(StreamDecoder(tokenizer, *tokenizer.encode("in")).push(word), " the");
  EXPECT_EQ(StreamDecoder(tokenizer, *tokenizer.encode("")).push(word), "the");
}

// Quadratic work on these would not finish.
TEST_F(TokenizerTest, EncodesVeryLongRuns) {
  for (const char *name : {"llama2", "tekken", "qwen", "deepseek-v2", "deepseek-v3", "smollm2"}) {
    const Tokenizer tokenizer = load(fixture(name));
    for (const char *unit : {" ", "\n", "l", "A", "\u3000", "\u2003 ", "<|im"}) {
      const std::string text = "x" + repeat(unit, 1 << 18) + "1";
      const auto ids = tokenizer.encode(text);
      ASSERT_TRUE(ids) << name << " " << quote(unit) << ": " << ids.error().message;
      EXPECT_TRUE(tokenizer.decode(*ids) == text) << name << " " << quote(unit);
    }
  }
}

TEST_F(TokenizerTest, StopsAtTheEndOfTheContext) {
  for (const char *name : {"llama2", "qwen"}) {
    const Tokenizer tokenizer = load(fixture(name));
    const auto count = std::ssize(*tokenizer.encode("in the end"));
    EXPECT_TRUE(tokenizer.encode("in the end", true, count));
    EXPECT_EQ(tokenizer.encode("in the end", true, count - 1).error().code,
              "context_length_exceeded");
    // Neither one word nor many are read to their end, which is 8,388,608 tokens away.
    for (const char *unit : {"q", "q\n"})
      EXPECT_THAT(errorOf(tokenizer.encode(repeat(unit, 8 << 20), true, 1'000'000)),
                  testing::MatchesRegex("the prompt has at least 10[0-9]{5} tokens, but this "
                                        "model's maximum context length is 1000000 tokens"));
  }
}

// Merges go from the right, so the first token depends on the length of the whole word.
TEST_F(TokenizerTest, MergesAcrossAnyDistance) {
  constexpr int kLetters = 20'001;
  const auto letter = [](int index) {
    std::string text;
    appendUtf8(text, 0x4E00 + index);
    return text;
  };
  Json vocab = Json::object();
  Json merges = Json::array();
  auto &entries = vocab.get_ref<Json::object_t &>();
  std::string word;
  for (int i = 0; i < kLetters; ++i) {
    entries.emplace_back(letter(i), i);
    word += letter(i);
  }
  std::vector<int32_t> expected = {0};
  for (int i = kLetters - 2; i >= 0; --i) {
    entries.emplace_back(letter(i) + letter(i + 1), kLetters + i);
    merges.push_back(letter(i) + " " + letter(i + 1));
  }
  for (int i = 1; i < kLetters; i += 2)
    expected.push_back(kLetters + i);
  const Json file = {{"model", {{"vocab", vocab}, {"merges", merges}}}};
  EXPECT_TRUE(*load(toText(file)).encode(word) == expected);
}

TEST_F(TokenizerTest, OrdersAVeryLongRunOfMarks) {
  const Tokenizer tokenizer = load(fixture("qwen"));
  const std::string sorted = repeat("\u0323", 1 << 19) + repeat("\u0301", 1 << 19);
  EXPECT_TRUE(tokenizer.decode(*tokenizer.encode(repeat("\u0301\u0323", 1 << 20))) == sorted);
}

TEST_F(TokenizerTest, RepeatsAGroupPastTheDefaultStack) {
  EXPECT_EQ(load(splittingOn("(a|b)+")).encode(repeat("ab", 1 << 18))->size(), 1 << 17);
}

TEST_F(TokenizerTest, ServesManyThreads) {
  const Tokenizer tokenizer = load(fixture("qwen"));
  const std::string text = repeat("It's 10:45 <|im_end|> \u4ECA\u5929\n", 20000);
  std::vector<std::jthread> threads(4);
  for (std::jthread &thread : threads)
    thread = std::jthread(
        [&] { EXPECT_TRUE(tokenizer.decode(*tokenizer.encode(text), false) == text); });
}

TEST_F(TokenizerTest, SurvivesDamagedTables) {
  std::mt19937 random(7); // NOLINT(bugprone-random-generator-seed): the test must be repeatable.
  int refused = 0;
  for (const char *name : {"llama2", "assorted-00"}) {
    const std::vector<uint8_t> intact = *compileTokenizer(fixture(name));
    for (int round = 0; round < 300; ++round) {
      std::vector<uint8_t> damaged = intact;
      damaged.resize(round % 10 == 0 ? 1 + random() % intact.size() : intact.size());
      for (int i = 0; i < 3; ++i)
        damaged[random() % damaged.size()] = random();
      if (const auto tokenizer = Tokenizer::load(damaged))
        exercise(*tokenizer);
      else
        ++refused;
    }
  }
  EXPECT_GT(refused, 60);
  EXPECT_THAT(errorOf(Tokenizer::load({})), HasSubstr("compile the model again"));
}

TEST(Tokenizer, TheBytesOfTokensMakeUpTheirText) {
  const std::string text = "the cat  sat\n\U0001F9EA \u4E26\uFFFD";
  for (const auto &[name, lead] : {std::pair{"smollm2", ""}, {"llama2", " "}, {"mistral", " "}}) {
    const std::vector<uint8_t> compiled = *compileTokenizer(fixture(name));
    const Tokenizer tokenizer = *Tokenizer::load(compiled);
    const std::vector<int32_t> ids = *tokenizer.encode(text);
    std::string joined;
    for (const int32_t id : ids)
      joined += tokenizer.bytesOf(id, /*skipSpecialTokens=*/true);
    EXPECT_EQ(joined, lead + text) << name;
  }
}

} // namespace
} // namespace attnrt
