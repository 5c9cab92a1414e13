#include "compiler/driver/compile.h"

#include "compiler/adapters/adapting.h"
#include "compiler/checkpoint/pooling.h"
#include "compiler/checkpoint/text.h"
#include "compiler/driver/calibration.h"
#include "compiler/driver/explain.h"
#include "compiler/driver/inputs.h"
#include "compiler/driver/ir.h"
#include "compiler/driver/plan_cache.h"
#include "compiler/frontend/config.h"
#include "compiler/frontend/reconcile.h"
#include "compiler/gguf/model.h"
#include "compiler/gguf/text.h"
#include "compiler/support/console.h"
#include "compiler/weights/recipes.h"
#include "compiler/writer/plan_writer.h"
#include "runtime/support/errors.h"

#include <llvm/Support/Threading.h>

namespace attnc {

using attnrt::JsonField;
using attnrt::Override;
using attnrt::Result;
using attnrt::Status;

namespace {

void warn(const std::string &message) { report("warning", message); }

Result<ModelSpec> readSpec(const CompileOptions &options, const Inputs &inputs,
                           const JsonField &config, bool embeds, const Warn &warn) {
  const bool relabelled = std::ranges::any_of(options.overrides, [](const auto &change) {
    return change.key == "model_type" || change.key == "architectures";
  });
  return readModelSpec(config, {inputs.folder, options.slidingWindow, relabelled, embeds}, warn);
}

class Compilation {
public:
  Compilation(const CompileOptions &options, Inputs inputs, JsonField config,
              std::optional<gguf::Model> gguf)
      : options_(options), inputs_(std::move(inputs)), config_(std::move(config)),
        gguf_(std::move(gguf)), ir_(options) {}

  Status run() {
    ATTN_ASSIGN(pooling_, readPooling(inputs_.folder, config_));
    for (const auto &[folder, scale] : inputs_.adapters)
      ATTN_TRY(adapting_.add(folder, scale, config_["model_type"].text("")));
    ATTN_TRY(options_.modelIsIr() ? importIr() : importConfig());
    ATTN_TRY(ir_.optimise(weightType_));
    if (options_.sparsity)
      ATTN_TRY(ir_.checkSparsity(*options_.sparsity));
    if (options_.writesPlan())
      ATTN_TRY(writePlanFile());
    else if (options_.sparsity)
      ATTN_TRY(showPredictors(*options_.sparsity));
    if (options_.emit)
      ATTN_TRY(emitIr());
    return options_.explain ? printExplanation() : Status();
  }

  void warnOfUnusedOverrides() const {
    for (const Override &change : config_.unreadOverrides())
      warn(fmt::format("{} {} has no effect: the key is unknown, or other settings make it unused",
                       change.flag, change.key));
  }

private:
  /// IR needs no weights. If they are there, it still follows them, so that it compiles to the same
  /// plan as its config does.
  Status openCheckpoint() {
    fp8Blocks_ = readFp8Blocks(config_);
    packed_ = readPackedFormat(config_);
    ATTN_TRY(config_.status());
    if (options_.randomWeights)
      return {};
    Result<Checkpoint> opened =
        gguf_ ? Checkpoint(inputs_.folder, std::move(gguf_->tensors), {})
              : Checkpoint::open(inputs_.folder, fp8Blocks_.value_or(BlockShape{}));
    if (opened)
      checkpoint_ = *std::move(opened);
    else if (options_.writesPlan())
      return opened.error();
    return checkpoint_ ? checkpoint_->joinPacked(packed_) : Status();
  }

  Status importIr() {
    ATTN_TRY(ir_.parse());
    ATTN_TRY(adapting_.match(ir_.module()));
    if (ir_.level() > options_.optLevel)
      warn(fmt::format("-O{0} has no effect: the IR is already at -O{1}; emit it with -O{0}",
                       options_.optLevel, ir_.level()));
    return openCheckpoint();
  }

  Status importConfig() {
    ATTN_ASSIGN(ModelSpec spec, readSpec(options_, inputs_, config_, pooling_.has_value(), warn));
    if (pooling_)
      spec.contextLength = pooling_->contextLength(spec.contextLength);
    ATTN_TRY(openCheckpoint());
    ATTN_TRY(reconcile(spec, checkpoint_ ? &*checkpoint_ : nullptr, config_, warn));
    // The weights know better: a checkpoint that was converted to bf16 often keeps its config.
    if (!weightType_ && (checkpoint_ ? checkpoint_->hasFp8() : fp8Blocks_.has_value()))
      weightType_ = attnrt::WeightType::Q8;
    ATTN_TRY(adapting_.reshape(spec, warn));
    ATTN_TRY(ir_.build(spec, [&](std::string_view tensor) {
      tensor = adapting_.storedAs(tensor);
      return (checkpoint_ ? checkpoint_->typeOf(tensor) : packed_.likelyType(tensor))
          .value_or(spec.declaredType);
    }));
    return adapting_.insert(ir_.module());
  }

