#pragma once

#include "attnrt/engine.h"
#include "attnrt/task.h"

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace attnrt {

class EngineThread;

/// The next part of a completion's reasoning, text and calls, in that order, with the tokens drawn
/// since the part before and whatever log-probabilities came with them. Without a tokenizer every
/// token is a piece; with one, only the last piece can lack all three.
struct Piece {
  std::string text;
  std::vector<int32_t> tokens;
  std::vector<Logprobs> logprobs;
  std::vector<Logprobs> promptLogprobs;
  std::string reasoning;
  std::vector<CallDelta> calls;

  void append(Piece later);
};

/// All that an ended request gave.
struct StreamResult {
  Completion completion;
  /// [rows, vocabSize], from StreamingEngine::logits.
  std::vector<float> logits;
};

/// A request whose output waits to be read, and which runs on whether or not it is. Destroying the
/// stream cancels it. Any thread may call any method.
class Stream {
public:
  /// Without one, a wait has no limit.
  using Timeout = std::optional<std::chrono::milliseconds>;
  enum class Event : uint8_t { PieceOrEnd, End };

  Stream(Stream &&) noexcept = default;
  ~Stream();

  /// Waits for a piece or for the end. False if the time ran out.
  bool waitForPiece(Timeout timeout = {}) const;
  /// The oldest unread piece, if there is one now.
  std::optional<Piece> take();
  /// Waits for the end. Null if the time ran out; otherwise it lasts as long as the stream.
  const StreamResult *waitForResult(Timeout timeout = {}) const;
  /// The request ends when the current step does. This does not wait.
  void cancel();

  /// For a reader that also waits for other things: adds to an eventfd at each such event, and at
  /// once if one has come. The descriptor must stay open until it is unwatched or the stream is
  /// destroyed.
  void watch(int descriptor, Event event);
  void unwatch(int descriptor);

private:
  friend class StreamingEngine;
  struct Channel;
  Stream(std::shared_ptr<Channel> channel, std::weak_ptr<EngineThread> thread, RequestId id)
      : channel_(std::move(channel)), thread_(std::move(thread)), id_(id) {}

  std::shared_ptr<Channel> channel_;
  std::weak_ptr<EngineThread> thread_;
  RequestId id_;
};

/// An engine on a thread of its own, for callers that would rather read than be called back. Any
/// thread may call any method. Destroying it cancels its streams, which can still be read.
///
/// Threads do not survive fork(), so in a child its requests fail rather than hang.
class StreamingEngine {
public:
  static Result<StreamingEngine> create(const Model &model, const EngineOptions &options = {});

  StreamingEngine(StreamingEngine &&) noexcept = default;

  /// For its options, its device and its statistics.
  const Engine &engine() const;

  /// A stream for each of the task's choices, or none. Of the task's callbacks only onFinish is
  /// called, before the reader hears of the end: once for every choice, even after a refusal.
  Result<std::vector<Stream>> start(const Task &task);

  /// Computes the logits of the last `rows` tokens. Only a single row can reuse a cached prefix.
  Result<Stream> logits(std::vector<int32_t> tokens, int64_t rows = 1);

  /// Ends every request so far.
  void cancelAll();

private:
  StreamingEngine(Model model, std::shared_ptr<EngineThread> thread, int process)
      : model_(std::move(model)), thread_(std::move(thread)), process_(process) {}

  Result<Stream> generate(Request request);
  Result<Stream> submit(Request request, const std::shared_ptr<Stream::Channel> &channel);

  Model model_;
  std::shared_ptr<EngineThread> thread_;
  int process_;
};

} // namespace attnrt
