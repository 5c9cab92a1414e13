#include "runtime/engine/device_backend.h"

#include "runtime/backend/operands.h"
#include "runtime/engine/device_weights.h"
#include "runtime/support/errors.h"

#include <algorithm>

namespace attnrt {
namespace {

using enum Device::Direction;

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
      : program_(std::move(program)), split_(std::move(split)), device_(std::move(device)),
        host_(std::move(host)), slots_(program_.slots.size()), parts_(program_.kernels.size()),
        pages_{.allocate = [this](int64_t bytes) { return device_->allocate(bytes); },
               .limitBytes = split_.placement.cacheBytes,
               .sequenceBytes = split_.deviceSequenceBytes} {}

  Status upload(const Plan &plan) {
    const int64_t slotBytes = split_.slotOffsets.back();
    ATTN_ASSIGN(std::byte *const workspace,
                device_->allocate(slotBytes + split_.addendBytes + split_.stagingBytes));
    for (size_t i = 0; i < program_.views.size(); ++i)
      if (const View &view = program_.views[i];
          split_.slotOffsets[view.slot] < split_.slotOffsets[view.slot + 1])
        program_.tensors[i].data =
            reinterpret_cast<float *>(workspace + split_.slotOffsets[view.slot]) + view.offset;
    deviceAddend_ = reinterpret_cast<float *>(workspace + slotBytes);
    staging_ = workspace + slotBytes + split_.addendBytes;
    ATTN_TRY(hostAddend_.reserve(split_.addendBytes));

    for (size_t launch = 0; launch < parts_.size(); ++launch)
      addResident(launch);
    const GuardedReading guarded;
    WeightChecker checker(plan, *host_);
    ATTN_TRY(DeviceWeights(deviceKernels_, *device_).move(deviceKernels_, *device_, checker));
    for (size_t launch = 0; launch < parts_.size(); ++launch)
      addStandIns(launch);
    return device_->load(deviceKernels_, split_.limits);
  }

  std::string name() const override {
    bool usesHost = false;
    for (size_t launch = 0; launch < parts_.size(); ++launch)
      usesHost |= split_.sides[launch] != Side::Device && !isCollective(launch);
    return usesHost ? device_->name() + " + " + host_->name() : device_->name();
  }

  Device *device() override { return device_.get(); }

  PageSizes pageSizes(const CacheLayer &layer) const override {
    return split_.layerOnDevice[layer.index] ? device_->pageSizes(layer) : host_->pageSizes(layer);
  }

  const PageMemory *pageMemory(const CacheLayer &layer) const override {
    return split_.layerOnDevice[layer.index] ? &pages_ : nullptr;
  }

  void copyPage(const CacheLayer &layer, const std::byte *from, std::byte *to,
                int64_t bytes) const override {
    if (split_.layerOnDevice[layer.index])
      device_->copy(to, from, bytes, Within);
    else
      host_->copyPage(layer, from, to, bytes);
  }

  void load(std::span<const Kernel> program) override {
    // That is another instance of our program, with its own array of the same tensors.
    hostTensors_ =
        anyTensorOf(program[0]) - (anyTensorOf(program_.kernels[0]) - program_.tensors.data());
    for (size_t launch = 0; launch < program.size(); ++launch) {
      if (split_.sides[launch] == Side::Device)
        continue;
      Parts &parts = parts_[launch];
      parts.onHost = hostKernels_.size();
      Kernel &kernel = hostKernels_.emplace_back(program[launch]);
      if (split_.sides[launch] != Side::Both)
        continue;
      kernel = coldPart(kernel, split_.hotShares);
      readColdScores(kernel, parts.hostScores);
      sumTensorsOf(kernel).residual = nullptr;
      sumTensorsOf(kernel).out = &parts.hostAddend;
    }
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
    for (size_t launch = 0; launch < parts_.size(); ++launch)
      if (split_.sides[launch] == Side::Both)
        bindBoth(launch);
    ATTN_TRY(host_->begin(step));
    return device_->begin(step);
  }