  /// Only IR can disagree with its checkpoint.
  Status addPooling(attnrt::fb::PlanT &plan) {
    const bool embeds = plan.logits < 0;
    if (embeds && pooling_)
      plan.pooling = std::make_unique<attnrt::fb::PoolingT>(pooling_->table);
    else if (embeds && options_.writesPlan())
      return attnrt::fail("{}: the IR is an embedding model's; expected a modules.json, or "
                          "'pooling' in config.json",
                          inputs_.folder.string());
    else if (pooling_ && !std::exchange(warnedOfPooling_, true))
      warn("the checkpoint is an embedding model's, but the IR generates text");
    return {};
  }

  Status showPredictors(const SparsitySettings &settings) {
    if (settings.recall || settings.keep || settings.tokens || !settings.text.empty())
      warn("of the keys of --sparse-ffn only rank has an effect, since no plan is written");
    return ir_.predictNeurons(settings);
  }

  Status emitIr() {
    ATTN_ASSIGN(const std::string text, ir_.print(*options_.emit, options_.ranks));
    if (options_.output.empty())
      return print(stdout, text);
    ATTN_ASSIGN(attnrt::OutputFile file, attnrt::OutputFile::create(options_.output, "-o"));
    ATTN_TRY(file.append(std::as_bytes(std::span(text))));
    return file.commit();
  }

  Status printExplanation() {
    ATTN_ASSIGN(std::vector<Program> whole, ir_.lower(1));
    ATTN_TRY(addPooling(whole.front().plan));
    std::string text = explain(whole.front(), ir_.remarks());
    if (options_.ranks > 1) {
      ATTN_ASSIGN(const std::vector<Program> ranks, ir_.lower(options_.ranks));
      text += explainRanks(ranks);
    }
    const bool stdoutIsTaken = options_.emit && options_.output.empty();
    return print(stdoutIsTaken ? stderr : stdout, text);
  }

  /// All that a plan's file is written from.
  struct Draft {
    Program program;
    std::vector<WeightRecipe> recipes;
  };

  /// Of the IR as it is now, and without its text.
  Result<Draft> draft(int64_t ranks) {
    ATTN_ASSIGN(std::vector<Program> programs, ir_.lower(ranks));
    joinRanks(programs);
    Draft draft = {std::move(programs.front())};
    attnrt::fb::PlanT &plan = draft.program.plan;
    ATTN_TRY(addPooling(plan));
    plan.producer = "attnc " ATTNC_VERSION;
    plan.random_weights = options_.randomWeights;
    ATTN_ASSIGN(draft.recipes,
                makeRecipes(draft.program.weights, checkpoint_ ? &*checkpoint_ : nullptr,
                            adapting_.adapters(), measurements_));
    return draft;
  }

  /// Makes the draft anew, and keeps its text.
  Status redraft(Draft &current, int64_t ranks) {
    auto text = std::move(current.program.plan.text);
    ATTN_ASSIGN(current, draft(ranks));
    current.program.plan.text = std::move(text);
    return {};
  }

  Status addText(attnrt::fb::PlanT &plan) const {
    ATTN_ASSIGN(attnrt::fb::TextT text,
                gguf_ ? gguf::readText(gguf_->contents, plan.vocab_size, warn)
                      : readText(inputs_.folder, config_, plan.vocab_size, warn));
    for (const AdapterChoice &adapter : inputs_.adapters)
      ATTN_TRY(adoptAdapterText(adapter.place, config_, plan.vocab_size, text, warn));
    plan.text = std::make_unique<attnrt::fb::TextT>(std::move(text));
    return {};
  }

  /// What calibration has chosen for the whole model holds for each rank's part.
  Status shard(Draft &current) {
    llvm::DenseMap<mlir::Operation *, const std::byte *> encoded;
    for (const auto &[weight, recipe] : llvm::zip_equal(current.program.weights, current.recipes))
      if (recipe.encoded != nullptr) {
        ir_.originOf(weight).setWeightType(static_cast<attn::WeightType>(*recipe.packing));
        encoded[ir_.originOf(weight)] = recipe.encoded;
      }
    if (options_.ranks == 1)
      return {};
    ATTN_TRY(redraft(current, options_.ranks));
    for (const auto &[weight, recipe] : llvm::zip_equal(current.program.weights, current.recipes))
      recipe.encoded = encoded.lookup(ir_.originOf(weight));
    return {};
  }

