#pragma once

#include "attnrt/request.h"
#include "runtime/calls/answer_parser.h"
#include "runtime/text/tokenizer.h"

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace attnrt {

/// Turns a request's tokens into its reasoning, its text and its calls. It cuts the text before the
/// first stop string, wherever the tokens' borders fall.
class AnswerText {
public:
  /// The request's stop strings are valid. Without a tokenizer the text is only its echo.
  AnswerText(const Tokenizer *tokenizer, const Request &request, std::span<const int32_t> prompt);

  /// Both return whether a stop string has appeared. It is dropped, with whatever follows it.
  bool push(int32_t token, bool mayStop);
  bool finish();

  /// What has become certain since the last call.
  AnswerParser::Parts take() { return std::exchange(ready_, {}); }
  /// Once it has finished: says what only the end shows.
  void describe(Completion &completion) const;

private:
  enum class Match : uint8_t { None, Begun, Whole };

  /// Holds the text of these, and makes the rest ready. Returns whether a stop string appeared.
  bool absorb(AnswerParser::Parts parts, bool mayStop);
  void hold(std::string_view text, bool hidden);
  Match matchAt(size_t start, size_t stop) const;
  /// Makes the first bytes held ready.
  void release(size_t count);
  bool findStop();

  std::optional<StreamDecoder> decoder_; // until the text has ended
  bool skipsSpecialTokens_;
  std::shared_ptr<const AnswerSyntax> syntax_;
  std::optional<AnswerParser> parser_; // with a syntax
  int64_t tokens_ = 0;
  int64_t reasoningTokens_ = 0;
  bool hasCalls_ = false;

  std::vector<std::string> stops_;
  /// The special tokens that the stop strings spell out, and that the text leaves out.
  std::map<int32_t, std::string> hiddenTokens_;
  std::vector<bool> seesHidden_; // [stops_]
  std::string stopFound_;

  AnswerParser::Parts ready_;
  std::string held_;           // the start of a stop string
  std::vector<bool> isHidden_; // [held_]
};

} // namespace attnrt
