#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

namespace attnrt {

/// Element (i, j, ...) is data[i * strides[0] + j * strides[1] + ...].
struct TensorView {
  const float *data = nullptr;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;
};

/// One finished launch of a kernel. Its views last only for the call that reports it.
struct KernelEvent {
  /// Its place in the program. Each pass over the program starts again at 0.
  int64_t index = 0;
  /// Such as "layers.3.mlp.down_proj". These are bytes from the plan, and need not be printable.
  std::string_view name;
  /// The model's layer, or -1 outside the layers.
  int layer = -1;
  /// In a layer, what it has in common with its like in the others, such as "mlp.down_proj".
  std::string_view part;
  std::string_view kernel; // such as "Linear"
  /// The pass has no prefill tokens.
  bool decodeOnly = false;
  double seconds = 0;
  /// The memory traffic and arithmetic that the launch cannot avoid.
  double bytes = 0;
  double flops = 0;
  /// Without dimensions if the kernel writes only the cache.
  TensorView output;
};

using KernelObserver = std::function<void(const KernelEvent &)>;

} // namespace attnrt
