#include "compiler/driver/inputs.h"

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/checkpoint/file_list.h"
#include "compiler/hub/snapshot.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>

namespace attnc {

namespace fs = std::filesystem;
using attnrt::fail;

namespace {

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
attnrt::Result<CompileOptions>
withSnapshots(CompileOptions options, const std::function<attnrt::Status(const Inputs &)> &vet) {
  const fs::path *weights = options.checkpoint.empty() ? &options.model : &options.checkpoint;
  bool named = false;
  for (fs::path *path : {&options.model, &options.checkpoint}) {
    if (isListed(*path) || !hub::isModelName(*path))
      continue;
    if (!named && path != &options.model && !isListed(options.model))
      break; // A mistake in MODEL costs no download.
    named = true;
    hub::Request request = {.name = *path,
                            .revision = options.revision.empty() ? "main" : options.revision,
                            .update = options.update,
                            .withWeights = options.needsWeights() && path == weights,
                            .overrides = options.overrides};
    if (path == &options.model)
      request.vet = [&](const fs::path &folder) { return vet({folder / kConfigFile, folder}); };
    ATTN_ASSIGN(*path, hub::obtainSnapshot(request));
  }
  if (named || !isListed(options.model))
    return options;
  for (const auto &[flag, given] :
       {std::pair("--revision", !options.revision.empty()), std::pair("--update", options.update),
        std::pair("--download", options.command == Command::Download)})
    if (given)
      return fail("{} is a path on this machine, and {} needs a model's name; leave it out",
                  options.model.string(), flag);
  return options;
}

} // namespace

attnrt::Result<Inputs> locateInputs(const CompileOptions &given,
                                    const std::function<attnrt::Status(const Inputs &)> &vet) {
  ATTN_ASSIGN(const CompileOptions options, withSnapshots(given, vet));
  const fs::path &model = options.model;
  if (!isListed(model))
    return attnrt::Error{
        .message = fmt::format("{}: no such file or folder; expected a config.json, a checkpoint's "
                               "folder, a name such as Qwen/Qwen3-0.6B, or a .mlir file",
                               model.string()),
        .code = hub::kNotFound};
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
