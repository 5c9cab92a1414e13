#pragma once

#include "runtime/backend/kernels.h"

#include <optional>
#include <span>
#include <vector>

// Which kernels a device and the host run in the place of a program's.
namespace attnrt {

enum class Side : uint8_t {
  Host,
  Device,
  /// The host computes a feed-forward network's cold neurons, or its routed experts, while the
  /// device goes on with what does not need them. The device then adds the host's result.
  Both,
};

/// A device has so many parts of a network's neurons, if it has all.
inline constexpr int64_t kNeuronShares = 16;

/// The first neurons of a sparse network, with its residual; nothing if `shares` come to none, or
/// for any other kernel.
std::optional<kernel::SparseFfn> hotPart(const Kernel &kernel, int64_t shares);

/// What hotPart() leaves, with the same tensors. So `wanted` starts too early by the hot neurons.
Kernel coldPart(const Kernel &kernel, int64_t shares);

/// Those of a kernel that both sides may run, which all have these.
struct SumTensors {
  const Tensor *&residual;
  const Tensor *&out;
};
SumTensors sumTensorsOf(Kernel &kernel);

/// Below so many rows for each weight, the host multiplies faster than a bus carries the weights.
inline constexpr int64_t kLeastStreamedRows = 64;

/// Whether a device would do well to borrow the kernel's weights for a step of its present shape.
bool isWorthStreaming(const Kernel &kernel);

/// Experts as kernels of at most `most` experts, whose results add up in `out`.
std::vector<Kernel> inGroups(const kernel::Experts &experts, int64_t most);

} // namespace attnrt
