// Runs the conformance suite's scenarios on the CUDA plug-in, emulated or real.

#include "runtime/api/plugins.h"
#include "runtime/backend/operands.h"
#include "runtime/cpu/cpu_backend.h"
#include "test/kernels/target.h"
#include "test/support/outcome.h"

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <set>
#include <stdexcept>
#include <tuple>

namespace attnrt::test {
namespace {

using Direction = Device::Direction;

void require(const Status &status) {
  if (!status)
    throw std::runtime_error(status.error().message);
}

StepLimits limitsOf(const Step &step) {
  StepLimits limits = {.tokens = std::max<int64_t>(std::ssize(step.tokens), 1),
                       .outputs = std::max<int64_t>(std::ssize(step.outputRows), 1),
                       .context = 1};
  for (const StepSequence &sequence : step.sequences)
    limits.context = std::max(limits.context, sequence.firstPosition + sequence.tokenCount);
  return limits;
}

/// Gives each buffer on the host a twin of the same size on the device.
class CudaTarget final : public Target {
public:
  PageSizes pageSizes(const CacheLayer &layer) const override { return device_->pageSizes(layer); }

  std::byte *adoptPage(std::byte *page, int64_t bytes) override {
    std::byte *twin = valueOf(device_->allocate(bytes));
    device_->copy(twin, page, bytes, Direction::ToDevice);
    return twin;
  }

  void run(const std::vector<Kernel> &program, const Step &step, const Extents &buffers) override {
    buffers_ = &buffers;
    used_.clear();
    std::vector<Kernel> moved = program;
    for (Kernel &kernel : moved)
      visitOperands(kernel, *this);
    require(device_->load(moved, limitsOf(step)));
    require(device_->begin(step));
    device_->launch(0, moved.size());
    for (const std::byte *buffer : used_)
      device_->copy(const_cast<std::byte *>(buffer), twins_.at(buffer), buffers.at(buffer),
                    Direction::ToHost);
    require(device_->finish());
    tensors_.clear();
  }

  void operator()(const Tensor *&tensor) {
    const auto [entry, isNew] = tensors_.emplace(tensor, *tensor);
    if (isNew)
      entry->second.data = twinOf(tensor->data);
    tensor = &entry->second;
  }

  void operator()(const float *&values, int64_t) { values = twinOf(values); }

  void operator()(Matrix &matrix) { matrix.data = uploaded({matrix, 1}); }
  void operator()(MatrixStack &stack) { stack.first.data = uploaded(stack); }

private:
  float *twinOf(const float *values) {
    const auto *address = reinterpret_cast<const std::byte *>(values);
    const auto [buffer, bytes] = *std::prev(buffers_->upper_bound(address));
    if (bytes == 0)
      return nullptr;
    std::byte *&twin = twins_[buffer];
    if (twin == nullptr)
      twin = valueOf(device_->allocate(bytes));
    if (used_.insert(buffer).second)
      device_->copy(twin, buffer, bytes, Direction::ToDevice);
    return reinterpret_cast<float *>(twin + (address - buffer));
  }

  const std::byte *uploaded(const MatrixStack &stack) {
    std::byte *&twin = matrices_[{stack.first.data, stack.count, stack.first.rows}];
    if (twin == nullptr) {
      twin = valueOf(device_->allocate(device_->bytesOf(stack)));
      require(device_->upload(stack, twin));
    }
    return twin;
  }

  std::unique_ptr<Device> device_ = valueOf(valueOf(cudaPlugin())->open({}));
  std::map<const std::byte *, std::byte *> twins_;
  std::map<std::tuple<const std::byte *, int64_t, int64_t>, std::byte *> matrices_;
  // Of the current run.
  const Extents *buffers_ = nullptr;
  std::set<const std::byte *> used_;
  std::map<const Tensor *, Tensor> tensors_;
};

} // namespace

std::vector<std::string> backendsUnderTest() { return {"cuda"}; }

std::string absenceOfHardware() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  const bool absent = status == cudaErrorInsufficientDriver || status == cudaErrorNoDevice;
  return absent ? cudaGetErrorString(status) : "";
}

std::unique_ptr<Target> createTarget(const std::string &backend, int threads) {
  if (backend == "cuda")
    return std::make_unique<CudaTarget>();
  return onHost(*cpu::createBackend({.threads = threads, .instructionSet = backend}));
}

} // namespace attnrt::test