  /// The model is measured whole, and only then sharded.
  Status writePlanFile() {
    ATTN_ASSIGN(Draft current, draft(1));
    auto &[program, recipes] = current;
    // Edited IR may leave out what it likes.
    if (checkpoint_ && !options_.modelIsIr())
      ATTN_TRY(checkpoint_->checkUnused(warn));
    ATTN_TRY(addText(program.plan));

    const char *flag = options_.command == Command::CompileOnce ? kPlanCacheVariable : "-o";
    ATTN_ASSIGN(attnrt::OutputFile file, attnrt::OutputFile::create(options_.output, flag));
    const int threads = options_.threads.value_or(
        static_cast<int>(llvm::hardware_concurrency().compute_thread_count()));
    if (options_.sparsity) {
      ATTN_ASSIGN(measurements_, studyProgram(options_, flag, threads, program, recipes));
      ATTN_TRY(ir_.predictNeurons(*options_.sparsity));
      ATTN_TRY(redraft(current, 1));
    }
    Calibration calibration;
    if (options_.calibration) {
      ATTN_ASSIGN(calibration,
                  calibrateProgram(options_, flag, threads, program, recipes, ir_.remarks()));
    }
    ATTN_TRY(shard(current));
    {
      ProgressBar bar("compiling");
      ATTN_TRY(writePlan(program.plan, recipes, file,
                         {threads, std::bind_front(&ProgressBar::update, &bar)}));
      ATTN_TRY(file.commit());
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start_;
    report("done", fmt::format("wrote {} with {} of {}weights in {:.2f} s",
                               options_.output.string(), formatBytes(program.weightBytes),
                               options_.randomWeights ? "random " : "", time.count()));
    return {};
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const CompileOptions &options_;
  const Inputs inputs_;
  const JsonField config_;
  std::optional<gguf::Model> gguf_;
  std::optional<attnrt::WeightType> weightType_ = options_.weightType;
  std::optional<BlockShape> fp8Blocks_;
  PackedFormat packed_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<Pooling> pooling_;
  bool warnedOfPooling_ = false;
  Measurements measurements_;
  Adapting adapting_;
  ModelIr ir_;
};

Status compileInputs(const CompileOptions &options, const Inputs &inputs) {
  std::optional<gguf::Model> gguf;
  if (inputs.gguf) {
    ATTN_ASSIGN(gguf, gguf::readModel(inputs.folder, options.overrides, warn));
  }
  const auto readConfig = [&]() -> Result<JsonField> {
    if (gguf && inputs.config == inputs.folder)
      return gguf->config;
    // Beside IR, the checkpoint's config still has stop ids.
    return options.modelIsIr() ? JsonField::readIfPresent(inputs.config)
                               : JsonField::read(inputs.config, options.overrides);
  };
  ATTN_ASSIGN(const JsonField config, readConfig());
  Compilation compilation(options, inputs, config, std::move(gguf));
  ATTN_TRY(compilation.run());
  compilation.warnOfUnusedOverrides();
  return {};
}

Status vetConfig(const CompileOptions &options, const Inputs &inputs) {
  ATTN_ASSIGN(const JsonField config, JsonField::read(inputs.config, options.overrides));
  ATTN_TRY(readSpec(options, inputs, config, /*embeds=*/false,
                    [](const std::string & /*givenLater*/) {}));
  return {};
}

} // namespace

Status compile(const CompileOptions &options) {
  if (options.command == Command::ListCache)
    return listPlans();
  if (options.command == Command::ClearCache)
    return clearPlans(options.model);
  ATTN_ASSIGN(const Inputs inputs, locateInputs(options, std::bind_front(vetConfig, options)));
  if (options.command == Command::Compile)
    return compileInputs(options, inputs);
  std::filesystem::path result = inputs.adapters.empty() ? inputs.folder : inputs.adapters[0].place;
  if (options.command == Command::CompileOnce) {
    ATTN_ASSIGN(result, keepPlan(options, inputs, [&](const std::filesystem::path &plan) {
                  CompileOptions into = options;
                  into.output = plan;
                  return compileInputs(into, inputs);
                }));
  }
  return print(stdout, std::filesystem::absolute(result).string() + "\n");
}

} // namespace attnc
