// What the kernels rest on: the thread pool, 16-bit conversions and the packed codes.

#include "runtime/cpu/cpu_backend.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/format/half.h"
#include "runtime/format/panels.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace attnrt {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceAndPublishesItsWrites) {
  std::mt19937 random(7);
  for (const int threads : {1, 2, 7}) {
    const auto pool = *cpu::ThreadPool::create(threads);
    for (int job = 0; job < 2000; ++job) {
      if (job % 500 == 0) // long enough for the workers to fall asleep
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      std::vector<int> runs(random() % 40);
      std::vector<size_t> perThread(threads);
      pool->run(std::ssize(runs), [&](int64_t task, int thread) {
        ++runs[task];
        ++perThread.at(thread);
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(ThreadPool, WakesSleepingWorkers) {
  const auto pool = *cpu::ThreadPool::create(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> arrived = 0;
  pool->run(3, [&](int64_t, int) { // returns only if three threads hold a task at once
    ++arrived;
    while (arrived < 3)
      std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 3);
}

TEST(CpuBackend, NamesWhatItCannotDo) {
  const auto unknown = cpu::createBackend({.instructionSet = "mmx"});
  ASSERT_FALSE(unknown);
  EXPECT_NE(unknown.error().message.find("no instruction set 'mmx'"), std::string::npos);
  EXPECT_FALSE(cpu::createBackend({.threads = 0}));
  EXPECT_EQ((*cpu::createBackend({}))->name(), "cpu/" + cpu::supportedInstructionSets().front());
}

TEST(Half, FollowsTheDefinitionOfBinary16) {
  const auto defined = [](int bits) {
    return std::ldexp(bits % 1024 + (bits >= 1024 ? 1024 : 0), std::max(bits / 1024, 1) - 25);
  };
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const auto value = static_cast<float>(defined(bits));
    const auto midpoint = static_cast<float>((defined(bits) + defined(bits + 1)) / 2);
    ASSERT_EQ(format::fromF16(bits | 0x8000), -value);
    ASSERT_EQ(format::toF16(-value), bits | 0x8000);
    ASSERT_EQ(format::toF16(midpoint), bits + bits % 2);
    ASSERT_EQ(format::toF16(std::nextafter(midpoint, 0.0F)), bits);
    ASSERT_EQ(format::toF16(std::nextafter(midpoint, INFINITY)), bits + 1);
  }
  EXPECT_EQ(format::fromF16(0x7C00), INFINITY);
  EXPECT_TRUE(std::isnan(format::fromF16(format::toF16(NAN))));
}

TEST(Half, RoundsBf16ToEven) {
  EXPECT_EQ(format::fromBf16(format::toBf16(257)), 256);
  EXPECT_EQ(format::fromBf16(format::toBf16(259)), 260);
  EXPECT_EQ(format::fromBf16(format::toBf16(257.01F)), 258);
  EXPECT_TRUE(std::isnan(format::fromBf16(format::toBf16(std::bit_cast<float>(0x7F800001)))));
}

TEST(Panels, CodesLieWhereTheFormatSays) {
  // Row 2, column 37 is byte 9 of group 9. Every other code is the least, which is stored as 0.
  const auto nonzeroBytes = [](WeightType type) {
    const int levels = 1 << (format::bitsOf(type) - 1);
    const uint16_t scales[16] = {};
    std::vector<int8_t> codes(1024, static_cast<int8_t>(-levels));
    codes[2 * 64 + 37] = static_cast<int8_t>(levels - 2);
    std::vector<std::byte> step(format::stepBytes(type));
    format::writeBlock(type, scales, codes.data(), step.data());
    EXPECT_EQ(format::readCode(type, step.data(), 2, 37), levels - 2);
    std::vector<int> found;
    for (int i = 32; i < std::ssize(step); ++i)
      if (step[i] != std::byte{0})
        found.insert(found.end(), {(i - 32) / 64, (i - 32) % 64, static_cast<int>(step[i])});
    return found;
  };
  EXPECT_EQ(nonzeroBytes(WeightType::Q8), std::vector({9, 9, 0xFE}));
  EXPECT_EQ(nonzeroBytes(WeightType::Q6), std::vector({4, 9, 0xE0, 10, 9, 0x0C}));
  EXPECT_EQ(nonzeroBytes(WeightType::Q5), std::vector({4, 9, 0xE0, 9, 9, 0x02}));
  EXPECT_EQ(nonzeroBytes(WeightType::Q4), std::vector({4, 9, 0xE0}));
  EXPECT_EQ(nonzeroBytes(WeightType::Q3), std::vector({3, 9, 0x60}));
}

TEST(Panels, TheLastGroupsOfThreeBitsTakeTheSpareOnes) {
  const uint16_t scales[16] = {};
  std::vector<int8_t> codes(1024, -4);
  codes[2 * 64 + 61] = 1; // stored as 101, in byte 9 of group 15
  std::vector<std::byte> step(416);
  format::writeBlock(WeightType::Q3, scales, codes.data(), step.data());
  std::vector<std::byte> expected(format::stepBytes(WeightType::Q3));
  expected[32 + 3 * 64 + 9] = expected[32 + 5 * 64 + 9] = std::byte{0x80};
  EXPECT_EQ(step, expected);
  EXPECT_EQ(format::readCode(WeightType::Q3, step.data(), 2, 61), 1);
}

TEST(Panels, SmallBlocksLieWhereTheFormatSays) {
  // Columns 32 to 63 of row 2 are block 5.
  const auto nonzeroBytes = [](WeightType type, float offset) {
    format::SmallBlock blocks[32] = {};
    blocks[5] = {.scale = 2, .offset = offset, .codes = {0, 0, 0, 0, 0, 14}};
    std::vector<std::byte> step(format::stepBytes(type));
    EXPECT_TRUE(format::writeSmallBlocks(type, blocks, step.data()));
    std::vector<int> found;
    for (int i = 0; i < std::ssize(step); ++i)
      if (step[i] != std::byte{0} && step[i] != std::byte{0xBC}) // the zero point of an empty block
        found.insert(found.end(), {i, static_cast<int>(step[i])});
    return found;
  };
  EXPECT_EQ(nonzeroBytes(WeightType::Int4, 0), std::vector({37, 0x40, 64 + 4 * 64 + 9, 0xE0}));
  EXPECT_EQ(nonzeroBytes(WeightType::Fp4, 0), std::vector({18, 128, 32 + 4 * 64 + 9, 0xE0}));
  EXPECT_EQ(nonzeroBytes(WeightType::Uint4, -6),
            std::vector({37, 0x40, 101, 0x42, 128 + 4 * 64 + 9, 0xE0}));
}

TEST(Panels, AnOffsetSurvivesAnyScale) {
  for (const float scale : {0.0F, 1e-9F, 1e-6F, 0.01F, -0.3F}) {
    format::SmallBlock blocks[32] = {{.scale = scale, .offset = -0.37F, .codes = {0, 15, 7}}};
    std::vector<std::byte> step(format::stepBytes(WeightType::Uint4));
    ASSERT_TRUE(format::writeSmallBlocks(WeightType::Uint4, blocks, step.data()));
    float row[3];
    format::unpackRow(WeightType::Uint4, step.data(), 3, 0, row);
    for (int i = 0; i < 3; ++i)
      EXPECT_NEAR(row[i], scale * blocks[0].codes[i] - 0.37,
                  0x1p-10 * (0.37 + 8 * std::abs(scale)));
  }
}

TEST(Panels, ScalesThatDoNotFitAreRefused) {
  std::vector<std::byte> step(format::stepBytes(WeightType::Uint4));
  const auto fits = [&](WeightType type, float scale, float offset) {
    const format::SmallBlock blocks[32] = {{.scale = scale, .offset = offset, .codes = {}}};
    return format::writeSmallBlocks(type, blocks, step.data());
  };
  EXPECT_FALSE(fits(WeightType::Int4, 1e5F, 0));
  EXPECT_FALSE(fits(WeightType::Uint4, 1, NAN));
  EXPECT_FALSE(fits(WeightType::Fp4, NAN, 0));
  EXPECT_TRUE(fits(WeightType::Fp4, 0x1p100F, 0));
}

} // namespace
} // namespace attnrt
