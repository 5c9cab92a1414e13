#include "runtime/plan/rank_agreement.h"

#include "runtime/backend/operands.h"
#include "runtime/support/errors.h"

#include <algorithm>

namespace attnrt {
namespace {

bool haveSamePages(const CacheLayer &a, const CacheLayer &b) {
  return a.window == b.window && a.summaryBlock == b.summaryBlock && a.stride == b.stride &&
         a.isRecurrent() == b.isRecurrent();
}

/// The shapes that pass between ranks, in order. Among them are the writes to the cache, after the
/// last of which a step may end.
std::vector<Extent> exchangesOf(const Program &program) {
  std::vector<Extent> exchanges;
  const auto addShape = [&](int view) {
    for (int axis = 0; view >= 0 && axis < program.views[view].rank; ++axis)
      exchanges.push_back(program.views[view].shape[axis]);
    exchanges.push_back({0});
  };
  addShape(program.givenStates);
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const Kernel &launched = program.kernels[i];
    if (traitsOf(launched).writesState)
      addShape(-1);
    if (traitsOf(launched).collective)
      addShape(program.launches[i].output);
    if (const auto *gather = std::get_if<kernel::Gather>(&launched))
      exchanges.push_back({-gather->unit});
  }
  return exchanges;
}

} // namespace

Status checkAgreement(std::span<const Program> own, std::span<const Program> first) {
  if (own.size() != first.size())
    return fail("it has {} entries, and rank 0 has {}", own.size(), first.size());
  for (size_t entry = 0; entry < own.size(); ++entry) {
    if (!std::ranges::equal(own[entry].layers, first[entry].layers, haveSamePages))
      return fail("its cache layers are not like those of rank 0");
    if (exchangesOf(own[entry]) != exchangesOf(first[entry]))
      return fail("its collectives are not those of rank 0");
  }
  return {};
}

} // namespace attnrt
