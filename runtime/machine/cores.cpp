#include "runtime/machine/cores.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <limits>
#include <set>

namespace attnrt {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

/// Rounded down, since a throttled thread would hold the others at every barrier.
int64_t quotaOfGroup(const std::string &folder, bool unified) {
  int64_t quota = 0; // "max" and -1 are no limit
  int64_t period = 0;
  if (unified) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kUnlimited;
}

/// The groups above a process's own bind it too. A container may see only the topmost.
int64_t leastQuota(const std::string &mount, std::string group, bool unified) {
  int64_t least = quotaOfGroup(mount + group, unified);
  for (size_t slash = group.rfind('/'); slash != std::string::npos; slash = group.rfind('/')) {
    group.resize(slash);
    least = std::min(least, quotaOfGroup(mount + group, unified));
  }
  return least;
}

int64_t quotaOfProcess(const std::string &root) {
  int64_t least = kUnlimited;
  std::ifstream memberships(root + "/proc/self/cgroup");
  std::string id, controllers, group;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    if (controllers.empty())
      least = std::min(least, leastQuota(root + "/sys/fs/cgroup", group, true));
    else if (controllers.insert(0, 1, ',').append(",").find(",cpu,") != std::string::npos)
      least = std::min(least, leastQuota(root + "/sys/fs/cgroup/cpu", group, false));
  }
  return least;
}

} // namespace

std::vector<int> allowedProcessors() {
  constexpr int kMostProcessors = 8192; // Linux's own limit
  std::array<cpu_set_t, kMostProcessors / CPU_SETSIZE> mask{};
  std::vector<int> processors;
  if (sched_getaffinity(0, sizeof mask, mask.data()) == 0)
    for (int processor = 0; processor < kMostProcessors; ++processor)
      if (CPU_ISSET_S(processor, sizeof mask, mask.data()))
        processors.push_back(processor);
  return processors;
}

int usableCores(std::span<const int> processors, const std::string &root) {
  std::set<int> cores; // each by its first hardware thread
  for (const int processor : processors) {
    std::ifstream siblings(root + "/sys/devices/system/cpu/cpu" + std::to_string(processor) +
                           "/topology/thread_siblings_list");
    int first = 0;
    cores.insert(siblings >> first ? first : processor);
  }
  const int64_t count = std::min<int64_t>(std::ssize(cores), quotaOfProcess(root));
  return static_cast<int>(std::max<int64_t>(count, 1));
}

} // namespace attnrt
