#include "runtime/api/cuda_plugin.h"

#include "attnrt/version.h"
#include "runtime/locate/own_folder.h"
#include "runtime/support/errors.h"

#include <dlfcn.h>

#include <filesystem>

namespace attnrt {
namespace {

namespace fs = std::filesystem;

constexpr const char *kFileName = "libattnrt-cuda.so";
/// From the runtime's own folder: in a package, in an installed tree and in a build tree.
constexpr const char *kFolders[] = {".", "attnc", "../lib/attnc", "../lib64/attnc", "../lib"};

Result<const DevicePlugin *> load(const fs::path &file) {
  void *library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    return fail("cannot load the CUDA plug-in ({}); it needs cuBLAS 13, so install that and put "
                "its folder on LD_LIBRARY_PATH, or use --device cpu",
                dlerror()); // NOLINT(concurrency-mt-unsafe): each thread has its own
  const auto *plugin = static_cast<const DevicePlugin *>(dlsym(library, "attnrtDevicePlugin"));
  if (plugin == nullptr || plugin->version != version())
    return fail("{} is {}; expected the plug-in of version {}, so install the two together",
                file.string(),
                plugin == nullptr ? "not a plug-in" : fmt::format("of version {}", plugin->version),
                version());
  return plugin;
}

} // namespace

Result<const DevicePlugin *> cudaPlugin() {
  const fs::path folder = ownFolder();
  for (const char *relative : kFolders) {
    const fs::path file = (folder / relative / kFileName).lexically_normal();
    if (std::error_code ignored; !folder.empty() && fs::exists(file, ignored))
      return load(file);
  }
  return fail("CUDA is off: there is no {} in {} or its library folder; build attnc where the CUDA "
              "Toolkit 13 is installed, or use --device cpu",
              kFileName, folder.string());
}

} // namespace attnrt
