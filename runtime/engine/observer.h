#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/backend/step.h"

#include <string_view>

namespace attnrt {

/// The work that a launch cannot avoid. Attention counts only the keys that its queries visit.
struct Cost {
  double bytes = 0; // of weights, cache and tensors, each counted once
  double flops = 0;
};

struct LaunchEvent {
  size_t index = 0;
  std::string_view name; // such as "layers.3.mlp.down_proj"; not always unique
  int layer = -1;
  std::string_view part;
  std::string_view kind; // such as "Linear"
  /// Strided, and complete by after(). Null for CacheAppend, which writes only the cache.
  const Tensor *output = nullptr;
  const Step *step = nullptr;
  Cost cost;
  double seconds = 0; // by after()
};

/// Sees each launch of a step, on the thread that runs the step.
class Observer {
public:
  virtual ~Observer() = default;
  virtual void before(const LaunchEvent &) {}
  virtual void after(const LaunchEvent &event) = 0;
};

} // namespace attnrt
