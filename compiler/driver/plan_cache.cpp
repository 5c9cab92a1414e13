#include "compiler/driver/plan_cache.h"

#include "compiler/checkpoint/file_list.h"
#include "compiler/gguf/container.h"
#include "compiler/support/console.h"
#include "compiler/support/environment.h"
#include "compiler/support/file_lock.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/output_file.h"

#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/xxhash.h>
#include <sys/stat.h>

#include <algorithm>

namespace attnc {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Result;
using attnrt::Status;

namespace {

constexpr const char *kSourceFile = "source.txt";
constexpr const char *kLockFile = "lock";
constexpr size_t kHashDigits = 16;
constexpr size_t kMaxLabelBytes = 64;
constexpr int64_t kMaxSourceBytes = 1 << 20;

fs::path cacheFolder() {
  return pathFromEnvironment(kPlanCacheVariable).value_or(userCacheFolder() / "attnc" / "plans");
}

std::string hashOf(std::string_view bytes) {
  return fmt::format("{:016x}", llvm::xxh3_64bits(llvm::StringRef(bytes)));
}

bool endsInHash(const std::string &name) {
  return name.size() - (name.find_last_not_of("0123456789abcdef") + 1) == kHashDigits;
}

/// A name stays as it is, so that the plan of a new commit replaces the old. A path is spelt in one
/// way; a file's own link is kept, since the checkpoint is beside it and not beside its target.
fs::path identify(const fs::path &model, bool isName) {
  std::error_code ignored;
  if (isName)
    return model;
  const fs::path path = fs::absolute(model, ignored);
  if (!fs::is_directory(path, ignored) && path.filename() != kConfigFile && path.has_filename())
    return fs::weakly_canonical(path.parent_path(), ignored) / path.filename();
  return fs::weakly_canonical(path.filename() == kConfigFile ? path.parent_path() : path, ignored);
}

std::string describeSource(const CompileOptions &options) {
  std::string words = shellWord(identify(options.model, !isListed(options.model)).string());
  if (!options.checkpoint.empty())
    words += " --checkpoint " +
             shellWord(identify(options.checkpoint, !isListed(options.checkpoint)).string());
  for (const auto &[place, scale] : options.adapters)
    words += " --lora " +
             shellWord(fmt::format("{}:{}", identify(place, !isListed(place)).string(), scale));
  return words + options.planFlags;
}

/// The time of a file's last change of status cannot be set back, as `cp -p` does with the other.
std::string describeFile(const fs::path &path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0)
    return "absent\n";
  return fmt::format("{} {}.{} {}.{}\n", file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec,
                     file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}

std::string describeFolder(const CompileOptions &options, const Inputs &inputs) {
  std::set<std::string> names =
      listDescriptionFiles(inputs.folder, inputs.config, options.overrides);
  names.merge(listWeightFiles(inputs.folder));
  if (options.modelIsIr()) // It may name a file of gates.
    for (const fs::path &file : listFolder(inputs.folder))
      if (file.extension() == ".safetensors")
        names.insert(file.filename());
  std::string state;
  for (const std::string &name : names)
    state += name + " " + describeFile(inputs.folder / name);
  return state;
}

std::string describeParts(const fs::path &gguf) {
  std::string state;
  for (const fs::path &part : gguf::listParts(gguf))
    state += describeFile(part);
  return state;
}

/// Changes with all that the plan depends on, beyond the flags.
Result<std::string> fingerprint(const CompileOptions &options, const Inputs &inputs) {
  const fs::path &model = options.modelIsIr() ? options.model : inputs.config;
  if (std::error_code ignored; !fs::is_regular_file(model, ignored))
    return fail("{}: expected an ordinary file, whose changes can be seen; use -o", model.string());
  const auto compiler = llvm::MemoryBuffer::getFile("/proc/self/exe", /*IsText=*/false,
                                                    /*RequiresNullTerminator=*/false);
  if (!compiler)
    return fail("cannot read the compiler's own file: {}", compiler.getError().message());

  std::string state = hashOf((*compiler)->getBuffer()) + describeFile(model);
  state += inputs.gguf ? describeParts(inputs.folder) : describeFolder(options, inputs);
  for (const AdapterChoice &adapter : inputs.adapters) {
    std::set<std::string> files =
        listDescriptionFiles(adapter.place, adapter.place / kConfigFile, {});
    files.insert(kAdapterWeightsFile);
    for (const std::string &name : files)
      state += describeFile(adapter.place / name);
  }
  for (const fs::path &text : {options.calibration.value_or(""),
                               fs::path(options.sparsity ? options.sparsity->text : "")}) {
    if (text.empty())
      continue;
    if (std::error_code ignored; fs::is_other(text, ignored))
      return fail("{}: expected an ordinary file, whose changes can be seen; use -o",
                  text.string());
    state += identify(text, false).string() + describeFile(text);
  }
  return hashOf(state);
}

/// The folder of one model with its flags. Files that attnc did not make there are left alone.
struct Entry {
  fs::path folder;

