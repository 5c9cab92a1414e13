#pragma once

#include <cstdint>

// What a plan may ask for; docs/plan-format.md repeats these. They may rise but never fall.
namespace attnrt::limits {

inline constexpr int64_t kContextLength = int64_t{1} << 30;
inline constexpr int64_t kCacheLayers = 4096;
inline constexpr int64_t kRanks = 256;
inline constexpr int64_t kPredictors = 8;
inline constexpr int64_t kPoolingModes = 8;
inline constexpr int64_t kHeads = 4096;
inline constexpr int64_t kHeadDim = 1024;
inline constexpr int64_t kExperts = 4096;
inline constexpr int64_t kActiveExperts = 64;
inline constexpr int64_t kSmallestSummaryBlock = 16;
inline constexpr int64_t kLargestSummaryBlock = 4096;
inline constexpr int64_t kLayerStride = 4096;
inline constexpr int64_t kStreams = 8;
inline constexpr int64_t kSinkhornIterations = 1000;
/// A sketch covers so many keys, and a budget must leave room for those that have none yet.
inline constexpr int64_t kSketchedKeys = 64;
constexpr bool isSketchBits(int64_t bits) { return bits == 1 || bits == 2 || bits == 4; }
inline constexpr int64_t kTaps = 16;
/// A recurrent head's keys and values are a multiple of the first, up to the second.
inline constexpr int64_t kRecurrentDimStep = 16;
inline constexpr int64_t kRecurrentDim = 256;
/// Of the vocabulary, a weight, or the factor of a view's dimension.
inline constexpr int64_t kDimension = int64_t{1} << 24;
/// Of a view's offset, or the factor of a stride or slot size.
inline constexpr int64_t kElements = int64_t{1} << 36;
/// Of T, R and S together in one extent.
inline constexpr int kDegree = 3;
inline constexpr int64_t kSlots = 16384;
inline constexpr int64_t kSlotSizes = 1024;
inline constexpr int64_t kNameBytes = 4096;

} // namespace attnrt::limits
