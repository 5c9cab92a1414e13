#include "runtime/api/placing.h"

#include "runtime/api/cuda_plugin.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/engine/device_backend.h"
#include "runtime/machine/system_memory.h"
#include "runtime/scheduling/scheduler.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <charconv>

namespace attnrt {
namespace {

static_assert(kMaxEngineThreads <= cpu::kMaxThreads);

constexpr int64_t kCpuChunk = 256;
/// A draft reads a prompt while others wait for their next token, so its steps are short.
constexpr int64_t kDraftChunk = 256;
static_assert(kDraftChunk >= kTrailEntries);
/// A draft may take up to a third of a GPU's budget, and a sixteenth for its cache.
constexpr int64_t kDraftShare = 3;
constexpr int64_t kDraftCacheShare = 16;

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

Result<std::unique_ptr<Device>> openGpu(std::string_view name, int64_t budgetBytes) {
  ATTN_ASSIGN(const int index, gpuIndex(name));
  ATTN_ASSIGN(const DevicePlugin *plugin, cudaPlugin());
  return plugin->open({.index = index, .budgetBytes = budgetBytes});
}

Result<Placed> placeOnGpu(const Plan &plan, const EngineOptions &options,
                          std::unique_ptr<Backend> cpu) {
  ATTN_ASSIGN(auto device, openGpu(options.device, options.vramBytes));
  ATTN_ASSIGN(DeviceBackend gpu,
              createDeviceBackend(plan, std::move(device), std::move(cpu),
                                  {.context = options.context,
                                   .chunk = options.chunk,
                                   .outputs = mostLogitRows(plan.info().vocabSize),
                                   .cacheBytes = options.cacheBytes}));
  return Placed{std::move(gpu.backend), gpu.split.limits.tokens, gpu.split.cacheBytes,
                gpu.split.placement};
}

/// Takes what the draft needs out of the budget in `options`.
Result<Placed> placeDraftOnGpu(const Plan &draft, EngineOptions &options,
                               std::unique_ptr<Backend> cpu) {
  ATTN_ASSIGN(const auto whole, openGpu(options.device, options.vramBytes));
  const int64_t budget = whole->budgetBytes();
  Result<Placed> placed = placeOnGpu(draft,
                                     {.device = options.device,
                                      .context = options.context,
                                      .chunk = kDraftChunk,
                                      .cacheBytes = greater(budget / kDraftCacheShare, 1),
                                      .vramBytes = greater(budget / kDraftShare, 1)},
                                     std::move(cpu));
  if (!placed)
    return fail("for the draft {}, {}", options.draft, placed.error().message);
  const Placement &taken = *placed->placement;
  options.vramBytes = budget - taken.weightBytes - taken.workspaceBytes - taken.cacheBytes;
  return placed;
}

/// What the whole context takes in a plan's cache.
double contextBytes(const Plan &plan, const Placed &placed, int64_t context) {
  const KvCache cache(plan.program().layers, *placed.backend, 0);
  return static_cast<double>(
      greater(cache.bytesNeeded({.length = context, .chunk = placed.chunk}), 1));
}

/// The draft's cache holds as many tokens as the target's, and by default they share the memory.
void sizeCpuCaches(PlacedPlans &plans, const Plan &target, const Plan *draft,
                   const EngineOptions &options) {
  int64_t weightBytes = target.info().weightBytes;
  double ratio = 0;
  if (draft != nullptr) {
    weightBytes += draft->info().weightBytes;
    ratio = contextBytes(*draft, *plans.draft, options.context) /
            contextBytes(target, plans.target, options.context);
  }
  const auto scaled = [](int64_t bytes, double factor) {
    return static_cast<int64_t>(std::min(static_cast<double>(bytes) * factor, 0x1p62));
  };
  plans.target.cacheBytes = options.cacheBytes > 0
                                ? options.cacheBytes
                                : scaled(defaultCacheLimit(weightBytes), 1 / (1 + ratio));
  if (draft != nullptr)
    plans.draft->cacheBytes = scaled(plans.target.cacheBytes, ratio);
}

} // namespace

Result<PlacedPlans> place(const Plan &target, const Plan *draft, const EngineOptions &options) {
  ATTN_ASSIGN(auto cpus, cpu::createBackends(
                             {.threads = options.threads, .instructionSet = options.instructionSet},
                             draft != nullptr ? 2 : 1));
  PlacedPlans plans;
  if (options.device == "cpu") {
    plans.target = {std::move(cpus[0]), options.chunk > 0 ? options.chunk : kCpuChunk};
    if (draft != nullptr)
      plans.draft = {std::move(cpus[1]), kDraftChunk};
    sizeCpuCaches(plans, target, draft, options);
    return plans;
  }
  EngineOptions rest = options;
  if (draft != nullptr) {
    ATTN_ASSIGN(plans.draft, placeDraftOnGpu(*draft, rest, std::move(cpus[1])));
  }
  ATTN_ASSIGN(plans.target, placeOnGpu(target, rest, std::move(cpus[0])));
  return plans;
}

} // namespace attnrt