  void launch(size_t index) override { launchRange(index, index + 1); }

  void launchRange(size_t first, size_t end) override {
    for (size_t index = first; index < end && status_; ++index) {
      const Parts &parts = parts_[index];
      if (parts.feeds)
        fetchInputs(*parts.feeds);
      const bool borrows = standsIn(index);
      if (split_.sides[index] == Side::Both || borrows)
        fetchInputs(index);
      if (split_.sides[index] == Side::Host && !borrows) {
        runOnHost(index);
        continue;
      }
      noteLaunch(index, true);
      if (parts.resident)
        queue(*parts.resident);
      if (borrows)
        runStandIns(parts);
      else if (split_.sides[index] == Side::Both)
        addHostPart(parts);
    }
    flush();
  }

  void watchWeights(WeightWatcher *watcher) override { host_->watchWeights(watcher); }
  void runTasks(int64_t count, const std::function<void(int64_t)> &task) override {
    host_->runTasks(count, task);
  }

  void fetch(const Tensor &tensor) override { bring(viewOf(tensor), false); }

  void fetchRows(const Tensor &tensor, int64_t first, int64_t count) override {
    if (const Tensor *twin = newerTwin(tensor))
      copy(rowAt(tensor, first), rowAt(*twin, first),
           count * tensor.strides[0] * int64_t{sizeof(float)}, ToHost);
  }

  void noteWritten(const Tensor &tensor) override { slotOf(viewOf(tensor)).writtenBy(false); }

  std::span<const int32_t> pickTokens(const Tensor &logits,
                                      std::span<const WantedPick> rows) override {
    const Tensor *twin = newerTwin(logits);
    if (twin == nullptr)
      return {};
    deviceIsBusy_ = true;
    return device_->pickTokens(*twin, rows);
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

  /// A kernel of the device, and the weights that it has to borrow.
  struct StandIn {
    size_t kernel;
    DeviceWeights weights;
  };

  /// The kernels that run for a launch, by their index on their side.
  struct Parts {
    std::optional<size_t> resident;
    size_t onHost = 0;
    std::vector<StandIn> standIns;
    /// A launch on both sides whose inputs are ready before this one. The host takes them now, so
    /// that it works while the device runs all that lies between.
    std::optional<size_t> feeds;

    // The rest is for a launch on both sides.
    size_t adder = 0;
    Tensor hostAddend;
    Tensor deviceAddend;
    /// The columns of `wanted` that are the cold neurons'.
    Tensor hostScores;
    Tensor deviceScores;
  };

  bool isCollective(size_t launch) const { return traitsOf(program_.kernels[launch]).collective; }

  static void readColdScores(Kernel &cold, const Tensor &scores) {
    if (auto *ffn = std::get_if<kernel::SparseFfn>(&cold); ffn != nullptr && ffn->wanted != nullptr)
      ffn->wanted = &scores;
  }

  /// What the host reads of a launch whose weights it has, but for the residual; -1 for none.
  std::array<int, 2> routingInputs(size_t launch) const {
    const auto view = [&](const Tensor *tensor) {
      return tensor != nullptr ? static_cast<int>(tensor - program_.tensors.data()) : -1;
    };
    const Kernel &kernel = program_.kernels[launch];
    if (const auto *experts = std::get_if<kernel::Experts>(&kernel))
      return {view(experts->input), view(experts->routes)};
    if (const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel))
      return {view(ffn->input), view(ffn->wanted)};
    return {-1, -1};
  }

