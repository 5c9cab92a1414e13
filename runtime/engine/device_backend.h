#pragma once

#include "runtime/engine/split.h"

#include <memory>

namespace attnrt {

struct DeviceBackend {
  std::unique_ptr<Backend> backend;
  Split split;
};

/// A backend for this plan alone, which runs what it can on the device and the rest on `host`.
///
/// The executor's tensors stay in the host's memory. The device has a workspace of its own, and a
/// tensor is copied only when one side reads what the other wrote. If the budget holds nothing, the
/// backend is `host` itself.
Result<DeviceBackend> createDeviceBackend(const Plan &plan, std::unique_ptr<Device> device,
                                          std::unique_ptr<Backend> host,
                                          const SplitOptions &options);

} // namespace attnrt
