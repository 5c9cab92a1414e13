#pragma once

#include "runtime/support/json.h"
#include "runtime/support/utf8.h"
#include "runtime/text/tokenizer.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <fstream>

namespace attnrt {

inline std::string stream(const Tokenizer &tokenizer, std::span<const int32_t> ids, size_t prompt) {
  StreamDecoder decoder(tokenizer, ids.first(prompt));
  std::string text;
  for (const int32_t id : ids.subspan(prompt)) {
    const std::string piece = decoder.push(id);
    EXPECT_TRUE(isValidUtf8(piece));
    text += piece;
  }
  return text + decoder.finish();
}

inline void checkCase(const Tokenizer &tokenizer, const Json &expected) {
  const std::vector<int32_t> ids = expected["ids"];
  if (expected.contains("text")) {
    const auto encoded =
        tokenizer.encode(expected["text"].get<std::string>(), expected["add_special"]);
    ASSERT_TRUE(encoded) << encoded.error().message;
    EXPECT_EQ(*encoded, ids);
  }
  if (!expected.contains("decoded") && !expected.contains("without_special"))
    return;
  const std::string decoded = expected.value("decoded", "");
  const std::string shown = expected.value("without_special", decoded);
  if (expected.contains("decoded")) {
    EXPECT_EQ(tokenizer.decode(ids, /*skipSpecialTokens=*/false), decoded);
  }
  EXPECT_EQ(tokenizer.decode(ids), shown);
  if (expected.contains("prompt")) {
    EXPECT_EQ(stream(tokenizer, ids, 0), shown);
    EXPECT_EQ(stream(tokenizer, ids, expected["prompt"]), shown.substr(expected.value("skip", 0)));
  }
}

/// `file` has a line of JSON for each case.
inline void checkRecordedCases(std::span<const uint8_t> compiled,
                               const std::filesystem::path &file) {
  const auto tokenizer = Tokenizer::load(compiled);
  ASSERT_TRUE(tokenizer) << tokenizer.error().message;

  const testing::TestResult &result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  const int enoughFailures = result.total_part_count() + 3;
  std::ifstream cases(file);
  int count = 0;
  for (std::string line; std::getline(cases, line) && result.total_part_count() < enoughFailures;) {
    SCOPED_TRACE(line);
    checkCase(*tokenizer, Json::parse(line));
    ++count;
  }
  EXPECT_GT(count, 0);
}

} // namespace attnrt
