#include "compiler/calibrate/bit_budget.h"

namespace attnc {

std::vector<size_t> spendBytes(std::span<const std::vector<Offer>> matrices, int64_t budget) {
  std::vector<size_t> picks(matrices.size());
  for (const std::vector<Offer> &offers : matrices)
    budget -= offers.front().bytes;
  while (true) {
    size_t best = 0;
    int64_t bestBytes = 0;
    double bestRate = 0;
    for (size_t i = 0; i < matrices.size(); ++i) {
      if (picks[i] + 1 == matrices[i].size())
        continue;
      const Offer &now = matrices[i][picks[i]];
      const Offer &next = matrices[i][picks[i] + 1];
      const int64_t bytes = next.bytes - now.bytes;
      const double rate = (now.divergence - next.divergence) / static_cast<double>(bytes);
      if (bytes <= budget && rate > bestRate) {
        best = i;
        bestBytes = bytes;
        bestRate = rate;
      }
    }
    if (bestRate == 0)
      return picks;
    budget -= bestBytes;
    ++picks[best];
  }
}

} // namespace attnc
