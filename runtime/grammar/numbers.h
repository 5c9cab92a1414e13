#pragma once

#include "runtime/grammar/rules.h"

#include <limits>

namespace attnrt::grammar {

/// Both ends count. This type holds every 64-bit integer.
struct NumberRange {
  long double least = -std::numeric_limits<long double>::infinity();
  long double most = std::numeric_limits<long double>::infinity();
};

/// JSON's numbers within the range, with at most 19 digits before the point. Unless the range is
/// everything, they have at most 12 after it and no exponent.
Phrase numbersIn(const NumberRange &range, bool wholeOnly, Rules &rules);

} // namespace attnrt::grammar
