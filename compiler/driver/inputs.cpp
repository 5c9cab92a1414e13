#include "compiler/driver/inputs.h"

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/driver/console.h"
#include "compiler/driver/hub_cache.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>

namespace attnc {

namespace fs = std::filesystem;
using attnrt::fail;

namespace {

constexpr std::string_view kConfigFile = "config.json";

bool isFolder(const fs::path &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool holdsWeights(const fs::path &file) {
  constexpr std::array kExtensions = {".safetensors", ".gguf", ".bin", ".pt", ".pth"};
  return std::ranges::find(kExtensions, file.extension()) != kExtensions.end();
}

bool isPartOfCheckpoint(const fs::path &file) {
  constexpr std::array kExtensions = {".safetensors", ".json", ".jinja", ".model"};
  return std::ranges::find(kExtensions, file.extension()) != kExtensions.end() ||
         file.filename().string().starts_with("pytorch_model");
}

attnrt::Status checkOutput(const CompileOptions &options, const Inputs &inputs) {
  std::vector<fs::path> files = listFolder(inputs.folder);
  std::erase_if(files, [](const fs::path &file) { return !isPartOfCheckpoint(file); });
  files.push_back(options.model);
  files.push_back(inputs.config);
  // A gate or a shard may be anywhere, and no plan has this extension.
  if (options.output.extension() == ".safetensors")
    files.push_back(options.output);
  for (const fs::path &file : files)
    if (std::error_code ignored; fs::equivalent(file, options.output, ignored) && !isFolder(file))
      return fail("{}: the output would replace the input {}; name another file with -o",
                  options.output.string(), file.string());
  return {};
}

/// Puts a folder in the place of each name from the hub. A path that exists is never a name.
attnrt::Result<CompileOptions> withSnapshots(CompileOptions options) {
  const bool readsWeights = options.writesPlan() && !options.randomWeights;
  const fs::path *weights = options.checkpoint.empty() ? &options.model : &options.checkpoint;
  bool named = false;
  for (fs::path *path : {&options.model, &options.checkpoint}) {
    if (isListed(*path) || !isHubName(*path))
      continue;
    named = true;
    ATTN_ASSIGN(*path, findSnapshot({*path, options.revision}, readsWeights && path == weights,
                                    [](const std::string &text) { report("warning", text); }));
  }
  if (!named && !options.revision.empty() && isListed(options.model))
    return fail("{} is a path on this machine, and --revision needs a model's name; leave it out",
                options.model.string());
  return options;
}

} // namespace

attnrt::Result<Inputs> locateInputs(const CompileOptions &given) {
  ATTN_ASSIGN(const CompileOptions options, withSnapshots(given));
  const fs::path &model = options.model;
  if (!isListed(model))
    return fail("{}: no such file or folder; expected a config.json, a checkpoint's folder, a name "
                "such as Qwen/Qwen3-0.6B, or a .mlir file",
                model.string());
  if (!isFolder(model) && holdsWeights(model))
    return fail("{}: expected a config.json, or the folder that has it and the safetensors weights",
                model.string());
  if (!options.checkpoint.empty() && !isFolder(options.checkpoint))
    return fail("{}: no such folder; --checkpoint names the one that has the weights",
                options.checkpoint.string());

  // Links are not followed: in the hub's cache they lead to a folder of nameless blobs.
  Inputs inputs = {model, model.has_parent_path() ? model.parent_path() : "."};
  if (isFolder(model))
    inputs = {model / kConfigFile, model};
  if (!isListed(inputs.config) || inputs.config.filename() == kAdapterConfigFile)
    ATTN_TRY(refuseAdapter(inputs.folder));
  if (!options.checkpoint.empty())
    inputs.folder = options.checkpoint;
  if (options.modelIsIr())
    inputs.config = inputs.folder / kConfigFile;
  else if (!isListed(inputs.config))
    return fail("{}: the folder has no {}; expected a checkpoint as transformers saves it, with "
                "safetensors weights",
                model.string(), kConfigFile);
  ATTN_TRY(checkOutput(options, inputs));
  return inputs;
}

} // namespace attnc
