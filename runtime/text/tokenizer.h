#pragma once

#include "attnrt/result.h"
#include "runtime/support/byte_range.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

/// The longest text that Tokenizer::encode takes.
inline constexpr int64_t kMaxTextBytes = int64_t{64} << 20;

/// Tokens that only some parts of a text may spell. Elsewhere their spelling is ordinary text.
struct TokenGuard {
  /// Sorted ids of added tokens.
  std::span<const int32_t> ids;
  std::span<const ByteRange> trusted;
};

/// Text to ids and back, as the `tokenizers` library does it. Any number of threads may share one.
class Tokenizer {
public:
  /// Checks what compileTokenizer made, trusting none of it, and uses it in place: `compiled` must
  /// outlive the tokenizer and be aligned to 4 bytes.
  static Result<Tokenizer> load(std::span<const uint8_t> compiled);

  Tokenizer(Tokenizer &&) noexcept;
  Tokenizer &operator=(Tokenizer &&) noexcept;
  ~Tokenizer();

  /// `addSpecialTokens` asks for the post-processor's tokens, such as a leading BOS. Special tokens
  /// spelt out in the text are recognised either way. Invalid UTF-8 is an error. So is a text of
  /// more than `mostTokens`, and work on it stops there.
  Result<std::vector<int32_t>> encode(std::string_view text, bool addSpecialTokens = true,
                                      int64_t mostTokens = INT64_MAX,
                                      const TokenGuard &guard = {}) const;

  /// Refuses a text that would not fit even if each of its tokens were the longest that there is.
  Status checkLength(size_t bytes, int64_t mostTokens) const;

  /// Ids without a token are skipped. Bytes that are not UTF-8 become U+FFFD.
  std::string decode(std::span<const int32_t> ids, bool skipSpecialTokens = true) const;

  /// What a token adds in the middle of a text. Its bytes may be only part of a character.
  std::string bytesOf(int32_t id, bool skipSpecialTokens) const;

  /// One more than the largest id. Smaller ids may still lack a token.
  int32_t idLimit() const;
  bool hasId(int32_t id) const;
  /// Whether a token is matched whole, before BPE sees the text.
  bool isAdded(int32_t id) const;
  /// Sorted.
  std::vector<int32_t> specialIds() const;
  /// The id of a token spelt as in tokenizer.json, such as "<|im_end|>".
  std::optional<int32_t> findToken(std::string_view spelling) const;

private:
  friend class StreamDecoder;
  struct Parts;
  explicit Tokenizer(std::unique_ptr<const Parts> parts);

  std::unique_ptr<const Parts> parts_;
};

/// Decodes a continuation a token at a time. Every piece is valid UTF-8.
class StreamDecoder {
public:
  /// The prompt gives no text; it decides whether a leading space is kept, and may hold the first
  /// bytes of a character. `tokenizer` must outlive the decoder.
  explicit StreamDecoder(const Tokenizer &tokenizer, std::span<const int32_t> prompt = {});

  StreamDecoder(StreamDecoder &&) noexcept;
  StreamDecoder &operator=(StreamDecoder &&) noexcept;
  ~StreamDecoder();

  /// The text that this token completes, which may be none.
  std::string push(int32_t id, bool skipSpecialTokens = true);
  /// What was still held back, with U+FFFD for an unfinished character.
  std::string finish();

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace attnrt
