#include "attnrt/stream.h"

#include "attnrt/engine_thread.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <iterator>
#include <mutex>

namespace attnrt {
namespace {

const StreamResult kResultAfterFork = {
    .completion = {.reason = FinishReason::Failed,
                   .error = {"this engine was created before the process forked, and its threads "
                             "stayed with the parent; create another in this process"}}};

} // namespace

void Piece::append(Piece later) {
  text += later.text;
  reasoning += later.reasoning;
  for (CallDelta &delta : later.calls) {
    if (!calls.empty() && calls.back().index == delta.index)
      calls.back().arguments += delta.arguments;
    else
      calls.push_back(std::move(delta));
  }
  tokens.insert(tokens.end(), later.tokens.begin(), later.tokens.end());
  std::ranges::move(later.logprobs, std::back_inserter(logprobs));
  std::ranges::move(later.promptLogprobs, std::back_inserter(promptLogprobs));
}

/// What the engine's thread writes and a stream reads.
struct Stream::Channel {
  int process = 0; // the one that has the engine's threads
  std::mutex mutex;
  std::condition_variable pieceCame;
  std::condition_variable endCame; // apart, so that a wait for the end sleeps through the pieces
  std::deque<Piece> pieces;
  bool ended = false;
  // Apart, so that a reader that is woken does not at once wait for the mutex. Taken before it.
  std::mutex watchersMutex;
  std::vector<std::pair<int, Event>> watchers;
  // The engine's alone until the end, so not under the mutex.
  Piece withoutText;
  StreamResult result;

  /// Then nothing will ever write, and the mutex may be held for good.
  bool forked() const { return getpid() != process; }

  template <class Condition>
  bool wait(std::condition_variable &change, Timeout timeout, Condition condition) {
    std::unique_lock lock(mutex);
    if (timeout && timeout->count() <= 0) // a timed wait would still sleep for the timer's slack
      return condition();
    if (timeout)
      return change.wait_for(lock, *timeout, condition);
    change.wait(lock, condition);
    return true;
  }

  /// Under watchersMutex since before the event, so that no later watcher is woken for it.
  void wakeWatchers(bool isEnd) const {
    for (const auto &[descriptor, event] : watchers)
      if (isEnd || event == Event::PieceOrEnd)
        eventfd_write(descriptor, 1);
  }

  /// Makes a piece of `part` and of what came since the last.
  void add(Piece part) {
    withoutText.append(std::move(part));
    const std::lock_guard watchersLock(watchersMutex);
    {
      const std::lock_guard lock(mutex);
      pieces.push_back(std::exchange(withoutText, {}));
    }
    pieceCame.notify_all();
    wakeWatchers(/*isEnd=*/false);
  }

