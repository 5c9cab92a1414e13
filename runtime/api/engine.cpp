#include "attnrt/engine.h"

#include "runtime/api/engine_internals.h"
#include "runtime/api/ranks.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/engine/executor.h"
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

/// `followers` is null unless the plan is sharded.
Result<std::unique_ptr<Executor>> createExecutor(const Plan &plan, size_t entry, Placed &placed,
                                                 int64_t context, Followers *followers) {
  std::unique_ptr<OtherRanks> others =
      followers != nullptr ? followers->of(plan, entry, *placed.backend) : nullptr;
  ATTN_ASSIGN(auto executor, Executor::create(plan, std::move(placed.backend),
                                              {.entry = entry, .context = context}));
  executor->lead(std::move(others));
  return executor;
}

Result<std::unique_ptr<Proposer>> createDraft(std::shared_ptr<const LoadedModel> draft,
                                              Placed placed, const EngineOptions &options) {
  const SideModel::Options sizes = sideOptions(*draft->plan, placed, options);
  ATTN_ASSIGN(auto executor, createExecutor(*draft->plan, 0, placed, options.context, nullptr));
  return std::unique_ptr<Proposer>(
      std::make_unique<DraftModel>(std::move(draft), std::move(executor), sizes));
}

Result<std::unique_ptr<Proposer>> createPredictors(const LoadedModel &model,
                                                   std::span<Placed> predictors,
                                                   const EngineOptions &options,
                                                   Followers *followers) {
  std::vector<std::unique_ptr<SideModel>> layers;
  for (Placed &placed : predictors) {
    ATTN_ASSIGN(auto executor,
                createExecutor(*model.plan, layers.size() + 1, placed, options.context, followers));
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
  std::unique_ptr<Followers> followers;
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
    ATTN_ASSIGN(const PlacingOptions resolved, resolve(options, plan));
    std::shared_ptr<const LoadedModel> draft;
    if (!options.draft.empty()) {
      ATTN_ASSIGN(const Model opened, Model::open(options.draft));
      ATTN_TRY(checkSameVocabulary(opened, model));
      if (opened.info().ranks > 1)
        return fail("the draft {} is sharded, but runs in one process; compile it without --ranks",
                    options.draft);
      // A draft that fails later only stops guessing, and nobody would hear why.
      ATTN_TRY(opened.checkWeights());
      draft = opened.loaded_;
    }
    if (plan.info().ranks > 1) {
      ATTN_ASSIGN(parts->followers, Followers::start(plan, resolved));
    }
    ATTN_ASSIGN(PlacedPlans placed, place(plan, draft ? draft->plan.get() : nullptr, resolved));
    if (parts->followers)
      ATTN_TRY(parts->followers->agree(plan, placed));
    parts->options = static_cast<const EngineOptions &>(resolved);
    parts->options.context = placed.context;
    settleSizes(parts->options, placed.target.chunk, placed.target.cacheBytes);
    parts->placement = placed.target.placement;
    parts->deviceName = placed.target.backend->name();
    if (parts->followers)
      parts->deviceName += fmt::format(" x {} ranks", plan.info().ranks);
    ATTN_ASSIGN(parts->executor,
                createExecutor(plan, 0, placed.target, placed.context, parts->followers.get()));
    parts->scheduler = std::make_unique<Scheduler>(*parts->model, *parts->executor, parts->options);

    if (options.speculation) {
      std::vector<std::unique_ptr<Proposer>> proposers;
      proposers.push_back(std::make_unique<Lookup>());
      if (!placed.predictors.empty()) {
        ATTN_ASSIGN(proposers.emplace_back(),
                    createPredictors(*parts->model, placed.predictors, parts->options,
                                     parts->followers.get()));
      }
      if (draft) {
        ATTN_ASSIGN(proposers.emplace_back(),
                    createDraft(draft, *std::move(placed.draft), parts->options));
      }
      parts->scheduler->speculateWith(std::make_unique<Speculator>(
          std::move(proposers),
          PassCost(parts->placement && parts->placement->usesDevice() ? kGpuBalancedRows
                                                                      : kCpuBalancedRows)));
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
