#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace attnc {

/// One way to store a matrix.
struct Offer {
  int64_t bytes = 0;
  double divergence = 0;
};

/// Picks one of each matrix's offers, which are in order of size. All start with their first, and
/// while `budget` lasts, the step that saves the most divergence for each byte is taken.
std::vector<size_t> spendBytes(std::span<const std::vector<Offer>> matrices, int64_t budget);

} // namespace attnc
