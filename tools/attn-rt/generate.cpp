#include "runtime/support/errors.h"
#include "tools/attn-rt/commands.h"
#include "tools/attn-rt/files.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/attn-rt/prompt.h"
#include "tools/attn-rt/session.h"
#include "tools/common/console.h"

#include <fmt/format.h>

namespace attnrt::tool {
namespace {

void printAsItComes(Session &session, Task &task) {
  if (session.model().info().hasTokenizer)
    return session.printAsItComes(task);
  if (task.echo)
    session.require(writeResult(task.prompts.front().text));
  task.settings.onToken = [&session, first = std::move(task.settings.onToken),
                           separator = ""](int32_t token, std::span<const float> row) mutable {
    if (first)
      first(token, row);
    session.require(writeResult(fmt::format("{}{}", std::exchange(separator, ","), token)));
  };
}

} // namespace

Status generate(const Options &options) {
  ATTN_ASSIGN(const auto session, Session::open(options.plan, options));
  const Model &model = session->model();
  PromptReader prompts(options);
  ATTN_ASSIGN(Task task, prompts.read(session->reader()));
  catchInterrupts();
  ATTN_ASSIGN(const auto logits, createLogitsFile("--logits", options.logitsFile, options, model));
  ATTN_ASSIGN(const auto promptLogits,
              createLogitsFile("--prompt-logits", options.promptLogitsFile, options, model));

  if (promptLogits)
    task.settings.onPromptLogits = [&](std::span<const float> row) {
      session->require(promptLogits->append(row));
    };
  task.settings.wantsLogits = logits != nullptr;
  if (logits)
    task.settings.onToken = [&](int32_t, std::span<const float> row) {
      session->require(logits->append(row));
    };
  if (!options.json)
    printAsItComes(*session, task);

  const Result<RunReport> report = session->run(task);
  // Standard output is exactly the continuation, so the end of its line goes to standard error.
  if (!options.json && session->engine().stats().prefillTokens > 0 && task.settings.maxTokens > 0)
    writeNote("\n\n");
  ATTN_TRY(session->status());
  ATTN_TRY(report);
  ATTN_TRY(prompts.checkNothingCameLate());
  for (NpyFile *file : {logits.get(), promptLogits.get()})
    if (file != nullptr)
      ATTN_TRY(file->finish());
  if (options.json)
    ATTN_TRY(writeResult(toJson(*report)));
  else
    writeNote(toText(*report, session->engine().options().threads));
  session->printProfile();
  return {};
}

} // namespace attnrt::tool
