// On its own, so that programs which hold the plug-in's code can define this themselves.

#include "runtime/api/plugins.h"
#include "runtime/support/errors.h"

namespace attnrt {

Result<const DevicePlugin *> cudaPlugin() {
  ATTN_ASSIGN(const void *plugin,
              loadPlugin({.name = "CUDA",
                          .file = "libattnrt-cuda.so",
                          .symbol = "attnrtDevicePlugin",
                          .needs = "cuBLAS 13, so install that and put its folder on "
                                   "LD_LIBRARY_PATH, or use --device cpu",
                          .missing = "build attnc where the CUDA Toolkit 13 is installed, or use "
                                     "--device cpu"}));
  return static_cast<const DevicePlugin *>(plugin);
}

} // namespace attnrt
