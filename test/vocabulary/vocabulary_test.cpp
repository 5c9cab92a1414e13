#include "compiler/checkpoint/text.h"
#include "runtime/support/files.h"
#include "runtime/text/compile_pieces.h"
#include "test/compiler/folder.h"
#include "test/text/recorded_cases.h"

#include <cstdlib>

namespace attnc::test {
namespace {

namespace fs = std::filesystem;
using attnrt::JsonField;
using attnrt::Tokenizer;
using Ids = std::vector<int32_t>;

const fs::path kFixtures = ATTNC_FIXTURES "/vocabularies";

attnrt::Result<attnrt::fb::TextT> readFolder(const fs::path &folder, const Warn &warn) {
  return readText(folder, valueOf(JsonField::readIfPresent(folder / "config.json")), 1 << 20, warn);
}

// The cases are what scripts/fixtures/make_vocabularies.py recorded from each maker's library.
TEST(VocabularyParity, EncodesAndDecodesAsItsMakersLibraryDoes) {
  const char *other = std::getenv("ATTNC_TOKENIZER_CASES");
  int count = 0;
  for (const auto &entry : fs::directory_iterator(other != nullptr ? other : kFixtures)) {
    const fs::path &folder = entry.path();
    SCOPED_TRACE(folder.string());
    const auto text = readFolder(folder, [](const std::string &what) { ADD_FAILURE() << what; });
    ASSERT_TRUE(text) << text.error().message;
    attnrt::checkRecordedCases(text->tokenizer, folder / "cases.jsonl");
    ++count;
  }
  EXPECT_GT(count, 0);
}

class Vocabulary : public FolderTest {
protected:
  static std::string fixture(const std::string &path) {
    return valueOf(attnrt::readFile(kFixtures / path, 1 << 20));
  }

  attnrt::Result<attnrt::fb::TextT> read(const std::string &file, const std::string &bytes) {
    const fs::path path = save(file, bytes);
    auto text = readFolder(folder, warn);
    fs::remove(path);
    return text;
  }

  static Ids encode(const attnrt::fb::TextT &text, std::string_view prompt) {
    return valueOf(valueOf(Tokenizer::load(text.tokenizer)).encode(prompt));
  }

  static std::string replaced(std::string text, std::string_view from, std::string_view to) {
    return text.replace(text.find(from), from.size(), to);
  }

