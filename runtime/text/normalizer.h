#pragma once

#include "runtime/support/byte_range.h"
#include "runtime/text/schema.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

namespace attnrt::text {

/// A stretch of the input between added tokens.
struct Passage {
  std::string text;
  /// How many of its bytes stem from the input's first character. Metaspace's "first" applies to
  /// the pieces that start among them.
  size_t headBytes = 0;
  /// Where guarded tokens may stand. Normalising keeps these around the same characters.
  std::vector<ByteRange> trusted;

  std::string_view head() const { return std::string_view(text).substr(0, headBytes); }
  /// What is left of headBytes for `part`, which points into the text.
  size_t headBytesOf(std::string_view part) const {
    return headBytes - std::min<size_t>(headBytes, part.data() - text.data());
  }
};

class Normalizer {
public:
  /// `steps` may be null, and must outlive the normaliser.
  static Result<Normalizer> load(const Steps *steps);

  Status apply(Passage &passage) const;

private:
  std::vector<std::function<Status(Passage &, const GrowthLimit &)>> steps_;
};

} // namespace attnrt::text
