// Checks the cases that scripts/fixtures/make_tokenizers.py recorded from the `tokenizers` library.

#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/text/compile_tokenizer.h"
#include "test/text/recorded_cases.h"

#include <cstdlib>

namespace attnrt {
namespace {

namespace fs = std::filesystem;

Result<std::vector<uint8_t>> compiledForm(const fs::path &path) {
  ATTN_ASSIGN(const std::string bytes, readFile(path, kMaxTokenizerJsonBytes));
  if (path.extension() == ".json")
    return compileTokenizer(bytes);
  return std::vector<uint8_t>(bytes.begin(), bytes.end());
}

void checkTokenizer(const fs::path &path) {
  const auto compiled = compiledForm(path);
  ASSERT_TRUE(compiled) << compiled.error().message;
  checkRecordedCases(*compiled, fs::path(path).replace_extension(".jsonl"));
}

void checkFolder(const fs::path &folder, std::string_view extension) {
  int count = 0;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != extension)
      continue;
    SCOPED_TRACE(entry.path().string());
    checkTokenizer(entry.path());
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(TokenizerParity, EncodesDecodesAndStreamsAsTheLibraryDoes) {
  // compare_tokenizers.py points this at its larger sets.
  const char *folder = std::getenv("ATTNC_TOKENIZER_CASES");
  checkFolder(folder ? folder : ATTNC_FIXTURES "/tokenizers", ".json");
}

// These files stand for plans that users already have: never regenerate them.
TEST(TokenizerCompatibility, ReadsTheTablesOfEarlierVersions) {
  checkFolder(ATTNC_FIXTURES "/tokenizers/version-1", ".bin");
}

} // namespace
} // namespace attnrt
