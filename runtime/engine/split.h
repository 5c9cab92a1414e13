#pragma once

#include "attnrt/placement.h"
#include "runtime/backend/device.h"
#include "runtime/plan/plan.h"

#include <vector>

namespace attnrt {

struct SplitOptions {
  int64_t context = 0;
  /// The most tokens in a step; 0 for what suits the budget.
  int64_t chunk = 0;
  /// The most of them whose logits are wanted.
  int64_t outputs = 0;
  /// For the whole cache; 0 for what there is room for.
  int64_t cacheBytes = 0;
  /// Which of the plan's programs it is.
  size_t entry = 0;
};

/// How a program is divided between a device and the host.
struct Split {
  std::vector<bool> launchOnDevice;
  std::vector<bool> layerOnDevice; // [cache layers]
  StepLimits limits;
  /// [slots + 1], in the device's workspace. A slot that it never uses is empty.
  std::vector<int64_t> slotOffsets;
  /// The limit of the whole cache, and what one sequence may take of it on the device.
  int64_t cacheBytes = 0;
  int64_t deviceSequenceBytes = 0;
  /// What the budget could lose, at no cost but room for more sequences.
  int64_t spareBytes = 0;
  Placement placement;
};

/// Puts as much on the device as its budget holds, with a cache for one sequence of the whole
/// context. Routed experts leave first, then whole layers, each from the first layer on. What is
/// left over goes to the cache. `program` is the plan's, and is left with its largest shapes.
Result<Split> splitProgram(const Plan &plan, Program &program, const Device &device,
                           const Backend &host, const SplitOptions &options);

/// The kernels of one side, in order.
std::vector<Kernel> kernelsOf(std::span<const Kernel> program, const Split &split, bool onDevice);

} // namespace attnrt
