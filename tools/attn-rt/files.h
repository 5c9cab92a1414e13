#pragma once

#include "attnrt/model.h"
#include "tools/attn-rt/npy_file.h"
#include "tools/attn-rt/options.h"

#include <memory>
#include <string>

// The files that the command line names.
namespace attnrt::tool {

/// Calls standard input by that name.
std::string describePath(const std::string &path);

/// Refuses a path that is one of the command's inputs, under whatever name.
Status checkNotAnInput(const std::string &path, const Options &options);

/// For --logits and --prompt-logits; null if `path` is empty.
Result<std::unique_ptr<NpyFile>> createLogitsFile(const char *flag, const std::string &path,
                                                  const Options &options, const Model &model);

} // namespace attnrt::tool
