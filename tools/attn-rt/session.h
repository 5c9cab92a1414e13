#pragma once

#include "attnrt/engine.h"
#include "runtime/support/stopwatch.h"
#include "tools/attn-rt/options.h"
#include "tools/attn-rt/profile.h"
#include "tools/attn-rt/reports.h"
#include "tools/attn-rt/tensor_dump.h"

#include <memory>
#include <set>

namespace attnrt::tool {

/// A model and its engine, as every command that runs one needs them: observed as the flags ask,
/// and stopping for Ctrl-C or for an error in a callback.
class Session {
public:
  /// `options` must outlive the session.
  static Result<std::unique_ptr<Session>> open(const std::string &plan, const Options &options);

  const Model &model() const { return reader_.model(); }
  /// With the flags as its defaults.
  const TaskReader &reader() const { return reader_; }
  const Engine &engine() const { return engine_; }
  Profile &profile() { return profile_; }

  /// Its onFinish must be set.
  Status submit(Request request);
  /// `done` is called once all of its choices have ended, or at once if it is refused.
  void submit(const Task &task, std::function<void(Result<RunReport>)> done);
  bool idle() const { return unfinished_.empty(); }
  /// Once the session is stopping, this cancels every request instead.
  StepReport step();
  /// Has a task print its text and its calls as they come, and its reasoning as a note.
  void printAsItComes(Task &task);
  /// Submits a task and steps until it ends, with a progress bar for its prompt.
  Result<RunReport> run(const Task &task);

  /// Keeps the first error that it is given, which stops the session.
  void require(Status status);
  const Status &status() const { return status_; }
  bool stopping() const;

  void printProfile() const;

private:
  Session(const Options &options, TaskReader reader, Engine engine, const Stopwatch &sinceStart);
  void observe(const KernelEvent &event);

  const Options &options_;
  TaskReader reader_;
  Engine engine_;
  Stopwatch sinceStart_;
  double loadSeconds_;
  std::set<RequestId> unfinished_;
  Status status_;
  Profile profile_;
  TensorDump dump_;
};

} // namespace attnrt::tool
