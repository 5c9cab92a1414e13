#pragma once

#include "attnrt/stream.h"
#include "tools/attn-serve/call.h"
#include "tools/attn-serve/event.h"
#include "tools/attn-serve/metrics.h"

#include <atomic>
#include <functional>
#include <vector>

namespace attnrt::serve {

/// What all jobs share.
struct Queue {
  const int64_t capacity;
  /// Requests that the engine has not ended.
  std::atomic<int64_t> length = 0;
  Metrics metrics;
  StreamingEngine engine; // last, since its callbacks use the rest
};

/// A task that has places in the queue, and a client that waits for it. Destroying it cancels what
/// is left. Errors are thrown as ApiError.
class Job {
public:
  /// Gets all of a choice's output since the last call. `end` is null until that is the last.
  using Reader = std::function<void(size_t choice, const Piece &piece, const Completion *end)>;

  /// Throws if the queue is full or the engine refuses. The queue and the call must outlive the
  /// job.
  Job(Task &task, Queue &queue, Call &call);

  bool finished() const { return unfinished_.empty(); }

  /// Waits until a choice ends or, if the task streams, has output for `read`, but only for a
  /// moment. Throws if one fails, or if the client leaves.
  void advance(const Reader &read);

  /// Cancels what is left, which may take a step, and returns what came of each choice.
  std::vector<Completion> end();

private:
  const bool isStreamed_;
  Call &call_;
  const Engine &engine_;
  Event progress_; // outlives the streams, which raise it
  std::vector<Stream> streams_;
  std::vector<size_t> unfinished_;
};

} // namespace attnrt::serve
