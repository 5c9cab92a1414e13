#include "runtime/api/placing.h"

#include "runtime/api/plugins.h"
#include "runtime/api/ranks.h"
#include "runtime/backend/weight_parts.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/engine/device_backend.h"
#include "runtime/machine/cores.h"
#include "runtime/machine/system_memory.h"
#include "runtime/scheduling/scheduler.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <charconv>
#include <cmath>

namespace attnrt {
namespace {

static_assert(kMaxEngineThreads <= cpu::kMaxThreads);

constexpr int64_t kCpuChunk = 256;
constexpr int64_t kLargestCpuChunk = 1024;
/// With fewer tokens in a step, an expert's product waits for its weights.
constexpr int64_t kTokensForEachExpert = 16;
/// A draft reads a prompt while others wait for their next token, so its steps are short.
constexpr int64_t kDraftChunk = 256;
static_assert(kDraftChunk >= kTrailEntries);
/// A draft may take up to a third of a GPU's budget, and a sixteenth for its cache.
constexpr int64_t kDraftShare = 3;
constexpr int64_t kDraftCacheShare = 16;

Status checkRange(std::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    return fail("{} is {}; expected {} to {}", name, value, least, most);
  return {};
}

int64_t defaultCpuChunk(const Program &program) {
  int64_t chunk = kCpuChunk;
  for (const Kernel &launched : program.kernels)
    if (const auto *experts = std::get_if<kernel::Experts>(&launched)) {
      const int64_t active =
          program.views[experts->routes - program.tensors.data()].shape[2].factor;
      while (chunk < kLargestCpuChunk &&
             chunk * active < kTokensForEachExpert * allExpertsOf(*experts))
        chunk *= 2;
    }
  return chunk;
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

Result<std::unique_ptr<Device>> openGpu(std::string_view name, int64_t budgetBytes) {
  ATTN_ASSIGN(const int index, gpuIndex(name));
  ATTN_ASSIGN(const DevicePlugin *plugin, cudaPlugin());
  return plugin->open({.index = index, .budgetBytes = budgetBytes});
}

SplitOptions splitOptions(const Plan &plan, size_t entry, const PlacingOptions &options) {
  return {.context = options.context,
          .chunk = options.chunk,
          .outputs = mostLogitRows(plan.info()),
          .cacheBytes = options.cacheBytes,
          .entry = entry,
          .mayShortenContext = options.mayShortenContext,
          .localRanks = options.localRanks};
}

Result<Placed> placeOnGpu(const Plan &plan, const PlacingOptions &options,
                          std::unique_ptr<Backend> cpu, size_t entry = 0) {
  ATTN_ASSIGN(auto device, openGpu(options.device, options.vramBytes));
  ATTN_ASSIGN(DeviceBackend gpu, createDeviceBackend(plan, std::move(device), std::move(cpu),
                                                     splitOptions(plan, entry, options)));
  return Placed{std::move(gpu.backend), gpu.split.limits.tokens, gpu.split.cacheBytes,
                gpu.split.placement};
}

/// What placeOnGpu would do.
Result<Split> tryOnGpu(const Plan &plan, const PlacingOptions &options, const Backend &cpu,
                       size_t entry = 0) {
  ATTN_ASSIGN(const auto device, openGpu(options.device, options.vramBytes));
  ATTN_ASSIGN(Program program, plan.instantiate(entry));
  return splitProgram(plan, program, *device, cpu, splitOptions(plan, entry, options));
}

int64_t bytesOf(const Placement &taken) {
  return taken.weightBytes + taken.workspaceBytes + taken.cacheBytes;
}

/// Takes what the draft needs out of the budget in `options`.
Result<Placed> placeDraftOnGpu(const Plan &draft, PlacingOptions &options,
                               std::unique_ptr<Backend> cpu) {
  ATTN_ASSIGN(const auto whole, openGpu(options.device, options.vramBytes));
  const int64_t budget = whole->budgetBytes();
  Result<Placed> placed = placeOnGpu(draft,
                                     {{.device = options.device,
                                       .context = options.context,
                                       .chunk = kDraftChunk,
                                       .cacheBytes = greater(budget / kDraftCacheShare, 1),
                                       .vramBytes = greater(budget / kDraftShare, 1)}},
                                     std::move(cpu));
  if (!placed)
    return fail("for the draft {}, {}", options.draft, placed.error().message);
  if (!placed->placement->usesDevice())
    placed = Placed{std::move(placed->backend), kDraftChunk, budget / kDraftCacheShare};
  else
    options.vramBytes = budget - bytesOf(*placed->placement);
  return placed;
}

double bytesInCache(const Program &program, const Backend &backend, int64_t chunk,
                    int64_t context) {
  const KvCache cache(program.layers, backend, 0);
  return static_cast<double>(greater(cache.bytesNeeded({.length = context, .chunk = chunk}), 1));
}

int64_t scaled(int64_t bytes, double factor) {
  return static_cast<int64_t>(std::min(std::ceil(static_cast<double>(bytes) * factor), 0x1p62));
}

/// Prediction layers put none of the model's weights off the GPU: they share half of what it would
/// leave for more sequences, and one that does not fit in that stays on the CPU. Takes what they
/// get out of the budget in `options`.
Status movePredictorsToGpu(std::span<Placed> predictors, const Plan &plan,
                           PlacingOptions &options) {
  ATTN_ASSIGN(const Split model, tryOnGpu(plan, options, *predictors[0].backend));
  const double modelBytes =
      bytesInCache(plan.program(), *predictors[0].backend, model.limits.tokens, options.context);
  const int64_t share = greater(model.spareBytes / 2 / std::ssize(predictors), 1);
  options.vramBytes = model.placement.budgetBytes;
  for (size_t entry = 1; Placed &placed : predictors) {
    placed.cacheBytes = scaled(
        model.cacheBytes, contextBytes(plan.program(entry), placed, options.context) / modelBytes);
    const PlacingOptions own = {{.device = options.device,
                                 .context = options.context,
                                 .chunk = placed.chunk,
                                 .cacheBytes = placed.cacheBytes,
                                 .vramBytes = share}};
    if (const Result<Split> split = tryOnGpu(plan, own, *placed.backend, entry);
        split && split->placement.deviceLayers > 0) {
      ATTN_ASSIGN(placed, placeOnGpu(plan, own, std::move(placed.backend), entry));
      options.vramBytes -= bytesOf(*placed.placement);
    }
    ++entry;
  }
  return {};
}

/// The other caches hold as many tokens as the target's, and by default they all share the memory.
void sizeCpuCaches(PlacedPlans &plans, const Plan &target, const Plan *draft,
                   const PlacingOptions &options) {
  const auto bytesFor = [&](const Program &program, const Placed &placed) {
    return contextBytes(program, placed, options.context);
  };
  int64_t weightBytes = target.info().weightBytes * options.localRanks;
  std::vector<std::pair<Placed *, double>> others; // with what the context takes
  if (draft != nullptr) {
    weightBytes += draft->info().weightBytes;
    others.emplace_back(&*plans.draft, bytesFor(draft->program(), *plans.draft));
  }
  for (size_t entry = 1; Placed &placed : plans.predictors)
    others.emplace_back(&placed, bytesFor(target.program(entry++), placed));

  const double own = bytesFor(target.program(), plans.target);
  double all = own;
  for (const auto &[placed, bytes] : others)
    all += bytes;
  plans.target.cacheBytes = options.cacheBytes > 0 ? options.cacheBytes
                                                   : scaled(defaultCacheLimit(weightBytes),
                                                            own / all / options.localRanks);
  for (const auto &[placed, bytes] : others)
    placed->cacheBytes = scaled(plans.target.cacheBytes, bytes / own);
}

} // namespace

Result<PlacingOptions> resolve(const EngineOptions &given, const Plan &plan) {
  PlacingOptions options = {given, given.context == 0};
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
  if (!options.draft.empty() && !options.speculation)
    return fail("a draft is given, but speculation is off; leave out one or the other");

  if (options.threads == 0)
    options.threads = std::min(usableCores(allowedProcessors()), kMaxEngineThreads);
  if (options.context == 0)
    options.context = std::min({plan.info().contextLength, kMaxContext,
                                plan.program().shortContext().value_or(kMaxContext)});
  if (const Ranks *ranks = Ranks::current(); ranks != nullptr && plan.info().ranks > 1) {
    options.localRanks = ranks->world().localRanks();
    if (options.device == "cuda")
      options.device = fmt::format("cuda:{}", ranks->world().localRank());
  }
  return options;
}

double contextBytes(const Program &program, const Placed &placed, int64_t context) {
  return bytesInCache(program, *placed.backend, placed.chunk, context);
}

Result<PlacedPlans> place(const Plan &target, const Plan *draft, const PlacingOptions &options) {
  const int predictors = options.speculation ? static_cast<int>(target.predictors()) : 0;
  ATTN_ASSIGN(auto cpus, cpu::createBackends(
                             {.threads = options.threads, .instructionSet = options.instructionSet},
                             1 + predictors + (draft != nullptr ? 1 : 0)));
  PlacedPlans plans = {.context = options.context};
  for (int entry = 1; entry <= predictors; ++entry)
    plans.predictors.push_back({std::move(cpus[entry]), kDraftChunk});
  PlacingOptions rest = options;
  std::optional<Placement> tried;
  if (options.device != "cpu") {
    ATTN_ASSIGN(const Split alone, tryOnGpu(target, options, *cpus[0]));
    tried = alone.placement;
  }
  if (!tried || !tried->usesDevice()) {
    plans.target = {std::move(cpus[0]),
                    options.chunk > 0 ? options.chunk : defaultCpuChunk(target.program()), 0,
                    tried};
    if (draft != nullptr)
      plans.draft = {std::move(cpus.back()), kDraftChunk};
    sizeCpuCaches(plans, target, draft, options);
    return plans;
  }
  if (draft != nullptr) {
    rest.context = tried->shortenedContext > 0 ? tried->shortenedContext : options.context;
    ATTN_ASSIGN(plans.draft, placeDraftOnGpu(*draft, rest, std::move(cpus.back())));
    ATTN_ASSIGN(const Split beside, tryOnGpu(target, rest, *cpus[0]));
    if (!beside.placement.usesDevice())
      return fail("the draft leaves too little of the GPU for the model; raise --vram-budget, or "
                  "leave out --draft");
    if (beside.placement.shortenedContext > 0)
      tried = beside.placement;
  }
  if (tried->shortenedContext > 0)
    plans.context = rest.context = tried->shortenedContext;
  rest.mayShortenContext = false;
  if (predictors > 0)
    ATTN_TRY(movePredictorsToGpu(plans.predictors, target, rest));
  ATTN_ASSIGN(plans.target, placeOnGpu(target, rest, std::move(cpus[0])));
  Placement &placement = *plans.target.placement;
  placement.shortenedContext = tried->shortenedContext;
  placement.predictionLayers = predictors;
  for (const Placed &placed : plans.predictors)
    if (placed.placement) {
      ++placement.devicePredictionLayers;
      placement.predictionBytes += bytesOf(*placed.placement);
    }
  return plans;
}

} // namespace attnrt
