#include "runtime/machine/system_memory.h"

#include "runtime/support/arithmetic.h"

#include <unistd.h>

#include <charconv>
#include <fstream>
#include <optional>
#include <string_view>

namespace attnrt {
namespace {

/// The number after `key` on the first line that begins with it.
std::optional<int64_t> readNumber(const std::string &path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t start = line.find_first_not_of(' ', key.size());
    int64_t value = 0;
    if (line.starts_with(key) && start != std::string::npos &&
        std::from_chars(&line[start], line.data() + line.size(), value).ec == std::errc())
      return value;
  }
  return std::nullopt;
}

/// Where control groups, of either version, keep a limit and what counts against it.
struct GroupFiles {
  const char *controller; // as /proc/self/cgroup has it
  const char *mount;
  const char *limit;
  /// The key in memory.stat of anonymous memory. The kernel reclaims page cache before it kills.
  const char *used;
};

constexpr GroupFiles kGroupLimits[] = {
    {"::", "/sys/fs/cgroup", "/memory.max", "anon "},
    // Past this one a group is not killed, but throttled to a standstill.
    {"::", "/sys/fs/cgroup", "/memory.high", "anon "},
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "total_rss "}};

/// The least that is left under the limits of a group and of the groups above it.
int64_t leftInGroup(const std::string &root, const GroupFiles &files, std::string group) {
  int64_t left = INT64_MAX;
  while (true) {
    std::string folder = root;
    folder.append(files.mount).append(group);
    if (const auto limit = readNumber(folder + files.limit))
      left = lesser(left, *limit - readNumber(folder + "/memory.stat", files.used).value_or(0));
    const size_t slash = group.rfind('/');
    if (slash == std::string::npos)
      return left;
    group.resize(slash);
  }
}

} // namespace

int64_t availableMemory(const std::string &root) {
  const auto kibibytes = readNumber(root + "/proc/meminfo", "MemAvailable:");
  int64_t available =
      kibibytes ? *kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);)
    for (const GroupFiles &files : kGroupLimits) {
      const std::string_view controller = files.controller;
      if (const size_t at = line.find(controller); at != std::string::npos)
        available =
            lesser(available, leftInGroup(root, files, line.substr(at + controller.size())));
    }
  return greater(available, 0);
}

int64_t defaultCacheLimit(int64_t weightBytes) {
  // Mapped weights count as available, but evicting them would make every token wait for the disk.
  const int64_t usable = availableMemory() / 10 * 9;
  return greater(usable - weightBytes, usable / 4);
}

} // namespace attnrt
