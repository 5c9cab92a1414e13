#pragma once

#include "attnrt/request.h"
#include "runtime/text/tokenizer.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace attnrt {

/// Turns a request's tokens into its text, which it cuts before the first stop string wherever the
/// tokens' borders fall.
class AnswerText {
public:
  /// The request's stop strings are valid. Without a tokenizer the text is only its echo.
  AnswerText(const Tokenizer *tokenizer, const Request &request, std::span<const int32_t> prompt);

  /// Both return whether a stop string has appeared. It is dropped, with whatever follows it.
  bool push(int32_t token, bool mayStop);
  bool finish();

  /// The text since the last call that no stop string can claim any more.
  std::string take() { return std::exchange(ready_, {}); }

private:
  enum class Match : uint8_t { None, Begun, Whole };

  void hold(std::string_view text, bool hidden);
  Match matchAt(size_t start, size_t stop) const;
  /// Makes the first bytes held ready.
  void release(size_t count);
  bool findStop();

  std::optional<StreamDecoder> decoder_; // until the text has ended
  bool skipsSpecialTokens_;
  std::vector<std::string> stops_;
  /// The special tokens that the stop strings spell out, and that the text leaves out.
  std::map<int32_t, std::string> hiddenTokens_;
  std::vector<bool> seesHidden_; // [stops_]

  std::string ready_;
  std::string held_;           // the start of a stop string
  std::vector<bool> isHidden_; // [held_]
};

} // namespace attnrt
