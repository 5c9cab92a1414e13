#include "attnrt/engine.h"

#include "runtime/api/cuda_plugin.h"
#include "runtime/api/engine_internals.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/engine/device_backend.h"
#include "runtime/engine/executor.h"
#include "runtime/machine/cores.h"
#include "runtime/machine/system_memory.h"
#include "runtime/model/loaded_model.h"
#include "runtime/scheduling/scheduler.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <charconv>

namespace attnrt {
namespace {

static_assert(kMaxEngineThreads <= cpu::kMaxThreads);

constexpr int64_t kCpuChunk = 256;

/// Reports the executor's launches in the public terms.
class LaunchReporter final : public Observer {
public:
  explicit LaunchReporter(KernelObserver observer) : observer_(std::move(observer)) {}

  void after(const LaunchEvent &launch) override {
    const auto decodes = [](const StepSequence &part) { return part.phase == Phase::Decode; };
    const std::span<const StepSequence> parts = launch.step->sequences;
    TensorView output;
    if (const Tensor *tensor = launch.output) {
      const auto rank = static_cast<size_t>(tensor->rank);
      output = {tensor->data, {tensor->shape, rank}, {tensor->strides, rank}};
    }
    observer_({.index = static_cast<int64_t>(launch.index),
               .name = launch.name,
               .layer = launch.layer,
               .part = launch.part,
               .kernel = launch.kind,
               .decodeOnly = std::all_of(parts.begin(), parts.end(), decodes),
               .seconds = launch.seconds,
               .bytes = launch.cost.bytes,
               .flops = launch.cost.flops,
               .output = output});
  }

private:
  KernelObserver observer_;
};

Status checkRange(std::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    return fail("{} is {}; expected {} to {}", name, value, least, most);
  return {};
}

/// N, for "cuda:N".
Result<int> gpuIndex(std::string_view device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (device == "cuda")
    return 0;
  if (device.starts_with(kPrefix)) {
    const char *end = device.data() + device.size();
    int index = 0;
    const auto [rest, error] = std::from_chars(device.data() + kPrefix.size(), end, index);
    if (error == std::errc() && rest == end && index >= 0)
      return index;
  }
  return fail(R"(there is no device {}; expected "cpu", "cuda" or "cuda:N")", quote(device));
}

Result<DeviceBackend> createGpuBackend(const Plan &plan, const EngineOptions &options,
                                       std::unique_ptr<Backend> cpu) {
  ATTN_ASSIGN(const int index, gpuIndex(options.device));
  ATTN_ASSIGN(const DevicePlugin *plugin, cudaPlugin());
  ATTN_ASSIGN(auto device, plugin->open({.index = index, .budgetBytes = options.vramBytes}));
  return createDeviceBackend(plan, std::move(device), std::move(cpu),
                             {.context = options.context,
                              .chunk = options.chunk,
                              .outputs = mostLogitRows(plan.info().vocabSize),
                              .cacheBytes = options.cacheBytes});
}

/// All but the sizes, which depend on the device.
Result<EngineOptions> resolve(EngineOptions options, const PlanInfo &plan) {
  ATTN_TRY(checkRange("the thread count", options.threads, 0, kMaxEngineThreads));
  ATTN_TRY(checkRange("the context", options.context, 0, kMaxContext));
  ATTN_TRY(checkRange("the chunk", options.chunk, 0, kMaxChunk));
  if (options.cacheBytes < 0)
    return fail("the cache's limit is {} bytes; expected 0 or more", options.cacheBytes);
  if (options.prefixCacheBytes < 0)
    return fail("the prefix cache's limit is {} bytes; expected 0 or more",
                options.prefixCacheBytes);
  if (options.vramBytes < 0)
    return fail("the VRAM budget is {} bytes; expected 0 or more", options.vramBytes);
  if (options.vramBytes > 0 && options.device == "cpu")
    return fail("a VRAM budget is given, but the device is the CPU; add --device cuda");

  if (options.threads == 0)
    options.threads = std::min(usableCores(allowedProcessors()), kMaxEngineThreads);
  if (options.context == 0)
    options.context = std::min(plan.contextLength, kMaxContext);
  return options;
}

void settleSizes(EngineOptions &options, int64_t chunk, int64_t cacheBytes) {
  // The default limit is most of the machine's memory, too much to fill with what may be reused.
  if (options.prefixCacheBytes == 0)
    options.prefixCacheBytes = options.cacheBytes == 0 ? cacheBytes / 4 : cacheBytes;
  options.chunk = chunk;
  options.cacheBytes = cacheBytes;
}

} // namespace

struct Engine::Parts {
  std::shared_ptr<const LoadedModel> model;
  EngineOptions options;
  std::string deviceName;
  std::optional<Placement> placement;
  std::unique_ptr<Executor> executor;
  std::unique_ptr<Scheduler> scheduler;
  std::unique_ptr<LaunchReporter> reporter;
};

std::vector<std::string> instructionSets() { return cpu::supportedInstructionSets(); }

Result<Engine> Engine::create(const Model &model, const EngineOptions &options) {
  return withoutExceptions([&]() -> Result<Engine> {
    auto parts = std::make_unique<Parts>();
    parts->model = model.loaded_;
    const Plan &plan = *parts->model->plan;
    ATTN_ASSIGN(parts->options, resolve(options, plan.info()));
    ATTN_ASSIGN(auto backend, cpu::createBackend({.threads = parts->options.threads,
                                                  .instructionSet = options.instructionSet}));
    if (options.device == "cpu") {
      settleSizes(parts->options, options.chunk > 0 ? options.chunk : kCpuChunk,
                  options.cacheBytes > 0 ? options.cacheBytes
                                         : defaultCacheLimit(plan.info().weightBytes));
    } else {
      ATTN_ASSIGN(DeviceBackend gpu, createGpuBackend(plan, parts->options, std::move(backend)));
      backend = std::move(gpu.backend);
      settleSizes(parts->options, gpu.split.limits.tokens, gpu.split.cacheBytes);
      parts->placement = gpu.split.placement;
    }
    parts->deviceName = backend->name();
    ATTN_ASSIGN(parts->executor, Executor::create(plan, std::move(backend)));
    parts->scheduler = std::make_unique<Scheduler>(*parts->model, *parts->executor, parts->options);
    return Engine(std::move(parts));
  });
}

Engine::Engine(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Engine::Engine(Engine &&) noexcept = default;
Engine &Engine::operator=(Engine &&) noexcept = default;
Engine::~Engine() = default;

const EngineOptions &Engine::options() const { return parts_->options; }
const std::string &Engine::deviceName() const { return parts_->deviceName; }
const std::optional<Placement> &Engine::placement() const { return parts_->placement; }

Result<RequestId> Engine::submit(Request request) {
  return withoutExceptions([&] { return parts_->scheduler->submit(std::move(request)); });
}

void Engine::cancel(RequestId request) { parts_->scheduler->cancel(request); }
void Engine::cancelAll() { parts_->scheduler->cancelAll(); }
bool Engine::idle() const { return parts_->scheduler->idle(); }
EngineStats Engine::stats() const { return parts_->scheduler->stats(); }
Status Engine::health() const { return parts_->executor->health(); }
StepReport Engine::step() { return parts_->scheduler->step(parts_->reporter.get()); }

void EngineInternals::setFillerTokens(const Engine &engine, int64_t count) {
  engine.parts_->scheduler->setFillerTokens(count);
}

void Engine::setObserver(KernelObserver observer) {
  parts_->reporter = observer ? std::make_unique<LaunchReporter>(std::move(observer)) : nullptr;
}

} // namespace attnrt
