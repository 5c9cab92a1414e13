#include "runtime/support/errors.h"
#include "tools/attn-rt/batch_request.h"
#include "tools/attn-rt/commands.h"
#include "tools/attn-rt/files.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/attn-rt/prompt.h"
#include "tools/attn-rt/session.h"
#include "tools/common/console.h"

#include <deque>

namespace attnrt::tool {
namespace {

/// Requests are read only this far ahead of the output, which bounds their memory.
constexpr size_t kMostUnprinted = 2048;

class Batch {
public:
  Batch(Session &session, bool promptsAreMessages, std::string name, std::vector<BatchLine> lines)
      : session_(session), promptsAreMessages_(promptsAreMessages), name_(std::move(name)),
        lines_(std::move(lines)) {}

  Status run();

private:
  struct Output {
    std::string text; // empty while it runs
    size_t choices = 1;
  };

  void submit(const BatchLine &line);
  void printReady();

  Session &session_;
  bool promptsAreMessages_;
  std::string name_;
  std::vector<BatchLine> lines_;
  /// Those not printed yet, in order. A deque keeps them in place.
  std::deque<Output> outputs_;
  size_t unprintedChoices_ = 0;
  size_t finished_ = 0;
  size_t failed_ = 0;
};

Status Batch::run() {
  StepReport total;
  for (size_t next = 0; !session_.idle() || (next < lines_.size() && !session_.stopping());) {
    while (next < lines_.size() && unprintedChoices_ < kMostUnprinted && !session_.stopping())
      submit(lines_[next++]);
    const StepReport step = session_.step();
    total.prefillTokens += step.prefillTokens;
    total.decodeTokens += step.decodeTokens;
    total.seconds += step.seconds;
    printReady();
    showProgress("requests", finished_ + failed_, lines_.size());
  }
  ATTN_TRY(session_.status());

  writeNote(fmt::format("{} requests: {} prefill and {} decode tokens in {:.2f} ms, {:.2f} "
                        "tokens/s together\n",
                        finished_, total.prefillTokens, total.decodeTokens, total.seconds * 1e3,
                        rate(total.prefillTokens + total.decodeTokens, total.seconds)));
  session_.printProfile();
  if (failed_ > 0)
    return fail("{}: {} of {} requests failed; each has an \"error\" object in the output", name_,
                failed_, lines_.size());
  return {};
}

void Batch::submit(const BatchLine &line) {
  const auto request = std::make_shared<BatchRequest>(
      line, name_, session_.reader(), session_.engine().options().context, promptsAreMessages_);
  const Result<Task> &task = request->task();
  Output &output = outputs_.emplace_back(Output{.choices = task ? task->choices() : 1});
  unprintedChoices_ += output.choices;
  if (!task) {
    output.text = request->failure(task.error());
    ++failed_;
    return;
  }
  session_.submit(*task, [this, request, &output](const Result<RunReport> &run) {
    output.text = run ? request->answer(*run, session_.model())
                      : request->failure(request->located(run.error()));
    ++(run ? finished_ : failed_);
  });
}

void Batch::printReady() {
  for (; !outputs_.empty() && !outputs_.front().text.empty(); outputs_.pop_front()) {
    session_.require(writeResult(outputs_.front().text));
    unprintedChoices_ -= outputs_.front().choices;
  }
}

} // namespace

Status runBatch(const Options &options) {
  ATTN_ASSIGN(const auto session, Session::open(options.plan, options));
  if (options.chat)
    ATTN_TRY(checkCanChat(session->reader()));
  const std::string name = describePath(options.batchFile);
  ATTN_ASSIGN(const std::string text, readBatchFile(options.batchFile));
  ATTN_ASSIGN(std::vector<BatchLine> lines, splitBatch(text, name));
  if (lines.empty())
    warn(fmt::format("{} has no requests", name));
  catchInterrupts();
  return Batch(*session, options.chat, name, std::move(lines)).run();
}

} // namespace attnrt::tool
