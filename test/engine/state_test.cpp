// Recurrent layers in the cache and in the prefix cache.

#include "runtime/engine/prefix_cache.h"
#include "test/engine/idle_backend.h"
#include "test/support/outcome.h"

#include <gtest/gtest.h>

#include <numeric>

namespace attnrt::test {
namespace {

using Tokens = std::vector<int32_t>;
constexpr int64_t kPlenty = int64_t{1} << 40;
constexpr int64_t kTokenPage = IdleBackend::kTokenPage;
constexpr int64_t kState = 100 * kTokenPage;
const CacheLayer kRecurrent = {.heads = 100, .entrySize = 1};
const IdleBackend kBackend;

/// Runs of ids that count on from their first.
Tokens text(std::initializer_list<std::pair<int32_t, int32_t>> runs) {
  Tokens tokens;
  for (const auto &[first, count] : runs) {
    tokens.resize(tokens.size() + count);
    std::iota(tokens.end() - count, tokens.end(), first);
  }
  return tokens;
}

struct Caches {
  explicit Caches(int64_t limit = kPlenty, int64_t idleLimit = kPlenty)
      : cache(std::array{kRecurrent, CacheLayer{.heads = 1}}, kBackend, limit),
        prefixes(cache, idleLimit) {}

  /// Reads a prompt as the scheduler does, and returns how many tokens were reused.
  int64_t run(const Tokens &prompt) {
    const int64_t size = std::ssize(prompt);
    const PrefixCache::Match match = prefixes.match({prompt}, size - 1);
    auto sequence = *cache.open({.length = size, .chunk = 300}, prefixes.find({prompt}, size - 1));
    sequence->wantSnapshotsAt(PrefixCache::snapshotPoints(size, match.seen));
    while (sequence->length() < size) {
      const int64_t count = std::min<int64_t>(size - sequence->length(), 300);
      EXPECT_TRUE(succeeded(sequence->prepare(count)));
      sequence->advance(count);
      const int64_t end = sequence->length();
      prefixes.insert(*sequence, {std::span(prompt).first(end == size ? end : end / 64 * 64)},
                      std::array{size, match.seen});
      sequence->dropSnapshot();
    }
    sequence.reset();
    prefixes.trim();
    EXPECT_EQ(cache.unreservedBytes(), cache.limitBytes());
    EXPECT_LE(cache.peakBytes(), cache.limitBytes());
    return match.usable;
  }

  int64_t snapshots() const { return cache.bytesInUse() / kState; }

  KvCache cache;
  PrefixCache prefixes;
};

TEST(RecurrentLayer, TakesTwoPagesAtMostWhateverTheContext) {
  KvCache cache({&kRecurrent, 1}, kBackend, kPlenty);
  EXPECT_EQ(cache.bytesNeeded({.length = 1 << 30, .chunk = 4096}), 2 * kState);
  const auto sequence = *cache.open({.length = 1 << 20, .chunk = 4096});
  for (const int64_t count : {1, 15, 1, 4096, 1, 4096, 30}) {
    ASSERT_TRUE(succeeded(sequence->prepare(count)));
    sequence->advance(count);
    EXPECT_EQ(cache.bytesInUse(), kState);
  }
  EXPECT_EQ(cache.peakBytes(), 2 * kState);
}

TEST(RecurrentLayer, FoldsNoTentativeTokenAndRefusesMoreThanItsJournalHolds) {
  KvCache cache({&kRecurrent, 1}, kBackend, kPlenty);
  const auto sequence = *cache.open({.length = 100, .chunk = 100});
  ASSERT_TRUE(succeeded(sequence->prepare(31)));
  sequence->advance(31);
  sequence->makeTentative(32);
  ASSERT_TRUE(succeeded(sequence->prepare(1 + sequence->mostTentative())));
  EXPECT_EQ(sequence->statePositions().after, 16);
  EXPECT_TRUE(failsWith(sequence->prepare(18), "cannot hold 17 tentative tokens"));
}

TEST(Snapshots, ServeTheSamePromptALongerOneAndOneWithAnotherEnd) {
  Caches caches;
  EXPECT_EQ(caches.run(text({{0, 2000}})), 0);
  EXPECT_EQ(caches.snapshots(), 2); // the page with the state at 1984 also has the rest
  EXPECT_EQ(caches.run(text({{0, 2000}})), 1999);
  EXPECT_EQ(caches.run(text({{0, 2100}})), 2000);
  EXPECT_EQ(caches.run(text({{0, 1995}, {9000, 50}})), 1984);
  EXPECT_EQ(caches.run(text({{0, 1600}, {9000, 50}})), 1472);
}

TEST(Snapshots, AreLeftWhereAPromptPartsFromEarlierOnes) {
  Caches caches;
  caches.run(text({{0, 1000}}));
  EXPECT_EQ(caches.run(text({{0, 200}, {5000, 700}})), 0);
  EXPECT_EQ(caches.run(text({{0, 200}, {7000, 700}})), 192);
}

TEST(Snapshots, AgeWhileTheirConversationGoesOn) {
  Caches caches(kPlenty, 3 * kState);
  for (int32_t turn = 1; turn <= 12; ++turn) {
    const int32_t kept = 128 * (turn - 1);
    EXPECT_EQ(caches.run(text({{0, 128 * turn + 20}, {9000, 5}})), kept);
    EXPECT_LE(caches.snapshots(), 3);
  }
}

TEST(Snapshots, AreLeftOutWhereTheCacheHasNoRoom) {
  Caches caches(2 * kState + 20 * kTokenPage);
  caches.run(text({{0, 1000}}));
  EXPECT_EQ(caches.snapshots(), 1);
  EXPECT_EQ(caches.run(text({{0, 1100}})), 1000);
}

} // namespace
} // namespace attnrt::test
