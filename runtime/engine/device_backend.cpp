#include "runtime/engine/device_backend.h"

#include "runtime/backend/operands.h"
#include "runtime/engine/device_weights.h"
#include "runtime/support/errors.h"

#include <algorithm>

namespace attnrt {
namespace {

/// Every kernel has one.
const Tensor *anyTensorOf(Kernel kernel) {
  const Tensor *tensor = nullptr;
  visitOperands(kernel, [&](auto &operand, auto...) {
    if constexpr (std::is_same_v<decltype(operand), const Tensor *&>)
      tensor = operand;
  });
  return tensor;
}

/// From its first element to its last.
int64_t spannedBytes(const Tensor &tensor) {
  int64_t last = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 0)
      return 0;
    last += (tensor.shape[axis] - 1) * tensor.strides[axis];
  }
  return (last + 1) * int64_t{sizeof(float)};
}

class SplitBackend final : public Backend {
public:
  SplitBackend(Program program, Split split, std::unique_ptr<Device> device,
               std::unique_ptr<Backend> host)
      : program_(std::move(program)), split_(std::move(split)),
        deviceKernels_(kernelsOf(program_.kernels, split_, true)), device_(std::move(device)),
        host_(std::move(host)), slots_(program_.slots.size()),
        pages_{.allocate = [this](int64_t bytes) { return device_->allocate(bytes); },
               .limitBytes = split_.placement.cacheBytes,
               .sequenceBytes = split_.deviceSequenceBytes} {
    size_t counts[2] = {};
    for (const bool onDevice : split_.launchOnDevice)
      indexOnItsSide_.push_back(counts[onDevice ? 1 : 0]++);
  }

  Status upload(const Plan &plan) {
    ATTN_ASSIGN(std::byte *const workspace, device_->allocate(split_.slotOffsets.back()));
    for (size_t i = 0; i < program_.views.size(); ++i)
      if (const View &view = program_.views[i];
          split_.slotOffsets[view.slot] < split_.slotOffsets[view.slot + 1])
        program_.tensors[i].data =
            reinterpret_cast<float *>(workspace + split_.slotOffsets[view.slot]) + view.offset;
    const GuardedReading guarded;
    WeightChecker checker(plan, *host_);
    ATTN_TRY(DeviceWeights(deviceKernels_, *device_).move(deviceKernels_, *device_, checker));
    return device_->load(deviceKernels_, split_.limits);
  }

  std::string name() const override {
    const bool usesHost = deviceKernels_.size() < program_.kernels.size();
    return usesHost ? device_->name() + " + " + host_->name() : device_->name();
  }

  PageSizes pageSizes(const CacheLayer &layer) const override {
    return split_.layerOnDevice[layer.index] ? device_->pageSizes(layer) : host_->pageSizes(layer);
  }

  const PageMemory *pageMemory(const CacheLayer &layer) const override {
    return split_.layerOnDevice[layer.index] ? &pages_ : nullptr;
  }

  void copyPage(const CacheLayer &layer, const std::byte *from, std::byte *to,
                int64_t bytes) const override {
    if (split_.layerOnDevice[layer.index])
      device_->copy(to, from, bytes, Device::Direction::Within);
    else
      host_->copyPage(layer, from, to, bytes);
  }

  void load(std::span<const Kernel> program) override {
    // That is another instance of our program, with its own array of the same tensors.
    hostTensors_ =
        anyTensorOf(program[0]) - (anyTensorOf(program_.kernels[0]) - program_.tensors.data());
    hostKernels_ = kernelsOf(program, split_, false);
    host_->load(hostKernels_);
  }

  Status begin(const Step &step) override {
    // Every extent grows with these, so the device's slots are then large enough.
    const StepLimits &limits = split_.limits;
    const auto tooLong = [&](int32_t position) { return position >= limits.context; };
    if (std::ssize(step.tokens) > limits.tokens || std::ssize(step.outputRows) > limits.outputs ||
        std::ranges::any_of(step.positions, tooLong))
      return fail("the device has room for steps of {} tokens and {} outputs in a context of {}",
                  limits.tokens, limits.outputs, limits.context);
    for (size_t view = 0; view < program_.tensors.size(); ++view) {
      Tensor &tensor = program_.tensors[view];
      float *data = tensor.data;
      tensor = hostTensors_[view];
      tensor.data = data;
    }
    ATTN_TRY(host_->begin(step));
    return device_->begin(step);
  }

  void launch(size_t index) override { launchRange(index, index + 1); }

