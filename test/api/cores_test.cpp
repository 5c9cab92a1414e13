#include "runtime/machine/cores.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace attnrt {
namespace {

namespace fs = std::filesystem;

/// A made-up machine of four cores, whose second hardware threads are processors 4 to 7.
class Cores : public testing::Test {
protected:
  Cores() {
    for (int cpu = 0; cpu < 8; ++cpu)
      write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
            std::to_string(cpu % 4) + "," + std::to_string(cpu % 4 + 4));
  }
  ~Cores() override {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
  }

  void write(const std::string &path, const std::string &line) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << line << '\n';
  }
  int count(const std::vector<int> &processors = {0, 1, 2, 3, 4, 5, 6, 7}) const {
    return usableCores(processors, root_);
  }

private:
  fs::path root_ = fs::path(testing::TempDir()) / ("attnrt-cores-" + std::to_string(getpid()));
};

TEST_F(Cores, SiblingsCountOnce) {
  EXPECT_EQ(count(), 4);
  EXPECT_EQ(count({1, 5}), 1);
  EXPECT_EQ(count({1, 6}), 2);
  EXPECT_EQ(count({20, 21, 22}), 3); // no topology
  EXPECT_EQ(count({}), 1);
}

TEST_F(Cores, TheLeastQuotaOfAGroupAndItsAncestorsBinds) {
  write("proc/self/cgroup", "0::/outer/inner");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000");
  EXPECT_EQ(count(), 4);
  write("sys/fs/cgroup/outer/cpu.max", "250000 100000");
  EXPECT_EQ(count(), 2);
  write("sys/fs/cgroup/outer/inner/cpu.max", "20000 100000");
  EXPECT_EQ(count(), 1);
}

TEST_F(Cores, VersionOneQuotaBindsInAContainerThatSeesOnlyItsOwnGroup) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(count(), 4);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000");
  EXPECT_EQ(count(), 3);
}

TEST(Processors, FollowTheAffinityMask) {
  const int last = allowedProcessors().back();
  std::thread([last] {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(last, &only);
    ASSERT_EQ(sched_setaffinity(0, sizeof only, &only), 0);
    EXPECT_EQ(allowedProcessors(), std::vector{last});
  }).join();
}

} // namespace
} // namespace attnrt
