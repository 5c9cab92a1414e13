#pragma once

#include "attnrt/result.h"
#include "runtime/backend/backend.h"
#include "runtime/engine/kv_cache.h"
#include "runtime/engine/observer.h"
#include "runtime/engine/other_ranks.h"
#include "runtime/engine/weight_checker.h"
#include "runtime/engine/workspace.h"
#include "runtime/plan/plan.h"

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace attnrt {

/// One sequence's part of a step, and what came of it.
struct SequenceStep {
  Sequence *sequence = nullptr;
  std::span<const int32_t> tokens; // at least one
  Phase phase = Phase::Prefill;
  /// How many of the last tokens' logits are wanted: 0 to tokens.size().
  int64_t outputs = 1;
  /// If each output is wanted only for this pick, whose row is ignored. Its draw is the first's.
  std::optional<WantedPick> pick;
  /// Only of a program that gives hidden states.
  bool wantsStates = false;
  /// For a prediction layer: [tokens, state size].
  std::span<const float> givenStates;

  /// Set by run(). After an error the sequence is of no further use; its neighbours are unharmed.
  Status status;
  /// Set by run(): [outputs, vocabulary], all finite. Valid until the executor's next call.
  std::span<const float> logits;
  /// Set by run() instead of the logits, where the backend has made the picks: [outputs].
  std::span<const int32_t> picked;
  /// Set by run(): where its first token went.
  int64_t firstPosition = 0;
  /// Set by run() if they were wanted: a row for each token or, if the program has no more, for
  /// each output. Valid as long as the logits, and known to be finite only where there are none.
  std::span<const float> states;
};

struct ExecutorOptions {
  /// The most memory for one step's buffers; 0 for what the system has available.
  int64_t workspaceLimitBytes = 0;
  /// Which of the plan's programs to run.
  size_t entry = 0;
  /// The longest that a sequence may grow, which decides the frequencies of some kinds of RoPE.
  int64_t context = 0;
};

/// Runs a plan's steps on a backend. One thread uses it at a time.
class Executor {
public:
  /// The plan must outlive the executor.
  static Result<std::unique_ptr<Executor>>
  create(const Plan &plan, std::unique_ptr<Backend> backend, const ExecutorOptions &options = {});

  const Backend &backend() const { return *backend_; }
  const Program &program() const { return program_; }

  /// As Engine::health, and for any thread.
  Status health() const;

  /// Null for none. The observer must outlive its use.
  void setObserver(Observer *observer) { observer_ = observer; }

  /// For rank 0 of a sharded plan, before its first step.
  void lead(std::unique_ptr<OtherRanks> others) { others_ = std::move(others); }
  /// For another rank: runs its part of a step that rank 0 has announced.
  Status follow(const StepOrder &order);

  /// Appends each entry's tokens to its sequence. The sequences are distinct, and come from a cache
  /// made for this plan and backend. A plan that is not ragged runs them one at a time.
  void run(std::span<SequenceStep> batch);

  /// For benchmarks: lengthens a sequence to `length` with seeded random keys and values, by
  /// running only the launches that write the cache.
  Status fillCache(Sequence &sequence, int64_t length, uint32_t seed);

private:
  using Group = std::span<SequenceStep *const>;

  Executor(const Plan &plan, Program program, std::unique_ptr<Backend> backend,
           const ExecutorOptions &options);

  Status admit(const SequenceStep &entry) const;
  Status begin(Group group, Reach reach);
  Status start(const StepOrder &order);
  /// Of a step that has begun.
  Status end(const Status &own) { return others_ ? others_->collect(own) : own; }
  Status appendFiller();
  Status finishTogether(Group group, bool runsAll, bool givesStates);
  bool skips(size_t launch) const { return step_.outputRows.empty() && needsOutputs_[launch]; }
  Status launch(size_t first, size_t end, Observer *observer);
  Status observe(size_t index, Observer &observer);
  Status runTogether(Group group);
  Status checkLastCached(Group group);
  Status readOutputs(Group group);
  int64_t wantedStates(const SequenceStep &entry) const;
  void keepStates(Group group);
  void keepLogits(Group group, int64_t batchOutputs);
  Error explainNonFinite(SequenceStep &entry);

  const Plan &plan_;
  Program program_;
  Workspace workspace_;
  std::unique_ptr<Backend> backend_;
  WeightChecker weights_;
  std::unique_ptr<OtherRanks> others_;
  Observer *observer_ = nullptr;
  /// [launches]: has nothing to do in a step that wants no logits.
  std::vector<bool> needsOutputs_;
  /// Launches from this one on do not affect the cache.
  size_t cacheWritesEnd_ = 0;

  // Kept between steps, so that a step allocates nothing.
  Step step_;
  std::vector<int32_t> tokens_;
  std::vector<int32_t> positions_;
  std::vector<int32_t> outputRows_;
  std::vector<StepSequence> sequences_;
  std::vector<float> givenStates_;
  std::vector<WantedPick> wantedPicks_;
  std::vector<int32_t> picks_; // of the whole batch
  std::vector<SequenceStep *> admitted_;
  std::vector<SequenceStep *> nonFinite_;
  /// Logits that a later pass over the workspace would overwrite.
  Memory keptLogits_;
  int64_t keptFloats_ = 0;
  std::vector<float> keptStates_; // of the whole batch
  uint32_t fillerCounter_ = 0;
};

} // namespace attnrt
