#include "tools/attn-serve/job.h"

#include <fmt/core.h>
#include <poll.h>

#include <array>

namespace attnrt::serve {
namespace {

constexpr int kPollMilliseconds = 100;

void takePlaces(Queue &queue, int64_t count) {
  int64_t length = queue.length;
  do {
    if (length + count > queue.capacity)
      throw ApiError{.status = 429,
                     .message = fmt::format("the queue of {} requests is full; try again shortly",
                                            queue.capacity),
                     .code = "queue_full"};
  } while (!queue.length.compare_exchange_weak(length, length + count));
}

/// Null while the request runs.
const Completion *answerOf(const Stream &stream, Call &call) {
  const StreamResult *result = stream.waitForResult(std::chrono::milliseconds(0));
  if (result == nullptr)
    return nullptr;
  if (result->completion.reason == FinishReason::Cancelled)
    throw ApiError{503, "the server stopped before the answer was complete"};
  if (result->completion.error.code == "invalid_value") // such as a grammar that runs away
    throw tool::refusalOf(result->completion.error);
  if (result->completion.reason == FinishReason::Failed) {
    call.fault = result->completion.error.message; // the engine's, which knows no text
    throw ApiError{500, call.fault};
  }
  return &result->completion;
}

} // namespace

Job::Job(Task &task, Queue &queue, Call &call)
    : isStreamed_(task.stream), call_(call), engine_(queue.engine.engine()) {
  // This runs before the client hears of the end, and sends its next request.
  task.settings.onFinish = [&queue](const Completion &completion) {
    if (completion.promptTokens > 0) // otherwise the engine refused it, and it never ran
      queue.metrics.noteCompletion(completion);
    --queue.length;
  };
  takePlaces(queue, static_cast<int64_t>(task.choices()));
  streams_ = orRefuse(queue.engine.start(task));
  for (Stream &stream : streams_) {
    stream.watch(progress_.number(), isStreamed_ ? Stream::Event::PieceOrEnd : Stream::Event::End);
    unfinished_.push_back(unfinished_.size());
  }
}

void Job::advance(const Reader &read) {
  std::array<pollfd, 2> watched = {{{call_.socket(), POLLRDHUP}, {progress_.number(), POLLIN}}};
  poll(watched.data(), watched.size(), kPollMilliseconds);
  if (watched[0].revents != 0)
    throw clientLeft();
  progress_.clear();
  std::erase_if(unfinished_, [&](size_t choice) {
    const Completion *end =
        answerOf(streams_[choice], call_); // first, so that no piece comes after it
    if (isStreamed_) {
      std::optional<Piece> all = streams_[choice].take();
      while (std::optional<Piece> later = all ? streams_[choice].take() : std::nullopt)
        all->append(*std::move(later));
      if (all || end != nullptr)
        read(choice, std::move(all).value_or(Piece()), end);
    }
    return end != nullptr;
  });
  // An engine that has lost a rank may never come back from its step.
  if (const Status health = engine_.health(); !health && !finished()) {
    call_.fault = health.error().message;
    throw ApiError{500, call_.fault};
  }
}

std::vector<Completion> Job::end() {
  for (const size_t choice : unfinished_)
    streams_[choice].cancel();
  std::vector<Completion> completions;
  completions.reserve(streams_.size());
  for (const Stream &stream : streams_)
    completions.push_back(stream.waitForResult()->completion);
  return completions;
}

} // namespace attnrt::serve
