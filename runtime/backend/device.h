#pragma once

#include "runtime/backend/backend.h"

#include <memory>

namespace attnrt {

/// Runs the kernel vocabulary on a processor with its own memory. A plug-in implements it.
///
/// Work is queued, and runs in order. finish() waits for it and reports its first failure.
class Device {
public:
  virtual ~Device() = default;

  /// Such as "cuda/NVIDIA H100 80GB HBM3".
  virtual std::string name() const = 0;

  /// All that the device allocates, for itself too, stays within this.
  virtual int64_t budgetBytes() const = 0;

  virtual PageSizes pageSizes(const CacheLayer &layer) const = 0;
  /// What upload() writes.
  virtual int64_t bytesOf(const MatrixStack &matrices) const = 0;
  /// What load() allocates. Only the kernels' shapes matter.
  virtual int64_t overheadBytes(std::span<const Kernel> program,
                                const StepLimits &limits) const = 0;

  /// Uncleared and 256-byte aligned. It lasts as long as the device.
  virtual Result<std::byte *> allocate(int64_t bytes) = 0;

  /// Copies packed matrices from the host, in the layout that the device's kernels read.
  virtual Status upload(const MatrixStack &matrices, std::byte *to) = 0;

  /// The host's side of a copy must stay as it is until finish().
  enum class Direction : uint8_t { ToDevice, ToHost, Within };
  virtual void copy(void *to, const void *from, int64_t bytes, Direction direction) = 0;

  /// Takes the program to run, which must outlive its last launch. Its tensors have their largest
  /// shapes. Their data, and all weights, are the device's by the time of a launch.
  virtual Status load(std::span<const Kernel> program, const StepLimits &limits) = 0;

  /// Starts a step whose block tables list the device's pages. It allocates nothing.
  virtual Status begin(const Step &step) = 0;

  /// Runs the kernels from `first` up to `end`.
  virtual void launch(size_t first, size_t end) = 0;

  /// As Backend::pickTokens.
  virtual std::span<const int32_t> pickTokens(const Tensor &logits,
                                              std::span<const WantedPick> rows) = 0;

  /// What the devices of a sharded plan's ranks need to find each other. Every rank asks, which
  /// fails if its device cannot, and then all join with the answer that rank 0 got.
  virtual Result<std::string> peerInvitation() = 0;
  virtual Status joinPeers(std::string_view invitation, int rank, int ranks) = 0;
  virtual void leavePeers() = 0;
  /// Only then can it launch collectives, each on its own.
  virtual bool hasPeers() const = 0;

  /// Waits, like finish().
  virtual Result<bool> allFinite(const Tensor &tensor) = 0;

  virtual Status finish() = 0;

  /// As Backend::health.
  virtual Status health() const = 0;
};

struct DeviceOptions {
  int index = 0;
  /// 0 for what is free, which also caps any other value.
  int64_t budgetBytes = 0;
};

/// The CUDA plug-in's one export is `const DevicePlugin attnrtDevicePlugin`.
struct DevicePlugin {
  /// The plug-in and the runtime share C++ types, so they must be of one version.
  const char *version;
  Result<std::unique_ptr<Device>> (*open)(const DeviceOptions &options);
};

} // namespace attnrt