  void addResident(size_t launch) {
    Parts &parts = parts_[launch];
    Kernel kernel = program_.kernels[launch];
    if (const std::optional<Kernel> resident = residentPart(kernel, split_.sides[launch], split_)) {
      parts.resident = deviceKernels_.size();
      deviceKernels_.push_back(*resident);
    }
    if (split_.sides[launch] != Side::Both)
      return;
    const auto [residual, out] = sumTensorsOf(kernel);
    parts.deviceAddend = *out;
    parts.adder = deviceKernels_.size();
    if (const Tensor *sum = parts.resident ? out : residual)
      deviceKernels_.emplace_back(kernel::Binary{BinaryKind::Add, sum, &parts.deviceAddend, out});
    else
      deviceKernels_.emplace_back(kernel::Copy{&parts.deviceAddend, out});

    const auto writesInput = [&](size_t earlier) {
      const int output = program_.launches[earlier].output;
      return std::ranges::any_of(routingInputs(launch), [&](int input) {
        return input >= 0 && output >= 0 && &slotOf(input) == &slotOf(output);
      });
    };
    size_t ready = launch;
    while (ready > 0 && split_.sides[ready - 1] == Side::Device && !writesInput(ready - 1))
      --ready;
    parts_[ready].feeds = launch;
  }

  void addStandIns(size_t launch) {
    Parts &parts = parts_[launch];
    for (Kernel &kernel :
         standInsFor(program_.kernels[launch], split_.sides[launch], split_, *device_)) {
      if (split_.sides[launch] == Side::Both)
        readColdScores(kernel, parts.deviceScores);
      parts.standIns.push_back({deviceKernels_.size(), DeviceWeights({&kernel, 1}, *device_)});
      parts.standIns.back().weights.point({&kernel, 1}, *device_, staging_);
      deviceKernels_.push_back(kernel);
    }
  }

  void bindBoth(size_t launch) {
    Parts &parts = parts_[launch];
    const int64_t rows = program_.tensors[program_.launches[launch].output].shape[0];
    const int64_t width = rowLength(parts.deviceAddend);
    parts.deviceAddend = parts.hostAddend = {deviceAddend_, 2, {rows, width}, {width, 1}};
    parts.hostAddend.data = reinterpret_cast<float *>(hostAddend_.data());
    const auto *ffn = std::get_if<kernel::SparseFfn>(&program_.kernels[launch]);
    if (ffn == nullptr || ffn->wanted == nullptr)
      return;
    const int64_t cold = std::get<kernel::SparseFfn>(hostKernels_[parts.onHost]).gate.rows;
    parts.deviceScores = *ffn->wanted;
    parts.hostScores = hostTensors_[ffn->wanted - program_.tensors.data()];
    for (Tensor *scores : {&parts.deviceScores, &parts.hostScores}) {
      scores->data += ffn->gate.rows - cold;
      scores->shape[1] = cold;
    }
  }

  bool standsIn(size_t launch) const {
    return !parts_[launch].standIns.empty() &&
           (isCollective(launch) ? device_->hasPeers()
                                 : isWorthStreaming(program_.kernels[launch]));
  }

  /// Also for experts that the device runs, since the routes tell which weights are to be checked.
  void fetchInputs(size_t launch) {
    if (standsIn(launch) && !traitsOf(program_.kernels[launch]).routed)
      return;
    bool copies = false;
    for (const int input : routingInputs(launch))
      copies |= input >= 0 && bring(input, false);
    if (copies)
      waitForDevice();
  }

  void noteLaunch(size_t index, bool onDevice) {
    const Launch &launch = program_.launches[index];
    for (const int input : launch.inputs)
      bring(input, onDevice);
    if (launch.output >= 0)
      slotOf(launch.output).writtenBy(onDevice);
  }

  void runOnHost(size_t index) {
    noteLaunch(index, false);
    if (waitForDevice())
      host_->launch(parts_[index].onHost);
  }

  void addHostPart(const Parts &parts) {
    if (addendIsInUse_)
      waitForDevice();
    flush();
    host_->launch(parts.onHost);
    copy(parts.deviceAddend.data, parts.hostAddend.data, spannedBytes(parts.hostAddend), ToDevice);
    addendIsInUse_ = true;
    queue(parts.adder);
  }

