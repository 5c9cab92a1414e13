#pragma once

#include "runtime/backend/device.h"
#include "runtime/engine/weight_checker.h"

#include <map>

namespace attnrt {

/// Lays the weights of some kernels out in one allocation, each once however many use it.
class DeviceWeights {
public:
  /// The kernels' tensors must have shapes.
  DeviceWeights(std::span<const Kernel> kernels, const Device &device);

  int64_t bytes() const { return bytes_; }

  /// Checks the weights, copies them to the device, and points the same kernels at the copies.
  Status move(std::span<Kernel> kernels, Device &device, WeightChecker &checker) const;

  /// The last two steps of that, for memory that is there already. Only `checker` may be null.
  Status upload(Device &device, std::byte *base, WeightChecker *checker = nullptr) const;
  void point(std::span<Kernel> kernels, const Device &device, std::byte *base) const;

private:
  struct Weight {
    MatrixStack matrices; // none for a vector
    int64_t offset = 0;
  };

  /// By their address on the host and their bytes on the device.
  std::map<std::pair<const void *, int64_t>, Weight> weights_;
  int64_t bytes_ = 0;
};

} // namespace attnrt
