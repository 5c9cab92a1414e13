#pragma once

#include "attnrt/engine.h"
#include "runtime/engine/executor.h"
#include "runtime/engine/kv_cache.h"
#include "runtime/engine/prefix_cache.h"
#include "runtime/sampling/sampler.h"
#include "runtime/scheduling/generation.h"
#include "runtime/speculation/speculator.h"

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace attnrt {

/// The most tokens of a step whose logits, or an embedding model's hidden states, are computed.
int64_t mostLogitRows(const PlanInfo &plan);

/// Decides what each step runs: the requests that are decoding, by turns if there are too many, and
/// prompts.
///
/// Requests start in order, each once the cache can reserve its prompt and some tokens more, and
/// shorter ones may pass one that has to wait. When a request needs room that newer ones hold, the
/// newest is paused, and later runs again whatever the prefix cache has not kept. So a request
/// waits only for older ones, and every request finishes.
class Scheduler {
public:
  /// `options` have their defaults resolved. The model and the executor must outlive the scheduler.
  Scheduler(const LoadedModel &model, Executor &executor, const EngineOptions &options);

  /// Before the first step; without it, no step has guesses.
  void speculateWith(std::unique_ptr<Speculator> speculator) {
    speculator_ = std::move(speculator);
  }

  // For any thread.
  Result<RequestId> submit(Request request);
  /// Puts this many tokens' worth of random keys and values before each later request's prompt.
  void setFillerTokens(int64_t count) { fillerTokens_ = count; }
  void cancel(RequestId id);
  void cancelAll();
  bool idle() const { return unfinished_ == 0; }
  EngineStats stats() const;

  /// `observer` may be null.
  StepReport step(Observer *observer);

private:
  /// In order of arrival.
  using Queue = std::map<RequestId, std::unique_ptr<Generation>>;

  void readInbox();
  void growReservations();
  /// Returns the room that is left.
  StepBudget planStep();
  /// Returns how many it added.
  int64_t addGuesses(const StepBudget &budget);
  StepReport runStep(const StepBudget &room, Observer *observer);
  /// Returns how many guesses were right.
  int64_t absorb(size_t part, double seconds, bool stepHasGuesses);
  void deliverEnded();

  void addDecoders(StepBudget &budget);
  void addPrompts(StepBudget &budget);
  /// running_.end() if there is none.
  Queue::iterator nextPrompt();
  void passTheQueue(StepBudget &budget);
  void letShortPromptsPass(const Generation &longer, StepBudget &half);
  bool awaitsPrefill(Queue::const_iterator entry) const;
  void addToStep(Queue::iterator entry, StepBudget &budget);

  PrefixCache::Match match(const Generation &generation) const;
  SequenceLimits firstLimits(const Generation &generation) const;
  /// Whether the oldest that waits would have a seat, but for those that passed it.
  bool oldestHasSeat() const;
  /// Starts it by pausing those that passed it, once they are all that is in its way.
  void makeRoomForOldest();
  void pauseNewest();
  /// Moves a waiting request to the running, unless there is no room. It may fail in doing so.
  bool start(Queue::iterator entry);
  /// Offers its pages to the prefix cache.
  void share(const Generation &generation, bool isClosing);
  /// Takes its pages from a request, and moves it to another queue.
  void close(Queue &from, Queue::iterator entry, Queue &to);

  const LoadedModel &model_;
  Executor &executor_;
  const StepBudget fullBudget_;
  const int64_t seats_; // how many run at once, but for those that pass the queue
  KvCache cache_;       // before all that return their pages to it
  std::optional<PrefixCache> prefixes_;
  const GenerationRules rules_;
  Sampler sampler_;
  std::unique_ptr<Speculator> speculator_;

  mutable std::mutex sharedMutex_; // guards the next five, and is never held during a callback
  Queue submitted_;
  std::vector<RequestId> cancelled_;
  RequestId lastId_ = 0;
  RequestId cancelledUpTo_ = 0;
  EngineStats publishedStats_;
  std::atomic<int64_t> unfinished_ = 0;
  std::atomic<int64_t> fillerTokens_ = 0;

  Queue waiting_;
  Queue running_;
  Queue ended_;
  std::vector<Queue::iterator> decoders_; // not yet in the step; the next in turn is last
  RequestId nextTurn_ = 0;
  std::vector<SequenceStep> batch_;
  std::vector<Queue::iterator> owners_; // [batch_]
  std::vector<Proposal> proposals_;     // [batch_], or none
  EngineStats stats_;
};

} // namespace attnrt