  void runStandIns(const Parts &parts) {
    for (const StandIn &standIn : parts.standIns) {
      flush();
      if (status_)
        status_ = standIn.weights.upload(*device_, staging_);
      queue(standIn.kernel);
      flush();
    }
  }

  /// Kernels that follow each other are launched together, so that they can be one graph.
  void queue(size_t kernel) {
    if (kernel != queued_.second) {
      flush();
      queued_.first = kernel;
    }
    queued_.second = kernel + 1;
  }

  void flush() {
    if (queued_.first < queued_.second && status_) {
      device_->launch(queued_.first, queued_.second);
      deviceIsBusy_ = true;
    }
    queued_.first = queued_.second;
  }

  Slot &slotOf(int view) { return slots_[program_.views[view].slot]; }

  int viewOf(const Tensor &tensor) const { return static_cast<int>(&tensor - hostTensors_); }

  const Tensor *newerTwin(const Tensor &tensor) {
    return slotOf(viewOf(tensor)).onDevice ? &program_.tensors[viewOf(tensor)] : nullptr;
  }

  /// A copy to the device may pass the queued kernels: what it overwrites has been dead since the
  /// host ran, which was before them.
  void copy(float *to, const float *from, int64_t bytes, Device::Direction direction) {
    if (direction == ToHost)
      flush();
    device_->copy(to, from, bytes, direction);
    deviceIsBusy_ = true;
  }

  /// Whether that took a copy.
  bool bring(int view, bool toDevice) {
    Slot &slot = slotOf(view);
    const auto same = [&](int other) { return program_.views[other] == program_.views[view]; };
    if (slot.onDevice == toDevice || std::ranges::any_of(slot.sent, same))
      return false;
    slot.sent.push_back(view);
    float *onHost = hostTensors_[view].data;
    const Tensor &twin = program_.tensors[view];
    if (toDevice)
      copy(twin.data, onHost, spannedBytes(twin), ToDevice);
    else
      copy(onHost, twin.data, spannedBytes(twin), ToHost);
    return true;
  }

  /// Whether all has gone well.
  bool waitForDevice() {
    flush();
    addendIsInUse_ = false;
    if (std::exchange(deviceIsBusy_, false))
      if (Status finished = device_->finish(); status_)
        status_ = std::move(finished);
    return static_cast<bool>(status_);
  }

  Program program_; // whose tensors are the device's
  Split split_;
  /// The resident ones in the program's order, and then the stand-ins.
  std::vector<Kernel> deviceKernels_;
  std::vector<Kernel> hostKernels_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Backend> host_;
  std::vector<Slot> slots_;
  std::vector<Parts> parts_; // [launches]
  PageMemory pages_;
  const Tensor *hostTensors_ = nullptr; // [views]
  Memory hostAddend_;
  float *deviceAddend_ = nullptr;
  std::byte *staging_ = nullptr;
  std::pair<size_t, size_t> queued_;
  bool deviceIsBusy_ = false;
  bool addendIsInUse_ = false;
  Status status_;
};

} // namespace

Result<DeviceBackend> createDeviceBackend(const Plan &plan, std::unique_ptr<Device> device,
                                          std::unique_ptr<Backend> host,
                                          const SplitOptions &options) {
  ATTN_ASSIGN(Program program, plan.instantiate(options.entry));
  program.fitRope(options.context);
  ATTN_ASSIGN(Split split, splitProgram(plan, program, *device, *host, options));
  if (!split.placement.usesDevice())
    return DeviceBackend{std::move(host), std::move(split)};
  auto backend =
      std::make_unique<SplitBackend>(std::move(program), split, std::move(device), std::move(host));
  ATTN_TRY(backend->upload(plan));
  return DeviceBackend{std::move(backend), std::move(split)};
}

} // namespace attnrt
