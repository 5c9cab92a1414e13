#pragma once

#include "attnrt/stream.h"
#include "tools/common/openai_reply.h"

#include <memory>
#include <span>
#include <string>

namespace attnrt::serve {

using tool::ApiError;

/// What the routes know of the model.
struct ServedModel {
  TaskReader reader;
  std::string name;
  int64_t context = 0;
};

/// A task, and the way in which one API tells what comes of it: either `whole`, or server-sent
/// events from the other methods.
class Answer {
public:
  explicit Answer(Task given) : task(std::move(given)) {}
  Answer(const Answer &) = delete;
  Answer &operator=(const Answer &) = delete;
  virtual ~Answer() = default;

  virtual std::string whole(std::span<const Completion> completions) = 0;

  virtual std::string opening() { return {}; }
  /// `end` is null unless the piece is its choice's last.
  virtual std::string progress(size_t choice, const Piece &piece, const Completion *end) = 0;
  /// For clients that give up on a silent stream, as it is while a long prompt is read.
  virtual std::string heartbeat() { return {}; }
  virtual std::string closing(std::span<const Completion> completions) = 0;
  /// Instead of `closing`.
  virtual std::string failure(const ApiError &error) = 0;

  Task task;
};

/// Reads a route's body. The model must outlive the answer. Throws ApiError.
using AnswerFactory = std::unique_ptr<Answer>(const Json &body, const ServedModel &model);

/// Throws ApiError for a request's error.
template <class T>
T orRefuse(Result<T> result) {
  if (!result)
    throw tool::refusalOf(result.error());
  return *std::move(result);
}

inline void orRefuse(const Status &status) {
  if (!status)
    throw tool::refusalOf(status.error());
}

/// A server-sent event, for one line of data.
std::string eventOf(std::string_view data);
/// One that is named after its data's "type".
std::string namedEventOf(const Json &data);

/// 96 random bits in hexadecimal, for ids and nonces.
std::string randomDigits();

} // namespace attnrt::serve
