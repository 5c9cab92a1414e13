#pragma once

#include <array>
#include <bit>
#include <cstdint>

// A plan file is a FileHeader, the program (plan.fbs) and the weight section.
namespace attnrt::format {

static_assert(std::endian::native == std::endian::little, "plans are little-endian");

inline constexpr std::array<char, 8> kMagic = {'A', 'T', 'T', 'N', 'P', 'L', 'A', 'N'};
inline constexpr uint32_t kFormatVersion = 2;

/// Of the weight section in the file: a whole number of pages on every supported system.
inline constexpr uint64_t kSectionAlignment = uint64_t{64} * 1024;
/// Of each weight in the section: a cache line.
inline constexpr uint64_t kWeightAlignment = 64;
/// What each of a weight's piece_checksums covers: little enough to be in a core's cache.
inline constexpr int64_t kPieceBytes = int64_t{128} * 1024;

struct FileHeader {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t reserved = 0;
  uint64_t programOffset = 0;
  uint64_t programBytes = 0;
  uint64_t programChecksum = 0; // XXH3-64
  uint64_t weightsOffset = 0;
  uint64_t weightsBytes = 0;   // the file ends with them
  uint64_t headerChecksum = 0; // XXH3-64 of the fields above
};
static_assert(sizeof(FileHeader) == 64);

} // namespace attnrt::format
