#include "tools/attn-rt/files.h"

#include "runtime/support/errors.h"

#include <filesystem>

namespace attnrt::tool {
namespace {

namespace fs = std::filesystem;

bool isSameFile(const std::string &a, const std::string &b) {
  std::error_code error;
  if (a.empty() || b.empty())
    return false;
  if (fs::exists(a, error))
    return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
  const fs::path place = fs::weakly_canonical(fs::absolute(a, error), error);
  return !error && place == fs::weakly_canonical(fs::absolute(b, error), error);
}

} // namespace

std::string describePath(const std::string &path) {
  return path == kStandardInput ? "standard input" : path;
}

Status checkNotAnInput(const std::string &path, const Options &options) {
  for (const std::string &input :
       {options.plan, options.referencePlan, options.batchFile, options.request.chatTemplateFile,
        options.prompt.file.value_or(""), std::string(options.chat ? kStandardInput : "")})
    if (isSameFile(path, input))
      return fail("{}: writing it would destroy an input, {}; choose another name", path,
                  describePath(input));
  return {};
}

Result<std::unique_ptr<NpyFile>> createLogitsFile(const char *flag, const std::string &path,
                                                  const Options &options, const Model &model) {
  if (path.empty())
    return std::unique_ptr<NpyFile>();
  ATTN_TRY(checkNotAnInput(path, options));
  if (isSameFile(options.logitsFile, options.promptLogitsFile))
    return fail("{}: --logits and --prompt-logits name the same file; give each its own", path);
  return NpyFile::create(path, flag, {model.info().vocabSize});
}

} // namespace attnrt::tool
