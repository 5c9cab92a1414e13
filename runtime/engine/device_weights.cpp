#include "runtime/engine/device_weights.h"

#include "runtime/backend/operands.h"
#include "runtime/support/errors.h"

#include <functional>

namespace attnrt {
namespace {

constexpr int64_t kAlignment = 256;

/// Replaces each weight's address with move(address, bytes on the device, its matrices).
struct WeightVisitor {
  const Device &device;
  std::function<const void *(const void *, int64_t, const MatrixStack &)> move;

  void operator()(const Tensor *&) const {}
  void operator()(const float *&values, int64_t count) const {
    values = static_cast<const float *>(move(values, count * int64_t{sizeof(float)}, {}));
  }
  void operator()(MatrixStack &stack) const {
    stack.first.data =
        static_cast<const std::byte *>(move(stack.first.data, device.bytesOf(stack), stack));
  }
  void operator()(Matrix &matrix) const {
    MatrixStack stack = {matrix, 1};
    (*this)(stack);
    matrix = stack.first;
  }
};

} // namespace

DeviceWeights::DeviceWeights(std::span<const Kernel> kernels, const Device &device) {
  const WeightVisitor add = {
      device, [&](const void *data, int64_t bytes, const MatrixStack &matrices) {
        if (weights_.try_emplace({data, bytes}, Weight{matrices, bytes_}).second)
          bytes_ += roundUp(bytes, kAlignment);
        return data;
      }};
  for (Kernel kernel : kernels)
    visitOperands(kernel, add);
}

Status DeviceWeights::move(std::span<Kernel> kernels, Device &device,
                           WeightChecker &checker) const {
  ATTN_ASSIGN(std::byte *const base, device.allocate(bytes_));
  ATTN_TRY(upload(device, base, &checker));
  point(kernels, device, base);
  return device.finish();
}

Status DeviceWeights::upload(Device &device, std::byte *base, WeightChecker *checker) const {
  for (const auto &[source, weight] : weights_) { // in the order of the file
    if (checker != nullptr) {
      checker->want(source.first);
      ATTN_TRY(checker->settle());
    }
    if (weight.matrices.count > 0)
      ATTN_TRY(device.upload(weight.matrices, base + weight.offset));
    else
      device.copy(base + weight.offset, source.first, source.second, Device::Direction::ToDevice);
  }
  return {};
}

void DeviceWeights::point(std::span<Kernel> kernels, const Device &device, std::byte *base) const {
  const WeightVisitor point = {device, [&](const void *data, int64_t bytes, const MatrixStack &) {
                                 return base + weights_.at({data, bytes}).offset;
                               }};
  for (Kernel &kernel : kernels)
    visitOperands(kernel, point);
}

} // namespace attnrt
