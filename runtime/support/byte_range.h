#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

// Stretches of a text. A list of them is in order, and no two of them touch.
namespace attnrt {

struct ByteRange {
  size_t begin;
  size_t end;
};

/// The ranges from the first that ends after `offset`.
inline std::span<const ByteRange> rangesAfter(std::span<const ByteRange> ranges, size_t offset) {
  return {std::ranges::upper_bound(ranges, offset, {}, &ByteRange::end), ranges.end()};
}

inline bool covers(std::span<const ByteRange> ranges, ByteRange part) {
  ranges = rangesAfter(ranges, part.begin);
  return !ranges.empty() && ranges.front().begin <= part.begin && part.end <= ranges.front().end;
}

/// Appends what `ranges` have within `part`, for a text in which that part starts at `place`.
inline void copyRanges(std::span<const ByteRange> ranges, ByteRange part, size_t place,
                       std::vector<ByteRange> &out) {
  for (const ByteRange &range : rangesAfter(ranges, part.begin)) {
    const size_t begin = std::max(range.begin, part.begin) - part.begin + place;
    const size_t end = std::min(range.end, part.end) - part.begin + place;
    if (begin >= end)
      break;
    if (!out.empty() && out.back().end == begin)
      out.back().end = end;
    else
      out.push_back({begin, end});
  }
}

} // namespace attnrt
