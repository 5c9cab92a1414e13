#include "compiler/driver/inputs.h"

#include "compiler/adapters/adapter_config.h"
#include "compiler/checkpoint/file_list.h"
#include "compiler/gguf/container.h"
#include "compiler/hub/gguf_file.h"
#include "compiler/hub/snapshot.h"
#include "compiler/support/paths.h"
#include "runtime/locate/locate.h"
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
  constexpr std::array kExtensions = {".safetensors", ".bin", ".pt", ".pth"};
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
  files.push_back(options.calibration.value_or(""));
  files.push_back(inputs.folder);
  // A gate or a shard may be anywhere, and no plan has these extensions.
  if (options.output.extension() == ".safetensors" || options.output.extension() == ".gguf")
    files.push_back(options.output);
  for (const fs::path &file : files)
    if (std::error_code ignored; fs::equivalent(file, options.output, ignored) && !isFolder(file))
      return fail("{}: the output would replace the input {}; name another file with -o",
                  options.output.string(), file.string());
  return {};
}

/// Puts a folder or a GGUF file in the place of each name from the hub. A path that exists is never
/// a name.
attnrt::Result<CompileOptions>
withSnapshots(CompileOptions options, const std::function<attnrt::Status(const Inputs &)> &vet) {
  const fs::path *weights = options.checkpoint.empty() ? &options.model : &options.checkpoint;
  bool named = false;
  for (fs::path *path : {&options.model, &options.checkpoint}) {
    const std::optional<attnrt::GgufName> file = attnrt::parseGgufName(path->string());
    if (isListed(*path) || (!file && !hub::isModelName(*path)))
      continue;
    if (!named && path != &options.model && !isListed(options.model))
      break; // A mistake in MODEL costs no download.
    named = true;
    hub::Request request = {.name = file ? file->repository : path->string(),
                            .revision = options.revision.empty() ? "main" : options.revision,
                            .update = options.update,
                            .withWeights = options.needsWeights() && path == weights,
                            .overrides = options.overrides};
    if (path == &options.model)
      request.vet = [&](const fs::path &folder) { return vet({folder / kConfigFile, folder}); };
    ATTN_ASSIGN(*path, file ? hub::obtainGguf(request, file->tag) : hub::obtainSnapshot(request));
  }
  const bool baseFollows = isAdapterFolder(options.model) && options.checkpoint.empty();
  if (named || !isListed(options.model) || baseFollows)
    return options;
  for (const auto &[flag, given] :
       {std::pair("--revision", !options.revision.empty()), std::pair("--update", options.update),
        std::pair("--download", options.command == Command::Download)})
    if (given)
      return fail("{} is a path on this machine, and {} needs a model's name; leave it out",
                  options.model.string(), flag);
  return options;
}

/// MODEL or --checkpoint is a GGUF file.
attnrt::Result<Inputs> locateGguf(const CompileOptions &options) {
  const fs::path &model = options.model;
  const bool whole = options.checkpoint.empty();
  if (!whole && gguf::isGguf(model))
    return fail("{}: a GGUF file has its own weights; leave out --checkpoint", model.string());
  const fs::path &file = whole ? model : options.checkpoint;
  const fs::path config = isFolder(model) ? model / kConfigFile : model;
  Inputs inputs = {.config = options.modelIsIr() ? file : config, .folder = file, .gguf = true};
  ATTN_TRY(checkOutput(options, inputs));
  return inputs;
}

attnrt::Error explainMissingConfig(const fs::path &folder) {
  std::vector<fs::path> files = listFolder(folder);
  std::erase_if(files, [](const fs::path &file) { return file.extension() != ".gguf"; });
  return fail("{}: the folder has no {}; {}", folder.string(), kConfigFile,
              files.empty()
                  ? "expected a checkpoint as transformers saves it, with safetensors weights"
                  : "name one of its GGUF files, such as " + std::ranges::min(files).string());
}

/// For options whose names have become paths.
attnrt::Result<Inputs> locateModel(const CompileOptions &options) {
  const fs::path &model = options.model;
  if (!isListed(model))
    return attnrt::Error{
        .message = fmt::format("{}: no such file or folder; expected a config.json, a checkpoint's "
                               "folder, a name such as Qwen/Qwen3-0.6B, a .gguf or a .mlir file",
                               model.string()),
        .code = hub::kNotFound};
  if (gguf::isGguf(model) || gguf::isGguf(options.checkpoint))
    return locateGguf(options);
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
  if (!options.checkpoint.empty())
    inputs.folder = options.checkpoint;
  if (options.modelIsIr())
    inputs.config = inputs.folder / kConfigFile;
  else if (!isListed(inputs.config))
    return explainMissingConfig(model);
  ATTN_TRY(checkOutput(options, inputs));
  return inputs;
}

/// Its config is read now, so that a mistake in it costs no download of its base.
attnrt::Result<AdapterChoice> locateAdapter(AdapterChoice choice, const CompileOptions &options) {
  if (!isListed(choice.place) && hub::isModelName(choice.place)) {
    ATTN_ASSIGN(choice.place,
                hub::obtainSnapshot(
                    {.name = choice.place, .update = options.update, .withWeights = false}));
  }
  if (!isListed(choice.place / kAdapterConfigFile))
    return fail("{}: no {} is there; --lora names the folder of a PEFT adapter",
                choice.place.string(), kAdapterConfigFile);
  ATTN_TRY(AdapterConfig::read(choice.place));
  ATTN_TRY(checkOutput(options, {choice.place / kAdapterConfigFile, choice.place}));
  return choice;
}

/// Puts the base of the adapter that MODEL is in its place. --checkpoint may name another.
attnrt::Result<CompileOptions> withBase(CompileOptions options, bool adapterWasNamed,
                                        const std::function<attnrt::Status(const Inputs &)> &vet) {
  if (!options.checkpoint.empty()) {
    options.model = std::exchange(options.checkpoint, {});
    return options;
  }
  ATTN_ASSIGN(const attnrt::JsonField config,
              attnrt::JsonField::read(options.model / kAdapterConfigFile));
  const attnrt::JsonField base = config["base_model_name_or_path"];
  options.model = base.text("");
  const bool isPath = isListed(options.model);
  if (!isPath && !hub::isModelName(options.model))
    base.reject("that is no folder here and no name on the hub; give the base with --checkpoint");
  if (adapterWasNamed || options.revision.empty())
    options.revision = isPath ? "" : config["revision"].text("");
  ATTN_TRY(config.status());
  return isPath && adapterWasNamed ? options : withSnapshots(options, vet);
}

} // namespace

attnrt::Result<Inputs> locateInputs(const CompileOptions &given,
                                    const std::function<attnrt::Status(const Inputs &)> &vet) {
  std::vector<AdapterChoice> adapters;
  for (const AdapterChoice &choice : given.adapters) {
    ATTN_ASSIGN(adapters.emplace_back(), locateAdapter(choice, given));
  }
  CompileOptions options = given;
  if (options.model.filename() == kAdapterConfigFile)
    options.model = fs::absolute(options.model).parent_path();
  const bool named = !isListed(options.model);
  ATTN_ASSIGN(options, withSnapshots(options, vet));
  if (isAdapterFolder(options.model)) {
    ATTN_ASSIGN(const AdapterChoice first, locateAdapter({options.model}, options));
    adapters.insert(adapters.begin(), first);
    ATTN_ASSIGN(options, withBase(options, named, vet));
  }
  ATTN_ASSIGN(Inputs inputs, locateModel(options));
  inputs.adapters = std::move(adapters);
  return inputs;
}

} // namespace attnc