  void end(Completion completion) {
    const std::lock_guard watchersLock(watchersMutex);
    const std::lock_guard lock(mutex);
    if (!withoutText.tokens.empty() || !withoutText.promptLogprobs.empty())
      pieces.push_back(std::move(withoutText));
    result.completion = std::move(completion);
    ended = true;
    pieceCame.notify_all();
    endCame.notify_all();
    wakeWatchers(/*isEnd=*/true);
  }
};

Stream::~Stream() {
  cancel();
  if (!channel_ || channel_->forked())
    return;
  const std::lock_guard lock(channel_->watchersMutex);
  channel_->watchers.clear();
}

void Stream::watch(int descriptor, Event event) {
  if (channel_->forked()) {
    eventfd_write(descriptor, 1);
    return;
  }
  const std::lock_guard watchersLock(channel_->watchersMutex);
  const std::lock_guard lock(channel_->mutex);
  channel_->watchers.emplace_back(descriptor, event);
  if (channel_->ended || (event == Event::PieceOrEnd && !channel_->pieces.empty()))
    eventfd_write(descriptor, 1);
}

void Stream::unwatch(int descriptor) {
  if (channel_->forked())
    return;
  const std::lock_guard lock(channel_->watchersMutex);
  std::erase_if(channel_->watchers, [&](const auto &each) { return each.first == descriptor; });
}

bool Stream::waitForPiece(Timeout timeout) const {
  Channel &channel = *channel_;
  const auto readable = [&] { return channel.ended || !channel.pieces.empty(); };
  return channel.forked() || channel.wait(channel.pieceCame, timeout, readable);
}

std::optional<Piece> Stream::take() {
  Channel &channel = *channel_;
  if (channel.forked())
    return {};
  const std::lock_guard lock(channel.mutex);
  std::optional<Piece> piece;
  if (!channel.pieces.empty()) {
    piece = std::move(channel.pieces.front());
    channel.pieces.pop_front();
  }
  return piece;
}

const StreamResult *Stream::waitForResult(Timeout timeout) const {
  Channel &channel = *channel_;
  if (channel.forked())
    return &kResultAfterFork;
  const bool ended = channel.wait(channel.endCame, timeout, [&] { return channel.ended; });
  return ended ? &channel.result : nullptr;
}

void Stream::cancel() {
  // An idle engine would keep the ids of ended requests until its next step.
  if (!channel_ || waitForResult(std::chrono::milliseconds(0)))
    return;
  if (const std::shared_ptr<EngineThread> thread = thread_.lock())
    thread->cancel(id_);
}

Result<StreamingEngine> StreamingEngine::create(const Model &model, const EngineOptions &options) {
  return withoutExceptions([&]() -> Result<StreamingEngine> {
    ATTN_ASSIGN(Engine engine, Engine::create(model, options));
    const int process = getpid();
    const auto stop = [process](EngineThread *thread) {
      if (getpid() == process) // a child would wait for threads that it does not have
        delete thread;
    };
    return StreamingEngine(model, {new EngineThread(std::move(engine)), stop}, process);
  });
}

const Engine &StreamingEngine::engine() const { return thread_->engine(); }

void StreamingEngine::cancelAll() { thread_->cancelAll(); }

Result<std::vector<Stream>> StreamingEngine::start(const Task &task) {
  std::vector<Stream> streams;
  const Status started = withoutExceptions([&]() -> Status {
    streams.reserve(task.choices());
    while (streams.size() < task.choices()) {
      ATTN_ASSIGN(Stream stream, generate(task.requestFor(streams.size())));
      streams.push_back(std::move(stream));
    }
    return {};
  });
  if (started)
    return streams;
  for (size_t i = streams.size(); i < task.choices() && task.settings.onFinish; ++i)
    task.settings.onFinish({.reason = FinishReason::Failed, .error = started.error()});
  return started.error();
}

Result<Stream> StreamingEngine::generate(Request request) {
  const auto channel = std::make_shared<Stream::Channel>();
  request.wantsLogits = false;
  request.onPromptLogits = nullptr;
  request.onLogprobs = [channel](const Logprobs &place, bool ofPrompt) {
    Piece &piece = channel->withoutText;
    (ofPrompt ? piece.promptLogprobs : piece.logprobs).push_back(place);
  };
  // An echo comes as text after the first token, which then has its piece.
  request.onToken = [channel, hasText = model_.info().hasTokenizer, echoes = !request.echo.empty()](
                        int32_t token, std::span<const float>) mutable {
    channel->withoutText.tokens.push_back(token);
    if (!hasText && !std::exchange(echoes, false))
      channel->add({});
  };
  request.onText = [channel](std::string_view text) { channel->add({.text = std::string(text)}); };
  request.onReasoning = [channel](std::string_view reasoning) {
    channel->add({.reasoning = std::string(reasoning)});
  };
  request.onCall = [channel](const CallDelta &delta) { channel->add({.calls = {delta}}); };
  return submit(std::move(request), channel);
}

Result<Stream> StreamingEngine::logits(std::vector<int32_t> tokens, int64_t rows) {
  return withoutExceptions([&]() -> Result<Stream> {
    const int64_t length = std::ssize(tokens);
    const int64_t context = engine().options().context;
    const auto channel = std::make_shared<Stream::Channel>();
    if (length > 0 && length <= context) { // other prompts are the engine's to refuse
      if (rows < 1 || rows > length)
        return fail("the logits of {} tokens were asked for; expected 1 to {}, the prompt's length",
                    rows, length);
      channel->result.logits.reserve(rows * model_.info().vocabSize);
    }
    const auto keep = [channel](std::span<const float> row) {
      channel->result.logits.insert(channel->result.logits.end(), row.begin(), row.end());
    };

    Request request = {.prompt = std::move(tokens), .maxTokens = 0, .sampling = Sampling()};
    // Drawing a token computes the last row alone, but needs room for the token.
    if (rows == 1 && length < context) {
      request.maxTokens = 1;
      request.onToken = [keep](int32_t, std::span<const float> row) { keep(row); };
    } else {
      request.onPromptLogits = [keep, rows, left = length](std::span<const float> row) mutable {
        if (left-- <= rows)
          keep(row);
      };
    }
    return submit(std::move(request), channel);
  });
}

Result<Stream> StreamingEngine::submit(Request request,
                                       const std::shared_ptr<Stream::Channel> &channel) {
  channel->process = process_;
  if (channel->forked())
    return Stream(channel, {}, 0);
  request.onFinish = [channel, first = std::move(request.onFinish)](Completion completion) {
    if (first)
      first(completion);
    channel->end(std::move(completion));
  };
  ATTN_ASSIGN(const RequestId id, thread_->submit(std::move(request)));
  return Stream(channel, thread_, id);
}

} // namespace attnrt
