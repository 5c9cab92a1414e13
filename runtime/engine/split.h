#pragma once

#include "attnrt/placement.h"
#include "runtime/backend/device.h"
#include "runtime/engine/division.h"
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
  /// Nobody asked for this context, so a shorter one will do if that keeps weights on the device.
  bool mayShortenContext = false;
  /// So many share the host's memory.
  int localRanks = 1;
};

/// How a program is divided between a device and the host.
struct Split {
  std::vector<Side> sides;         // [launches]
  std::vector<bool> layerOnDevice; // [cache layers]
  /// Of kNeuronShares, in a sparse network that is on both sides.
  int64_t hotShares = 0;
  StepLimits limits;
  /// [slots + 1], in the device's workspace. A slot that it never uses is empty.
  std::vector<int64_t> slotOffsets;
  /// After those: room for the host's result of a launch on both sides, and for weights on loan.
  int64_t addendBytes = 0;
  int64_t stagingBytes = 0;
  /// The limit of the whole cache, and what one sequence may take of it on the device.
  int64_t cacheBytes = 0;
  int64_t deviceSequenceBytes = 0;
  /// What the budget could lose, at no cost but room for more sequences.
  int64_t spareBytes = 0;
  /// If it says that the device has nothing, the rest is void.
  Placement placement;
};

/// Puts as much on the device as its budget holds, with a cache for one sequence of the whole
/// context. Routed experts leave first, then the embedding, the coldest neurons, and whole layers
/// from the first on. What is left over goes to the cache. `program` is the plan's, and is left
/// with its largest shapes.
Result<Split> splitProgram(const Plan &plan, Program &program, const Device &device,
                           const Backend &host, const SplitOptions &options);

/// The kernel whose weights the device keeps for that launch, if any.
std::optional<Kernel> residentPart(const Kernel &kernel, Side side, const Split &split);

/// What the device can run in the place of the host's part of that launch, each with weights that
/// fit the staging area. Their `wanted` is as in coldPart(). The tensors have their largest shapes.
std::vector<Kernel> standInsFor(const Kernel &kernel, Side side, const Split &split,
                                const Device &device);

} // namespace attnrt
