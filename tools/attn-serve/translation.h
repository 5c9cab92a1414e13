#pragma once

#include "runtime/support/json_field.h"
#include "tools/attn-serve/answer.h"

#include <initializer_list>
#include <map>
#include <set>

namespace attnrt::serve {

inline constexpr std::string_view kUnsupported = "unsupported_parameter";
inline constexpr std::string_view kNoLogprobs = "only /v1/chat/completions gives log-probabilities";

/// A request of another API, as it is rewritten into a body of /v1/chat/completions.
///
/// Each part comes with the field that it was made from, so that errors name what the client wrote.
/// The keys that nothing takes stay as they are, to be read or refused as in a chat.
class Translation {
public:
  /// The body must outlive this. Throws ApiError unless it is an object.
  explicit Translation(const Json &body);
  ~Translation();

  JsonField take(std::string_view key);
  /// For keys that change nothing.
  void drop(std::initializer_list<std::string_view> keys);
  /// For features that are missing, unless they are false or empty.
  void refuse(std::initializer_list<std::string_view> keys, std::string_view explanation);

  void set(const std::string &key, Json value, const JsonField &origin);
  /// If it is there.
  void copy(const std::string &key, const JsonField &origin);
  /// Adds to "messages" or "tools", and returns the path that it has there.
  std::string append(const std::string &key, Json value, const JsonField &origin);
  /// Null if there is none. It lasts until the next change.
  Json *lastMessage();
  /// Tells the template whether the model is to reason, unless the request's own variables do.
  void setThinking(bool isOn);
  /// For a place in the chat, such as "tools[2].function", and all within it.
  void noteOrigin(const std::string &path, const JsonField &origin);

  /// Call one of these, once. They throw ApiError, also for a mistake that a field has recorded.
  Task read(const TaskReader &reader);
  std::vector<int32_t> encode(const TaskReader &reader);

private:
  const Json &finish();
  template <class T>
  T inOwnTerms(Result<T> result) const;

  const JsonField body_;
  std::unique_ptr<Json> chat_;
  std::set<std::string, std::less<>> taken_;
  /// By the path in the chat, that in the body.
  std::map<std::string, std::string, std::less<>> origins_;
  std::optional<bool> thinks_;
};

/// The most that the routes which only count or split a text accept.
inline constexpr int64_t kMaxCountedTokens = int64_t{1} << 20;

/// Rejects the keys of an object that are not among those known.
void expectKeys(const JsonField &object, std::initializer_list<std::string_view> known);

/// The members of an object that are among those named, and not null.
Json membersOf(const JsonField &object, std::initializer_list<const char *> keys);

/// Adds a line, or a text of several.
void appendLine(std::string &text, const std::string &line);

} // namespace attnrt::serve