  std::vector<fs::path> plans() const {
    std::vector<fs::path> files = listFolder(folder);
    std::erase_if(files, [](const fs::path &file) {
      return file.extension() != ".bin" || !endsInHash(file.stem());
    });
    return files;
  }

  std::string source() const {
    const Result<std::string> text = attnrt::readFile(folder / kSourceFile, kMaxSourceBytes);
    return text ? *text : "";
  }

  Status writeSource(const std::string &text) const {
    ATTN_ASSIGN(attnrt::OutputFile file,
                attnrt::OutputFile::create(folder / kSourceFile, kPlanCacheVariable));
    ATTN_TRY(file.append(std::as_bytes(std::span(text))));
    return file.commit();
  }

  Result<attnrt::Descriptor> lock() const {
    Result<attnrt::Descriptor> held = lockFile(folder / kLockFile, "compiling the same plan");
    if (!held)
      return fail("{}; name another place in {}", held.error().message, kPlanCacheVariable);
    return held;
  }

  /// A process that is running one keeps it until it ends.
  Status removePlans() const {
    for (const fs::path &plan : plans())
      if (unlink(plan.c_str()) != 0)
        return fail("{}: cannot delete the file: {}", plan.string(), attnrt::systemError());
    return {};
  }

  void removeRest() const {
    for (const char *file : {kSourceFile, kLockFile})
      unlink((folder / file).c_str());
    rmdir(folder.c_str());
  }
};

std::vector<Entry> listEntries() {
  std::vector<fs::path> folders = listFolder(cacheFolder());
  std::ranges::sort(folders);
  std::vector<Entry> entries;
  for (const fs::path &folder : folders)
    if (endsInHash(folder.filename()) && isPresent(folder / kSourceFile))
      entries.push_back({folder});
  return entries;
}

uint64_t sizeOf(const fs::path &file) {
  std::error_code error;
  const uint64_t bytes = fs::file_size(file, error);
  return error ? 0 : bytes;
}

} // namespace

Result<fs::path> keepPlan(const CompileOptions &options, const Inputs &inputs,
                          const std::function<Status(const fs::path &)> &compile) {
  const std::string source = describeSource(options);
  std::string label = identify(options.model, !isListed(options.model)).filename();
  std::erase_if(label, [](char c) { return c <= ' ' || c > '~'; });
  const Entry entry = {cacheFolder() / (label.substr(0, kMaxLabelBytes) + "-" + hashOf(source))};
  ATTN_ASSIGN(const std::string state, fingerprint(options, inputs));
  fs::path plan = entry.folder / (state + ".bin");
  if (isPresent(plan))
    return plan;

  // Plans hold weights, which may be private.
  if (std::error_code ignored; fs::create_directories(cacheFolder(), ignored))
    fs::permissions(cacheFolder(), fs::perms::owner_all, ignored);
  ATTN_ASSIGN(const attnrt::Descriptor lock, entry.lock());
  if (isPresent(plan))
    return plan;
  ATTN_TRY(entry.removePlans());
  ATTN_TRY(entry.writeSource(source));
  if (const Status compiled = compile(plan); !compiled) {
    entry.removeRest();
    return compiled.error();
  }
  return plan;
}

Status listPlans() {
  std::string lines;
  for (const Entry &entry : listEntries())
    for (const fs::path &plan : entry.plans())
      lines += fmt::format("{}\t{}\t{}\n", formatBytes(sizeOf(plan)), printable(entry.source()),
                           printable(plan.string()));
  if (lines.empty())
    report("note", fmt::format("there is no plan in {}", cacheFolder().string()));
  return print(stdout, lines);
}

Status clearPlans(const fs::path &model) {
  const auto isChosen = [&](const std::string &source) {
    const auto isAs = [&](bool isName) {
      return (source + " ").starts_with(shellWord(identify(model, isName).string()) + " ");
    };
    return model.empty() || isAs(true) || isAs(false); // Its files may be gone by now.
  };
  uint64_t bytes = 0;
  size_t count = 0;
  for (const Entry &entry : listEntries()) {
    if (!isChosen(entry.source()))
      continue;
    ATTN_ASSIGN(const attnrt::Descriptor lock, entry.lock());
    for (const fs::path &plan : entry.plans()) {
      bytes += sizeOf(plan);
      ++count;
    }
    ATTN_TRY(entry.removePlans());
    entry.removeRest();
  }
  report("done", fmt::format("deleted {} plan{} with {} from {}", count, count == 1 ? "" : "s",
                             formatBytes(bytes), cacheFolder().string()));
  return {};
}

} // namespace attnc
