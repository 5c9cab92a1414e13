#include "runtime/engine/kv_cache.h"
#include "runtime/machine/system_memory.h"
#include "test/engine/idle_backend.h"
#include "test/support/outcome.h"

#include <gtest/gtest.h>

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

namespace attnrt::test {
namespace {

constexpr int64_t kTokenPage = IdleBackend::kTokenPage;
constexpr int64_t kSummaryPage = IdleBackend::kSummaryPage;
constexpr int64_t kPlenty = int64_t{1} << 40;
const IdleBackend kBackend;

void append(Sequence &sequence, int64_t count) {
  ASSERT_TRUE(succeeded(sequence.prepare(count)));
  sequence.advance(count);
}

TEST(KvCache, TakesPagesAsTokensArrive) {
  const CacheLayer layers[] = {{.heads = 1}, {.heads = 2, .summaryBlock = 16}};
  KvCache cache(layers, kBackend, kPlenty);
  auto sequence = *cache.open({.length = 2000, .chunk = 2000});
  EXPECT_EQ(cache.bytesInUse(), 0);
  append(*sequence, 64);
  EXPECT_EQ(cache.bytesInUse(), 3 * kTokenPage + kSummaryPage);
  append(*sequence, 1);
  EXPECT_EQ(cache.bytesInUse(), 2 * 3 * kTokenPage + kSummaryPage);
  append(*sequence, 960); // the 65th block
  const int64_t bytes = 17 * 3 * kTokenPage + 2 * kSummaryPage;
  EXPECT_EQ(sequence->bytesInUse(), bytes);
  sequence.reset();
  EXPECT_EQ(cache.bytesInUse(), 0);
  EXPECT_EQ(cache.peakBytes(), bytes);
  EXPECT_EQ(cache.unreservedBytes(), kPlenty);
}

TEST(KvCache, AWindowKeepsExactlyThePagesThatAQuerySees) {
  for (const int64_t window : {1, 2, 63, 64, 65, 66, 128, 200}) {
    const CacheLayer layers[] = {{.heads = 1, .window = window}};
    KvCache cache(layers, kBackend, kPlenty);
    const auto sequence = *cache.open({.length = 1000, .chunk = 1});
    for (int64_t t = 0; t < 1000; ++t) {
      ASSERT_TRUE(succeeded(sequence->prepare(1)));
      for (int64_t page = 0; page <= t / 64; ++page)
        ASSERT_EQ(sequence->tables()[0].tokenPages[page] != nullptr, page * 64 + 63 > t - window)
            << "window " << window << ", position " << t << ", page " << page;
      sequence->advance(1);
    }
    // The reservation is tight, and the same for any length.
    EXPECT_EQ(sequence->peakBytes(), cache.bytesNeeded({.length = 1 << 30, .chunk = 1})) << window;
  }
}

TEST(KvCache, SequencesStayWithinTheirReservationsAndShareNoBytes) {
  const CacheLayer layers[] = {
      {.heads = 1, .window = 70}, {.heads = 3, .summaryBlock = 16}, {.heads = 2, .window = 5}};
  KvCache cache(layers, kBackend, 200 * kTokenPage);
  std::mt19937 random(7);
  const auto upTo = [&](int64_t most) { return static_cast<int64_t>(random() % most) + 1; };
  std::vector<std::unique_ptr<Sequence>> sequences(6);
  int waits = 0;
  for (int round = 0; round < 2000; ++round) {
    auto &sequence = sequences[random() % sequences.size()];
    if (sequence == nullptr) {
      const SequenceLimits limits = {.length = upTo(1500), .chunk = upTo(300)};
      const bool fits = cache.bytesNeeded(limits) <= cache.unreservedBytes();
      auto opened = cache.open(limits);
      ASSERT_EQ(static_cast<bool>(opened), fits);
      waits += fits ? 0 : 1;
      sequence = fits ? *std::move(opened) : nullptr;
      continue;
    }
    const SequenceLimits limits = sequence->limits();
    append(*sequence, std::min(upTo(limits.chunk), limits.length - sequence->length()));
    ASSERT_LE(sequence->peakBytes(), cache.bytesNeeded(limits));
    if (sequence->length() == limits.length)
      sequence.reset();

    std::map<uintptr_t, int64_t> pages;
    for (const auto &each : sequences) {
      const auto note = [&](std::byte *const *table, int64_t tokensInPage, int64_t bytes) {
        for (int64_t i = 0; i * tokensInPage < each->length(); ++i)
          if (table[i] != nullptr)
            pages[reinterpret_cast<uintptr_t>(table[i])] = bytes;
      };
      if (each == nullptr)
        continue;
      for (size_t i = 0; i < std::size(layers); ++i)
        note(each->tables()[i].tokenPages, 64, kTokenPage * layers[i].heads);
      note(each->tables()[1].summaryPages, 64 * 16, kSummaryPage);
    }
    uintptr_t end = 0;
    int64_t total = 0;
    for (const auto &[address, bytes] : pages) {
      ASSERT_TRUE(address >= end && address % 64 == 0);
      end = address + bytes;
      total += bytes;
    }
    ASSERT_EQ(total, cache.bytesInUse());
  }
  EXPECT_GT(waits, 0);
  EXPECT_LE(cache.peakBytes(), cache.limitBytes());
}

TEST(KvCache, ReusesFreedPagesAndSpansSlabs) {
  const CacheLayer layers[] = {{.heads = 20 << 10, .window = 200}}; // pages of 20 MiB
  KvCache cache(layers, kBackend, kPlenty);
  const auto sequence = *cache.open({.length = 6400, .chunk = 64});
  std::map<std::byte *, int> uses;
  for (int page = 0; page < 100; ++page) {
    append(*sequence, 64);
    std::byte *start = sequence->tables()[0].tokenPages[page];
    start[(20 << 20) - 1] = std::byte{1};
    ++uses[start];
  }
  EXPECT_EQ(uses.size(), 5U);
}

TEST(KvCache, SaysWhyARequestDoesNotFit) {
  const CacheLayer layers[] = {{.heads = 1024}};
  KvCache cache(layers, kBackend, 3 << 20);
  EXPECT_TRUE(
      failsWith(cache.open({193, 8}), "needs 4.0 MiB of KV cache, and there is room for 3"));
  EXPECT_TRUE(failsWith(cache.open({INT64_MAX, INT64_MAX}), "cannot cache"));
  EXPECT_TRUE(failsWith(cache.open({8, 0}), "cannot cache"));
  auto first = *cache.open({100, 60});
  EXPECT_TRUE(failsWith(cache.open({65, 8}), "other sequences leave 1.0 MiB"));
  EXPECT_TRUE(failsWith(first->prepare(61), "in chunks of 60"));
  append(*first, 60);
  EXPECT_TRUE(failsWith(first->prepare(41), "has room for 100"));
  first.reset();
  EXPECT_TRUE(succeeded(cache.open({192, INT64_MAX})));
}

TEST(SystemMemory, IsTheLeastOfTheMachinesAndTheContainers) {
  const std::string root = testing::TempDir() + "attnrt-memory-" + std::to_string(getpid());
  const auto write = [&](const std::string &name, const char *text) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text;
  };
  write("/proc/meminfo", "MemTotal:  9000 kB\nMemAvailable:   1000 kB\n");
  EXPECT_EQ(availableMemory(root), 1024000);
  write("/proc/self/cgroup", "4:memory:/old\n0::/pod/job\n");
  write("/sys/fs/cgroup/pod/job/memory.max", "max\n");
  EXPECT_EQ(availableMemory(root), 1024000);
  write("/sys/fs/cgroup/pod/memory.max", "500000\n");
  write("/sys/fs/cgroup/pod/memory.stat", "anon_thp 7\nanon 100000\nfile 400000\n");
  EXPECT_EQ(availableMemory(root), 400000);
  write("/sys/fs/cgroup/pod/memory.high", "max\n");
  EXPECT_EQ(availableMemory(root), 400000);
  write("/sys/fs/cgroup/pod/memory.high", "300000\n");
  EXPECT_EQ(availableMemory(root), 200000);
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  write("/sys/fs/cgroup/memory/memory.stat", "total_rss 1000\n");
  EXPECT_EQ(availableMemory(root), 2000);
  std::filesystem::remove_all(root);
}

} // namespace
} // namespace attnrt::test
