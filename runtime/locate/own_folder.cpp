#include "runtime/locate/own_folder.h"

#include <dlfcn.h>
#include <link.h>

namespace attnrt {

std::filesystem::path ownFolder() {
  static constexpr char kHere = 0;
  Dl_info info = {};
  void *map = nullptr;
  const char *name = "";
  if (dladdr1(&kHere, &info, &map, RTLD_DL_LINKMAP) != 0 && map != nullptr)
    name = static_cast<link_map *>(map)->l_name;
  std::error_code ignored;
  return std::filesystem::canonical(*name != '\0' ? name : "/proc/self/exe", ignored).parent_path();
}

} // namespace attnrt
