#include "runtime/api/plugins.h"

#include "attnrt/version.h"
#include "runtime/locate/own_folder.h"
#include "runtime/support/errors.h"

#include <dlfcn.h>

#include <filesystem>

namespace attnrt {
namespace {

namespace fs = std::filesystem;

/// From the runtime's own folder: in a package, in an installed tree and in a build tree.
constexpr const char *kFolders[] = {".", "attnc", "../lib/attnc", "../lib64/attnc", "../lib"};

Result<const void *> load(const fs::path &file, const PluginSearch &search) {
  void *library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    return fail("cannot load the {} plug-in ({}); it needs {}", search.name,
                dlerror(), // NOLINT(concurrency-mt-unsafe): each thread has its own
                search.needs);
  const void *plugin = dlsym(library, search.symbol);
  const char *found = plugin != nullptr ? *static_cast<const char *const *>(plugin) : nullptr;
  if (found == nullptr || found != version())
    return fail(
        "{} is {}; expected the plug-in of version {}, so install the two together", file.string(),
        found == nullptr ? "not a plug-in" : fmt::format("of version {}", found), version());
  return plugin;
}

} // namespace

Result<const void *> loadPlugin(const PluginSearch &search) {
  const fs::path folder = ownFolder();
  for (const char *relative : kFolders) {
    const fs::path file = (folder / relative / search.file).lexically_normal();
    if (std::error_code ignored; !folder.empty() && fs::exists(file, ignored))
      return load(file, search);
  }
  return fail("{} is off: there is no {} in {} or its library folder; {}", search.name, search.file,
              folder.string(), search.missing);
}

Result<const WorldPlugin *> mpiPlugin() {
  ATTN_ASSIGN(const void *plugin,
              loadPlugin({.name = "MPI",
                          .file = "libattnrt-mpi.so",
                          .symbol = "attnrtWorldPlugin",
                          .needs = "the MPI and hwloc that it was built with; on Debian or Ubuntu, "
                                   "install openmpi-bin",
                          .missing = "build attnc where MPI and hwloc are installed, or start one "
                                     "process without mpirun"}));
  return static_cast<const WorldPlugin *>(plugin);
}

} // namespace attnrt