  const std::string pieces = fixture("pieces-llama/tokenizer.model");
  const std::string ranks = fixture("kimi/tiktoken.model");
  const std::string tekken = fixture("tekken-v13/tekken.json");
};

TEST_F(Vocabulary, NamesItsOwnBeginningAndEnd) {
  for (const auto &text : {read("tokenizer.model", pieces), read("tekken.json", tekken)}) {
    ASSERT_TRUE(text);
    EXPECT_EQ(text->bos_token, "<s>");
    EXPECT_EQ(text->eos_token, "</s>");
    EXPECT_EQ(text->stop_ids, Ids{2});
  }
}

TEST_F(Vocabulary, TheConfigRenamesTokensAndFramesTheText) {
  save("tokenizer_config.json", R"({"add_bos_token": false, "add_eos_token": true,
      "eos_token": "<|end|>", "added_tokens_decoder": {
      "3": {"content": "<|end|>", "special": true}, "9000": {"content": "<far>", "rstrip": true}}})");
  const attnrt::fb::TextT text = valueOf(read("tokenizer.model", pieces));
  EXPECT_EQ(encode(text, "<far>  [/INST]"), (Ids{9000, 4, 3}));
  EXPECT_GT(encode(text, "[INST]").size(), 2U);
  EXPECT_EQ(text.stop_ids, Ids{3});
}

TEST_F(Vocabulary, OlderFilesAddTokensToo) {
  save("added_tokens.json", R"({"<|b|>": 9001, "<|a|>": 9000})");
  save("special_tokens_map.json", R"({"eos_token": {"content": "<|b|>"}})");
  const attnrt::fb::TextT text = valueOf(read("tokenizer.model", pieces));
  EXPECT_EQ(encode(text, "<|a|><|b|>"), (Ids{1, 9000, 9001}));
  EXPECT_EQ(valueOf(Tokenizer::load(text.tokenizer)).decode(Ids{9000, 9001}), "<|a|>");
  EXPECT_EQ(text.stop_ids, Ids{9001});
}

TEST_F(Vocabulary, TokenizerJsonComesFirst) {
  save("tokenizer.json", R"({"model": {"vocab": {"a": 7}, "merges": []}})");
  EXPECT_EQ(encode(valueOf(read("tokenizer.model", "not read")), "a"), Ids{7});
}

TEST_F(Vocabulary, RefusesAFileThatIsCutAnywhere) {
  for (size_t size = 0; size < pieces.size(); size += size < 100 ? 1 : 97)
    EXPECT_TRUE(failsWith(read("tokenizer.model", pieces.substr(0, size)), "tokenizer.model: "));
  EXPECT_TRUE(failsWith(read("tekken.json", tekken.substr(0, 5000)), "tekken.json:1:"));
  EXPECT_TRUE(failsWith(read("tiktoken.model", ranks.substr(0, 16)), "line 3 is"));
  EXPECT_TRUE(failsWith(read("tiktoken.model", ranks.substr(0, 14)), "the byte 0x02"));
}

TEST_F(Vocabulary, RefusesAnInconsistentFile) {
  const std::tuple<const char *, std::string, const char *> cases[] = {
      {"tokenizer.model", "version https://git-lfs.github.com/spec/v1\n", "git-lfs"},
      {"tiktoken.model", ranks + "enp6 5\n", "the rank 5 to a second token"},
      {"tiktoken.model", ranks + "enp6 9000\n", "no line has the rank 480"},
      {"tiktoken.model", ranks + "eg== 480\n", "tokens 122 and 480 are both"},
      {"tekken.json", replaced(tekken, R"("rank":7,)", R"("rank":8,)"), "'vocab[7].rank' is 8"},
      {"tekken.json", replaced(tekken, "AA==", "A"), "'vocab[0].token_bytes'"},
      {"tekken.json", replaced(tekken, "size\":480", "size\":999"), "'vocab[480].rank'"},
      {"tekken.json", replaced(tekken, "\"special_tokens", "\"other"), "'special_tokens'"},
      {"tekken.json", replaced(tekken, "[^", "(?<name>"), "its pattern"}};
  for (const auto &[file, bytes, reason] : cases)
    EXPECT_TRUE(failsWith(read(file, bytes), reason));
}

TEST_F(Vocabulary, AnUnsupportedModelLeavesAPlanForIds) {
  // A later field of a protobuf replaces the earlier.
  const std::pair<std::string, const char *> cases[] = {
      {"\x12\x02\x18\x01", "a Unigram model"},
      {"\x1A\x0D\x0A\x08nmt_nfkc\x12\x01x", "the normalisation rule \"nmt_nfkc\""}};
  for (const auto &[field, reason] : cases) {
    EXPECT_TRUE(valueOf(read("tokenizer.model", pieces + field)).tokenizer.empty());
    EXPECT_TRUE(mentions(warnings, reason));
  }
}

TEST(Pieces, RefusesWhatItCannotMatch) {
  using attnrt::PieceKind;
  const auto with = [](const attnrt::Piece &piece) {
    return attnrt::compilePieces({.pieces = {{"a"}, {"b"}, piece}}, "f");
  };
  EXPECT_TRUE(with({"[PAD]", 0, PieceKind::Unused}));
  EXPECT_TRUE(failsWith(with({"ab", 0, PieceKind::Unused}), "restricted vocabulary"));
  EXPECT_TRUE(failsWith(with({"ab", NAN}), "the score nan"));
  EXPECT_TRUE(failsWith(with({"\xFF", 0, PieceKind::Control}), "bytes of UTF-8"));
  EXPECT_TRUE(failsWith(attnrt::compilePieces({.pieces = {{"a"}}, .prefixIds = {1}}, "f"), "id 1"));
}

} // namespace
} // namespace attnc::test
