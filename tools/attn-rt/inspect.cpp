#include "runtime/support/errors.h"
#include "tools/attn-rt/commands.h"
#include "tools/attn-rt/prompt.h"
#include "tools/attn-rt/reports.h"
#include "tools/common/console.h"

#include <fmt/format.h>

// The commands that do not run the model.
namespace attnrt::tool {
namespace {

/// Also of a text that could not be run, since it is empty or too long.
Result<std::vector<int32_t>> idsOfPrompt(const Options &options, const Model &model) {
  PromptReader prompts(options);
  if (!options.chat && !options.prompt.tokens) {
    ATTN_ASSIGN(const std::string text, prompts.text());
    return model.encode(text);
  }
  ATTN_ASSIGN(const TaskReader reader, options.request.reader(model, kAnyTokenCount));
  ATTN_ASSIGN(const Task task, prompts.read(reader));
  return task.prompts.front().ids;
}

} // namespace

Status tokenize(const Options &options) {
  ATTN_ASSIGN(const Model model, Model::open(options.plan));
  ATTN_ASSIGN(const std::vector<int32_t> ids, idsOfPrompt(options, model));
  return writeResult(fmt::format("[{}]\n", fmt::join(ids, ", ")));
}

Status inspect(const Options &options) {
  ATTN_ASSIGN(const Model model, Model::open(options.plan));
  if (options.info && !options.json)
    ATTN_TRY(writeResult(toText(model.info())));
  if (options.check)
    ATTN_TRY(model.checkWeights());
  if (options.json)
    return writeResult(toJson(model.info(), options.check));
  if (options.check)
    return writeResult(fmt::format("{}: OK, every checksum matches\n", printable(options.plan)));
  return {};
}

} // namespace attnrt::tool
