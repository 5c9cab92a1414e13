// Shuffles, votes and the warp's barrier.

#include "test/cuda/emulator/block.h"
#include "test/cuda/emulator/fault.h"
#include "test/cuda/emulator/races.h"

#include <algorithm>

namespace attnrt::emulator {
namespace {

// PTX ISA 9.1, section 9.7.9.6 (shfl.sync). A lane whose source is out of range keeps its value.
int sourceOf(Shuffle mode, int lane, int operand, int width) {
  const int first = lane & -width;
  const int last = first + width - 1;
  switch (mode) {
  case Shuffle::Up:
    return lane - operand >= first ? lane - operand : lane;
  case Shuffle::Down:
    return lane + operand <= last ? lane + operand : lane;
  case Shuffle::Xor:
    return (lane ^ operand) <= last ? lane ^ operand : lane;
  case Shuffle::Index:
    break;
  }
  return first | (operand & (width - 1));
}

void completeShuffle(Warp &warp, unsigned lanes, int mode) {
  uint64_t values[kLanes];
  std::ranges::fill(values, ~uint64_t{0}); // what an absent lane gives is undefined
  forEachLane(lanes, [&](int i) { values[i] = warp.lanes[i].value; });
  forEachLane(lanes, [&](int i) {
    Lane &lane = warp.lanes[i];
    lane.value = values[sourceOf(static_cast<Shuffle>(mode), i, lane.operand, lane.width)];
  });
}

void broadcast(Warp &warp, unsigned lanes, uint64_t value) {
  forEachLane(lanes, [&](int i) { warp.lanes[i].value = value; });
}

void completeBallot(Warp &warp, unsigned lanes, int) {
  uint64_t votes = 0;
  forEachLane(lanes, [&](int i) { votes |= warp.lanes[i].value << i; });
  broadcast(warp, lanes, votes);
}

void completeMatch(Warp &warp, unsigned lanes, int) {
  while (lanes != 0) {
    const uint64_t value = warp.lanes[std::countr_zero(lanes)].value;
    unsigned equal = 0;
    forEachLane(lanes, [&](int i) { equal |= unsigned{warp.lanes[i].value == value} << i; });
    broadcast(warp, equal, equal);
    lanes &= ~equal;
  }
}

void completeReduction(Warp &warp, unsigned lanes, int reduction) {
  int64_t sum = 0, least = INT64_MAX;
  forEachLane(lanes, [&](int i) {
    const auto value = static_cast<int64_t>(warp.lanes[i].value);
    sum += value;
    least = std::min(least, value);
  });
  const int64_t results[] = {sum, least};
  broadcast(warp, lanes, results[reduction]);
}

// PTX ISA 9.1, section 9.7.13.2: of the warp's instructions, bar.warp.sync orders memory.
void completeBarrier(Warp &warp, unsigned lanes, int) {
  races::noteWarpBarrier(warp.index, lanes == warp.live ? ~0U : lanes);
}

uint64_t exchange(uint64_t value, const Collective &collective) {
  Lane &lane = currentLane();
  lane.value = value;
  join(collective);
  return lane.value;
}

} // namespace

void syncWarp(unsigned mask) { join({completeBarrier, mask}); }

uint64_t shuffle(Shuffle mode, unsigned mask, uint64_t value, int operand, int width) {
  if (width > kLanes || !std::has_single_bit(static_cast<unsigned>(width)))
    fault("a shuffle's width is {}, not a power of two up to 32", width);
  currentLane().operand = operand & (kLanes - 1);
  currentLane().width = width;
  return exchange(value, {completeShuffle, mask, static_cast<int>(mode)});
}

unsigned ballot(unsigned mask, bool predicate) {
  return exchange(predicate ? 1 : 0, {completeBallot, mask});
}

unsigned matchAny(unsigned mask, uint64_t value) { return exchange(value, {completeMatch, mask}); }

int64_t reduce(Reduction reduction, unsigned mask, int64_t value) {
  return exchange(value, {completeReduction, mask, static_cast<int>(reduction)});
}

} // namespace attnrt::emulator
