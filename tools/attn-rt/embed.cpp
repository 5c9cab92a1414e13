#include "attnrt/embedding.h"
#include "runtime/support/errors.h"
#include "tools/attn-rt/commands.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/attn-rt/prompt.h"
#include "tools/attn-rt/session.h"
#include "tools/common/console.h"

#include <nlohmann/json.hpp>

namespace attnrt::tool {
namespace {

Result<Json> requestOf(const Options &options) {
  Json body = {{"truncate", options.embed.truncate}};
  if (options.embed.dimensions > 0)
    body["dimensions"] = options.embed.dimensions;
  if (options.embed.promptName)
    body["prompt_name"] = *options.embed.promptName;
  if (options.prompt.tokens) {
    body["input"] = *options.prompt.tokens;
  } else {
    ATTN_ASSIGN(body["input"], PromptReader(options).text());
  }
  return body;
}

} // namespace

Status embed(const Options &options) {
  ATTN_ASSIGN(const auto session, Session::open(options.plan, options));
  ATTN_ASSIGN(const Json body, requestOf(options));
  ATTN_ASSIGN(const Task task, readEmbeddingTask(session->model(), body,
                                                 {.context = session->engine().options().context}));
  catchInterrupts();
  ATTN_ASSIGN(const RunReport run, session->run(task));
  ATTN_TRY(session->status());
  session->printProfile();
  const Completion &completion = run.choices.front();
  if (completion.reason == FinishReason::Cancelled)
    return {};
  Json report = describeEmbeddings(run);
  return writeResult(toText(options.json ? report : report["embeddings"][0]) + '\n');
}

} // namespace attnrt::tool
