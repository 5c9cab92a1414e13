#include "attnrt/engine.h"

#include "runtime/api/engine_internals.h"
#include "runtime/api/placing.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/engine/executor.h"
#include "runtime/machine/cores.h"
#include "runtime/model/loaded_model.h"
#include "runtime/scheduling/scheduler.h"
#include "runtime/speculation/draft_model.h"
#include "runtime/speculation/lookup.h"
#include "runtime/speculation/prediction_layers.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"

#include <algorithm>

namespace attnrt {
namespace {

/// About how many rows' arithmetic takes as long as reading the weights, until it is measured.
constexpr double kCpuBalancedRows = 12;
constexpr double kGpuBalancedRows = 64;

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

/// All but the sizes, which depend on the device.
Result<EngineOptions> resolve(EngineOptions options, const Plan &plan) {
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
  return options;
}

void settleSizes(EngineOptions &options, int64_t chunk, int64_t cacheBytes) {
  // The default limit is most of the machine's memory, too much to fill with what may be reused.
  if (options.prefixCacheBytes == 0)
    options.prefixCacheBytes = options.cacheBytes == 0 ? cacheBytes / 4 : cacheBytes;
  options.chunk = chunk;
  options.cacheBytes = cacheBytes;
}

/// `options` are the target's, with their sizes settled.
SideModel::Options sideOptions(const Plan &plan, const Placed &placed,
                               const EngineOptions &options) {
  SideModel::Options sizes = {.chunk = placed.chunk,
                              .logitRows = mostLogitRows(plan.info()),
                              .cacheBytes = placed.cacheBytes};
  if (options.prefixReuse)
    sizes.prefixCacheBytes = static_cast<int64_t>(
        static_cast<double>(placed.cacheBytes) *
        std::min(static_cast<double>(options.prefixCacheBytes) /
                     static_cast<double>(std::max<int64_t>(options.cacheBytes, 1)),
                 1.0));
  return sizes;
}

Result<std::unique_ptr<Proposer>> createDraft(std::shared_ptr<const LoadedModel> draft,
                                              Placed placed, const EngineOptions &options) {
  const SideModel::Options sizes = sideOptions(*draft->plan, placed, options);
  ATTN_ASSIGN(auto executor, Executor::create(*draft->plan, std::move(placed.backend),
                                              {.context = options.context}));
  return std::unique_ptr<Proposer>(
      std::make_unique<DraftModel>(std::move(draft), std::move(executor), sizes));
}

Result<std::unique_ptr<Proposer>> createPredictors(const LoadedModel &model,
                                                   std::span<Placed> predictors,
                                                   const EngineOptions &options) {
  std::vector<std::unique_ptr<SideModel>> layers;
  for (Placed &placed : predictors) {
    ATTN_ASSIGN(auto executor,
                Executor::create(*model.plan, std::move(placed.backend),
                                 {.entry = layers.size() + 1, .context = options.context}));
    layers.push_back(std::make_unique<SideModel>(std::move(executor),
                                                 sideOptions(*model.plan, placed, options)));
  }
  return std::unique_ptr<Proposer>(std::make_unique<PredictionLayers>(model, std::move(layers)));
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
    ATTN_ASSIGN(parts->options, resolve(options, plan));
    std::shared_ptr<const LoadedModel> draft;
    if (!options.draft.empty()) {
      ATTN_ASSIGN(const Model opened, Model::open(options.draft));
      ATTN_TRY(checkSameVocabulary(opened, model));
      // A draft that fails later only stops guessing, and nobody would hear why.
      ATTN_TRY(opened.checkWeights());
      draft = opened.loaded_;
    }
    ATTN_ASSIGN(PlacedPlans placed,
                place(plan, draft ? draft->plan.get() : nullptr, parts->options));
    settleSizes(parts->options, placed.target.chunk, placed.target.cacheBytes);
    parts->placement = placed.target.placement;
    parts->deviceName = placed.target.backend->name();
    ATTN_ASSIGN(parts->executor, Executor::create(plan, std::move(placed.target.backend),
                                                  {.context = parts->options.context}));
    parts->scheduler = std::make_unique<Scheduler>(*parts->model, *parts->executor, parts->options);

    if (options.speculation) {
      std::vector<std::unique_ptr<Proposer>> proposers;
      proposers.push_back(std::make_unique<Lookup>());
      if (!placed.predictors.empty()) {
        ATTN_ASSIGN(proposers.emplace_back(),
                    createPredictors(*parts->model, placed.predictors, parts->options));
      }
      if (draft) {
        ATTN_ASSIGN(proposers.emplace_back(),
                    createDraft(draft, *std::move(placed.draft), parts->options));
      }
      parts->scheduler->speculateWith(std::make_unique<Speculator>(
          std::move(proposers), PassCost(parts->placement ? kGpuBalancedRows : kCpuBalancedRows)));
    }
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

void EngineInternals::speculateWith(const Engine &engine, std::unique_ptr<Speculator> speculator) {
  engine.parts_->scheduler->speculateWith(std::move(speculator));
}

void Engine::setObserver(KernelObserver observer) {
  parts_->reporter = observer ? std::make_unique<LaunchReporter>(std::move(observer)) : nullptr;
}

} // namespace attnrt
