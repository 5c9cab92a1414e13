#include "runtime/plan/checksum.h"

#include <gtest/gtest.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <random>
#include <vector>

namespace attnrt {
namespace {

std::vector<std::byte> randomBytes(size_t count) {
  std::vector<std::byte> bytes(count);
  std::ranges::generate(bytes,
                        [random = std::mt19937(1)]() mutable { return std::byte(random()); });
  return bytes;
}

TEST(Checksum, IsTheLibrarysAtEveryLengthAndAlignment) {
  const std::vector<std::byte> bytes = randomBytes(3300);
  for (size_t size = 0; size <= bytes.size(); ++size) {
    const auto part = std::span(bytes).last(size);
    ASSERT_EQ(checksum(part), XXH3_64bits(part.data(), size)) << size;
  }
}

TEST(Checksum, BlocksMayBeSummedInAnyOrder) {
  for (const size_t size : {10240, 10241, 11000}) {
    const std::vector<std::byte> bytes = randomBytes(size);
    StagedChecksum staged(bytes);
    std::vector<StagedChecksum::Sum> sums(staged.blocks());
    staged.sum(4, std::span(sums).subspan(4));
    staged.sum(0, std::span(sums).first(4));
    staged.mix(std::span(sums).first(5));
    staged.sumAndMix(2);
    staged.mix(std::span(sums).subspan(7));
    EXPECT_EQ(staged.finish(), XXH3_64bits(bytes.data(), size)) << size;
  }
}

} // namespace
} // namespace attnrt
