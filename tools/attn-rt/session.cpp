#include "tools/attn-rt/session.h"

#include "runtime/support/errors.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/common/console.h"

#include <algorithm>
#include <utility>

namespace attnrt::tool {

Result<std::unique_ptr<Session>> Session::open(const std::string &plan, const Options &options) {
  const bool observes = options.profile || !options.dumpFolder.empty();
  if (!options.engine.draft.empty() && (observes || !options.engine.speculation))
    return fail("--bench, --profile and --dump-tensors run one token a step; leave out --draft");
  const Stopwatch sinceStart;
  ATTN_ASSIGN(Model model, Model::open(plan));
  ATTN_ASSIGN(Engine engine, Engine::create(model, options.engine));
  warnOfDoubtfulUse(model.info(), options.engine);
  if (const auto &placement = engine.placement())
    writeNote(toString(*placement));

  ATTN_ASSIGN(TaskReader reader, options.request.reader(model, engine.options().context));
  std::unique_ptr<Session> session(
      new Session(options, std::move(reader), std::move(engine), sinceStart));
  if (!options.dumpFolder.empty())
    ATTN_TRY(session->dump_.createFolder());
  if (observes)
    session->engine_.setObserver(std::bind_front(&Session::observe, session.get()));
  return session;
}

Session::Session(const Options &options, TaskReader reader, Engine engine,
                 const Stopwatch &sinceStart)
    : options_(options), reader_(std::move(reader)), engine_(std::move(engine)),
      sinceStart_(sinceStart), loadSeconds_(sinceStart.seconds()), dump_(options) {}

void Session::observe(const KernelEvent &event) {
  if (options_.profile)
    profile_.add(event);
  if (!options_.dumpFolder.empty() && !stopping())
    require(dump_.save(event));
}

Status Session::submit(Request request) {
  const auto id = std::make_shared<RequestId>();
  request.onFinish = [this, id, onFinish = std::move(request.onFinish)](Completion completion) {
    unfinished_.erase(*id);
    onFinish(std::move(completion));
  };
  ATTN_ASSIGN(*id, engine_.submit(std::move(request)));
  unfinished_.insert(*id);
  return {};
}

void Session::submit(const Task &task, std::function<void(Result<RunReport>)> done) {
  struct Pending {
    RunReport report;
    size_t unfinished = 0;
    std::function<void(Result<RunReport>)> done;
  };
  const auto pending = std::make_shared<Pending>(
      Pending{.report = {.prompt = task.prompts.front().ids,
                         .choices = std::vector<Completion>(task.choices()),
                         .device = engine_.deviceName(),
                         .loadSeconds = loadSeconds_},
              .unfinished = task.choices(),
              .done = std::move(done)});
  const auto finish = [this, pending](size_t choice, Completion completion) {
    RunReport &report = pending->report;
    report.choices[choice] = std::move(completion);
    if (--pending->unfinished > 0)
      return;
    report.totalSeconds = sinceStart_.seconds();
    const auto failed =
        std::ranges::find(report.choices, FinishReason::Failed, &Completion::reason);
    if (failed != report.choices.end())
      return pending->done(failed->error);
    pending->done(std::move(report));
  };
  for (size_t choice = 0; choice < task.choices(); ++choice) {
    Request request = task.requestFor(choice);
    request.onFinish = std::bind_front(finish, choice);
    if (const Status submitted = submit(std::move(request)); !submitted)
      finish(choice, {.reason = FinishReason::Failed, .error = submitted.error()});
  }
}

StepReport Session::step() {
  if (stopping())
    for (const RequestId id : unfinished_)
      engine_.cancel(id);
  return engine_.step();
}

void Session::printAsItComes(Task &task) {
  enum class Part : uint8_t { None, Reasoning, Text, Call };
  const auto last = std::make_shared<Part>();
  const auto print = [this, last](Part part, std::string_view text) {
    if (std::exchange(*last, part) == Part::Reasoning)
      writeNote("\n\n");
    require(writeResult(text));
  };
  task.settings.onReasoning = [last](std::string_view reasoning) {
    *last = Part::Reasoning;
    writeNote(reasoning);
  };
  task.settings.onText = [print](std::string_view text) { print(Part::Text, text); };
  task.settings.onCall = [print, last](const CallDelta &delta) {
    if (!delta.id.empty())
      print(Part::Call, fmt::format("{}{} ", *last >= Part::Text ? "\n" : "", delta.name));
    print(Part::Call, delta.arguments);
  };
}

Result<RunReport> Session::run(const Task &task) {
  const int64_t length =
      std::ssize(task.prompts.front().ids) * static_cast<int64_t>(task.choices());
  const int64_t cachedBefore = engine_.stats().cachedTokens;
  Result<RunReport> outcome = Error();
  submit(task, [&](Result<RunReport> ended) { outcome = std::move(ended); });
  for (int64_t read = 0; !idle();) {
    read += step().prefillTokens;
    showProgress("prompt", read, length - (engine_.stats().cachedTokens - cachedBefore));
  }
  return outcome;
}

void Session::require(Status status) {
  if (status_)
    status_ = std::move(status);
}

bool Session::stopping() const { return !status_ || interruption() != 0; }

void Session::printProfile() const { writeNote(profile_.table(false) + profile_.table(true)); }

} // namespace attnrt::tool