  void launchRange(size_t first, size_t end) override {
    while (first < end && status_) {
      const bool onDevice = split_.launchOnDevice[first];
      const size_t start = indexOnItsSide_[first];
      size_t count = 0;
      // All copies come before the stretch, so that it can be one graph.
      for (; first < end && split_.launchOnDevice[first] == onDevice; ++first, ++count) {
        const Launch &launch = program_.launches[first];
        for (const int input : launch.inputs)
          bring(input, onDevice);
        if (launch.output >= 0)
          slotOf(launch.output).writtenBy(onDevice);
      }
      if (onDevice) {
        device_->launch(start, start + count);
        deviceIsBusy_ = true;
      } else if (waitForDevice()) {
        host_->launchRange(start, start + count);
      }
    }
  }

  void watchWeights(WeightWatcher *watcher) override { host_->watchWeights(watcher); }
  void runTasks(int64_t count, const std::function<void(int64_t)> &task) override {
    host_->runTasks(count, task);
  }

  void fetch(const Tensor &tensor) override { bring(viewOf(tensor), false); }
  void noteWritten(const Tensor &tensor) override { slotOf(viewOf(tensor)).writtenBy(false); }

  std::span<const int32_t> pickLargest(const Tensor &logits,
                                       std::span<const GreedyRow> rows) override {
    const Tensor *twin = newerTwin(logits);
    if (twin == nullptr)
      return {};
    deviceIsBusy_ = true;
    return device_->pickLargest(*twin, rows);
  }

  Result<bool> mayBeNonFinite(const Tensor &tensor) override {
    const Tensor *twin = newerTwin(tensor);
    if (twin == nullptr)
      return true;
    ATTN_ASSIGN(const bool finite, device_->allFinite(*twin));
    return !finite;
  }

  Status finish() override {
    deviceIsBusy_ = true; // with the step's upload, at least
    waitForDevice();
    return std::exchange(status_, {});
  }

  Status health() const override { return device_->health(); }

private:
  /// Which side has a slot's latest values, and which views of them the other has been sent.
  struct Slot {
    bool onDevice = false;
    std::vector<int> sent;

    void writtenBy(bool device) {
      onDevice = device;
      sent.clear();
    }
  };

  Slot &slotOf(int view) { return slots_[program_.views[view].slot]; }

  int viewOf(const Tensor &tensor) const { return static_cast<int>(&tensor - hostTensors_); }

  const Tensor *newerTwin(const Tensor &tensor) {
    return slotOf(viewOf(tensor)).onDevice ? &program_.tensors[viewOf(tensor)] : nullptr;
  }

  void bring(int view, bool toDevice) {
    Slot &slot = slotOf(view);
    const auto same = [&](int other) { return program_.views[other] == program_.views[view]; };
    if (slot.onDevice == toDevice || std::ranges::any_of(slot.sent, same))
      return;
    slot.sent.push_back(view);
    float *onHost = hostTensors_[view].data;
    const Tensor &twin = program_.tensors[view];
    if (toDevice)
      device_->copy(twin.data, onHost, spannedBytes(twin), Device::Direction::ToDevice);
    else
      device_->copy(onHost, twin.data, spannedBytes(twin), Device::Direction::ToHost);
    deviceIsBusy_ = true;
  }

  /// Whether all has gone well.
  bool waitForDevice() {
    if (std::exchange(deviceIsBusy_, false))
      if (Status finished = device_->finish(); status_)
        status_ = std::move(finished);
    return static_cast<bool>(status_);
  }

  Program program_; // whose tensors are the device's
  Split split_;
  std::vector<Kernel> deviceKernels_;
  std::vector<Kernel> hostKernels_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Backend> host_;
  std::vector<Slot> slots_;
  PageMemory pages_;
  std::vector<size_t> indexOnItsSide_;  // [launches]
  const Tensor *hostTensors_ = nullptr; // [views]
  bool deviceIsBusy_ = false;
  Status status_;
};

} // namespace

Result<DeviceBackend> createDeviceBackend(const Plan &plan, std::unique_ptr<Device> device,
                                          std::unique_ptr<Backend> host,
                                          const SplitOptions &options) {
  ATTN_ASSIGN(Program program, plan.instantiate(options.entry));
  program.fitRope(options.context);
  ATTN_ASSIGN(Split split, splitProgram(plan, program, *device, *host, options));
  auto backend =
      std::make_unique<SplitBackend>(std::move(program), split, std::move(device), std::move(host));
  ATTN_TRY(backend->upload(plan));
  return DeviceBackend{std::move(backend), std::move(split)};
}

} // namespace attnrt
