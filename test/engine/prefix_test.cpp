#include "runtime/engine/prefix_cache.h"
#include "test/engine/idle_backend.h"
#include "test/support/outcome.h"

#include <gtest/gtest.h>

#include <random>

namespace attnrt::test {
namespace {

using Tokens = std::vector<int32_t>;
constexpr int64_t kPage = IdleBackend::kTokenPage;
constexpr int64_t kPlenty = int64_t{1} << 40;
const IdleBackend kBackend;

Tokens counting(int32_t first, int32_t count, Tokens before = {}) {
  for (int32_t i = 0; i < count; ++i)
    before.push_back(first + i);
  return before;
}

uint64_t &entry(std::byte *const *pages, int64_t index) {
  return reinterpret_cast<uint64_t *>(pages[index / kPageEntries])[index % kPageEntries];
}

/// Stands in for a model. A key is a digest of all the tokens up to its own, and a summary the
/// running sum of its block's keys, so any page from another history shows.
struct Reader {
  Reader(KvCache &cache, PrefixCache &prefixes, Tokens text)
      : cache(cache), prefixes(prefixes), tokens(std::move(text)) {
    uint64_t digest = 0;
    for (const int32_t token : tokens)
      keys.push_back(digest = (digest + token + 1) * 0x9E3779B97F4A7C15U);
    found = prefixes.match({tokens}, std::ssize(tokens) - 1);
    const Prefix prefix = prefixes.find({tokens}, std::ssize(tokens) - 1);
    const SequenceLimits limits = {.length = std::ssize(tokens), .chunk = 100};
    if (cache.hasRoomFor(limits, prefix))
      sequence = *cache.open(limits, prefix);
  }

  bool done() const { return sequence->length() == std::ssize(tokens); }

  void read(int64_t most) {
    const int64_t first = sequence->length();
    const int64_t end = std::min(first + most, std::ssize(tokens));
    ASSERT_TRUE(succeeded(sequence->prepare(end - first)));
    for (size_t i = 0; i < cache.layers().size(); ++i) {
      const BlockTable &table = sequence->tables()[i];
      const int64_t window = cache.layers()[i].shape.window;
      const int64_t block = cache.layers()[i].shape.summaryBlock;
      for (int64_t t = first; t < end; ++t) {
        entry(table.tokenPages, t) = keys[t];
        if (block > 0) {
          uint64_t &sum = entry(table.summaryPages, t / block);
          sum = (t % block == 0 ? 0 : sum) + keys[t];
        }
      }
      uint64_t sum = 0;
      for (int64_t t = window == 0 ? 0 : std::max<int64_t>(first - window + 1, 0); t < end; ++t) {
        ASSERT_EQ(entry(table.tokenPages, t), keys[t]) << "layer " << i << ", position " << t;
        sum += keys[t];
        if (block > 0 && ((t + 1) % block == 0 || t + 1 == end)) {
          ASSERT_EQ(entry(table.summaryPages, t / block), std::exchange(sum, 0)) << t;
        }
      }
    }
    sequence->advance(end - first);
    const int64_t resumePoints[] = {std::ssize(tokens), found.seen};
    const int64_t shared = done() ? end : end / kPageEntries * kPageEntries;
    prefixes.insert(*sequence, {std::span(tokens).first(shared)}, resumePoints);
  }

  KvCache &cache;
  PrefixCache &prefixes;
  Tokens tokens;
  std::vector<uint64_t> keys;
  PrefixCache::Match found;
  std::unique_ptr<Sequence> sequence; // null if there was no room
};

struct Caches {
  Caches(const std::vector<CacheLayer> &layers, int64_t limit, int64_t idleLimit = kPlenty)
      : cache(layers, kBackend, limit), prefixes(cache, idleLimit) {}

  /// Reads all the tokens, and returns how many were reused.
  int64_t run(Tokens tokens) {
    Reader reader(cache, prefixes, std::move(tokens));
    while (!reader.done() && !testing::Test::HasFatalFailure())
      reader.read(100);
    return reader.found.usable;
  }

