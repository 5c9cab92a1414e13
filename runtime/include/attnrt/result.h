#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace attnrt {

/// What went wrong, in words for the user: the cause, what was expected, and what to do.
struct Error {
  std::string message;
  /// For a refused request: the option at fault, and a literal that names the cause, as OpenAI's
  /// API does. Either may be empty.
  std::string parameter;
  std::string_view code;
};

/// A value, or the error that prevented it.
template <class T>
class [[nodiscard]] Result {
public:
  Result(const T &value) : state_(std::in_place_index<0>, value) {}
  Result(T &&value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T &operator*() & { return std::get<0>(state_); }
  const T &operator*() const & { return std::get<0>(state_); }
  T &&operator*() && { return std::get<0>(std::move(state_)); }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }
  const Error &error() const { return std::get<1>(state_); }

private:
  std::variant<T, Error> state_;
};

/// Success, or an error.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_; }
  const Error &error() const { return *error_; }

private:
  std::optional<Error> error_;
};

} // namespace attnrt
