#pragma once

#include "runtime/backend/device.h"
#include "runtime/ranks/world.h"

// Each is loaded for good, from beside the runtime or from its installation's library folder.
namespace attnrt {

Result<const DevicePlugin *> cudaPlugin();
Result<const WorldPlugin *> mpiPlugin();

struct PluginSearch {
  std::string_view name;
  const char *file;
  const char *symbol;
  /// What to do if it cannot be loaded, and if it is not there.
  std::string_view needs;
  std::string_view missing;
};

/// Its export, which begins with its version.
Result<const void *> loadPlugin(const PluginSearch &search);

} // namespace attnrt