  KvCache cache;
  PrefixCache prefixes;
};

TEST(PrefixCache, SequencesAlwaysReadTheirOwnHistoryAndNoPageLeaks) {
  const std::vector<std::vector<CacheLayer>> models = {
      {{.heads = 1}, {.heads = 2}},
      {{.heads = 1, .window = 1}, {.heads = 1, .window = 130}},
      {{.heads = 1, .summaryBlock = 16}, {.heads = 1, .window = 70}},
      {{.heads = 1, .summaryBlock = 256}, {.heads = 1, .summaryBlock = 32}}};
  std::mt19937 random(11);
  for (const std::vector<CacheLayer> &layers : models) {
    for (const int64_t longest : {1, 2, 20}) { // how many of those the cache holds
      const int64_t limit = longest * KvCache(layers, kBackend, 0).bytesNeeded({2500, 100});
      Caches caches(layers, limit, 0);
      std::vector<Tokens> history = {{}};
      std::vector<std::unique_ptr<Reader>> readers(4);
      int64_t reused = 0;
      for (int round = 0; round < 1200; ++round) {
        auto &reader = readers[random() % readers.size()];
        if (reader == nullptr) {
          Tokens tokens = history[history.size() - 1 - random() % std::min(history.size(), 6UL)];
          if (random() % 3 == 0 || tokens.size() > 2200)
            tokens.resize(random() % std::min(tokens.size() + 1, 2200UL));
          for (size_t more = 1 + random() % 300; more > 0; --more)
            tokens.push_back(static_cast<int32_t>(random() % 2));
          history.push_back(tokens);
          reader = std::make_unique<Reader>(caches.cache, caches.prefixes, tokens);
          reused += reader->sequence ? reader->found.usable : 0;
        } else {
          ASSERT_NO_FATAL_FAILURE(reader->read(1 + static_cast<int64_t>(random() % 100)));
        }
        if (!reader->sequence || reader->done() || random() % 40 == 0)
          reader.reset();
        ASSERT_LE(caches.cache.activeBytes(), limit - caches.cache.unreservedBytes());
        ASSERT_GE(caches.cache.unreservedBytes(), 0);
      }
      EXPECT_GE(reused, 4 * kPageEntries);
      EXPECT_LE(caches.cache.peakBytes(), limit);
      readers.clear();
      EXPECT_EQ(caches.cache.activeBytes(), 0);
      EXPECT_EQ(caches.cache.unreservedBytes(), limit);
      caches.prefixes.trim();
      EXPECT_EQ(caches.cache.bytesInUse(), 0);
    }
  }
}

TEST(PrefixCache, ReusesWholePagesOrAllOfATextInWholeBlocks) {
  for (const auto &[block, parting, going] :
       {std::tuple{0, 1280, 1400}, {16, 1280, 1392}, {512, 1024, 1024}}) {
    Caches caches({{.heads = 1}, {.heads = 1, .summaryBlock = block}}, kPlenty);
    EXPECT_EQ(caches.run(counting(0, 1400)), 0);
    EXPECT_EQ(caches.run(counting(5000, 10, counting(0, 1300))), parting);
    EXPECT_EQ(caches.run(counting(5000, 10, counting(0, 1400))), going);
  }
}

TEST(PrefixCache, FindsTheLongestTextThatAnotherGoesOnFrom) {
  Caches caches({{.heads = 1}}, kPlenty);
  for (const Tokens &tokens : {Tokens{1, 2}, {1, 2, 3, 4}, {1, 2, 3, 5, 0}, {1, 2, 3, 5, 7, 7}})
    caches.run(tokens);
  EXPECT_EQ(caches.run({1, 2, 3, 5, 7, 8}), 2);
  EXPECT_EQ(caches.run({1, 2, 3, 4, 9}), 4);
  EXPECT_EQ(caches.run({1, 3}), 0);
}

TEST(PrefixCache, KeepsWindowsOnlyWherePromptsEndOrPart) {
  Caches caches({{.heads = 1, .window = 100}}, kPlenty);
  caches.run(counting(0, 6400));
  EXPECT_EQ(caches.cache.bytesInUse(), 3 * kPage);
  EXPECT_EQ(caches.run(counting(9000, 10, counting(0, 6390))), 6336);
  // The window before token 3200 is gone, but the first prompt to miss it leaves it for the next.
  EXPECT_EQ(caches.run(counting(9000, 500, counting(0, 3200))), 0);
  EXPECT_EQ(caches.run(counting(8000, 500, counting(0, 3200))), 3200);
}

TEST(PrefixCache, EvictsTheEndOfTheLeastRecentlyUsed) {
  Caches caches({{.heads = 1}}, 7 * kPage, 4 * kPage);
  const Tokens a = counting(0, 192), b = counting(1000, 192), c = counting(2000, 192);
  for (const Tokens &tokens : {a, b, a, c})
    caches.run(tokens);
  EXPECT_EQ(caches.prefixes.match({a}, 192).usable, 192);
  EXPECT_EQ(caches.prefixes.match({b}, 192).usable, 64);
  caches.prefixes.trim();
  EXPECT_EQ(caches.prefixes.match({a}, 192).usable, 64);
  EXPECT_EQ(caches.prefixes.match({c}, 192).usable, 192);
}

TEST(PrefixCache, APrefixThatFillsTheCacheIsTakenOverWithoutACopy) {
  Caches caches({{.heads = 1}}, 2 * kPage);
  caches.run(counting(0, 100));
  EXPECT_EQ(caches.run(counting(500, 28, counting(0, 100))), 100);
  EXPECT_EQ(caches.cache.peakBytes(), 2 * kPage);
}

TEST(PrefixCache, SharedPagesAreReservedOnce) {
  Caches caches({{.heads = 1}}, 14 * kPage);
  caches.run(counting(0, 640));
  std::vector<Reader> readers;
  for (int32_t i = 1; i <= 5; ++i)
    readers.emplace_back(caches.cache, caches.prefixes, counting(i * 1000, 64, counting(0, 640)));
  EXPECT_NE(readers[3].sequence, nullptr);
  EXPECT_EQ(readers[4].sequence, nullptr);
}

} // namespace
} // namespace attnrt::test
