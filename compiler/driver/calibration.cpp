#include "compiler/driver/calibration.h"

#include "compiler/support/console.h"
#include "compiler/writer/plan_writer.h"
#include "dialects/attn/names.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/utf8.h"

namespace attnc {

namespace fs = std::filesystem;
using attnrt::Result;
using attnrt::Status;
using attnrt::WeightType;

namespace {

constexpr int64_t kMaxTextBytes = int64_t{256} << 20;
constexpr std::string_view kQuantisingPass = "attn-quantise-weights";

/// Beside the output, where there is room for a model; /tmp is often memory.
fs::path scratchFolderFor(const fs::path &output) {
  std::error_code ignored;
  if (fs::is_other(output, ignored))
    return fs::temp_directory_path(ignored);
  return output.has_parent_path() ? output.parent_path() : ".";
}

bool isFree(const Program &program, size_t weight) {
  auto pack = program.weights[weight].getDefiningOp<attn::PackOp>();
  return pack && !pack.getFixed() &&
         attnrt::format::isRotated(static_cast<WeightType>(pack.getWeightType()));
}

Result<std::optional<std::string>> readText(const fs::path &file) {
  if (file.empty())
    return std::optional<std::string>();
  ATTN_ASSIGN(std::string text, attnrt::readTextFile(file, kMaxTextBytes));
  if (!attnrt::isValidUtf8(text))
    return attnrt::fail("{}: expected UTF-8 text to calibrate on", file.string());
  return std::optional(std::move(text));
}

void warnIfShort(const std::string &file, int64_t tokens, int64_t wanted) {
  if (tokens < wanted / 2)
    report("warning",
           fmt::format("{} has {} tokens; {} would give a better plan", file, tokens, wanted));
}

Status writeScratchPlan(const std::string &path, const char *flag, int threads, Program &program,
                        std::span<const WeightRecipe> recipes) {
  ATTN_ASSIGN(attnrt::OutputFile file,
              attnrt::OutputFile::create(path, flag, attnrt::OutputFile::Sync::No));
  ProgressBar bar("preparing");
  ATTN_TRY(writePlan(program.plan, recipes, file,
                     {threads, std::bind_front(&ProgressBar::update, &bar)}));
  return file.commit();
}

/// The model that is measured: q8 is near enough exact, half the size of bf16, and faster.
Status writeExactPlan(const CalibrationJob &job, Program &program) {
  std::vector<WeightRecipe> exact(job.recipes.begin(), job.recipes.end());
  for (size_t i = 0; i < exact.size(); ++i)
    if (job.isFree(i))
      setWeightType(program, i, exact[i].packing.emplace(WeightType::Q8));
  ATTN_TRY(writeScratchPlan(job.plan, job.scratchFlag, job.threads, program, exact));
  for (size_t i = 0; i < exact.size(); ++i)
    if (job.isFree(i))
      setWeightType(program, i, *job.recipes[i].packing);
  return {};
}

/// Takes the place of what the recipe's pass said of that matrix.
void remarkOn(mlir::Operation *pack, const Calibration::Weight &weight, WeightType least,
              std::vector<PassRemark> &remarks) {
  const std::string name = localName(pack);
  PassRemark remark = {
      .pass = std::string(kQuantisingPass),
      .layer = attn::layerOf(pack),
      .message = fmt::format("calibrated {} as {}", name, attnrt::encodingOf(weight.type).name),
      .applied = true};
  if (weight.divergence)
    remark.message += fmt::format(": alone in {}, it diverges by {:.2g}",
                                  attnrt::encodingOf(least).name, *weight.divergence);
  std::erase_if(remarks, [&](const PassRemark &other) {
    return other.pass == remark.pass && other.layer == remark.layer &&
           other.message.find(" " + name + " ") != std::string::npos;
  });
  remarks.push_back(std::move(remark));
}

} // namespace

Result<Calibration> calibrateProgram(const CompileOptions &options, const char *flag, int threads,
                                     Program &program, std::span<WeightRecipe> recipes,
                                     std::vector<PassRemark> &remarks) {
  ATTN_ASSIGN(const Lapack lapack, Lapack::load());
  CalibrationJob job = {.recipes = recipes,
                        .isFree = std::bind_front(isFree, std::cref(program)),
                        .type = *options.weightType,
                        .textName = options.calibration->string(),
                        .scratchFolder = scratchFolderFor(options.output),
                        .scratchFlag = flag,
                        .threads = threads};
  ATTN_ASSIGN(job.text, readText(*options.calibration));
  const attnrt::TemporaryName exactPlan(job.scratchFolder);
  job.plan = exactPlan.path();
  ATTN_TRY(writeExactPlan(job, program));

  ProgressBar bar("calibrating", ProgressBar::Unit::None);
  job.progress = std::bind_front(&ProgressBar::update, &bar);
  ATTN_ASSIGN(Calibration calibration, calibrate(job, lapack));
  warnIfShort(job.textName, calibration.tokens, calibration.wantedTokens);
  for (const auto &[index, weight] : calibration.weights) {
    setWeightType(program, index, recipes[index].packing.emplace(weight.type));
    recipes[index].encoded = weight.encoded;
    remarkOn(program.weights[index].getDefiningOp(), weight, job.type, remarks);
  }
  return calibration;
}

Result<Measurements> studyProgram(const CompileOptions &options, const char *flag, int threads,
                                  Program &program, std::span<const WeightRecipe> recipes) {
  ATTN_ASSIGN(const Lapack lapack, Lapack::load());
  const attnrt::TemporaryName exactPlan(scratchFolderFor(options.output));
  StudyJob job = {.plan = exactPlan.path(),
                  .recipes = recipes,
                  .settings = *options.sparsity,
                  .threads = threads};
  ATTN_ASSIGN(job.text, readText(job.settings.text));
  ATTN_TRY(writeScratchPlan(job.plan, flag, threads, program, recipes));
  ProgressBar bar("measuring", ProgressBar::Unit::None);
  job.progress = std::bind_front(&ProgressBar::update, &bar);
  ATTN_ASSIGN(NeuronStudy study, studyNeurons(job, lapack));
  warnIfShort(job.settings.text, study.foundTokens, study.wantedTokens);
  std::string found = fmt::format("computes {:.1f}% of the neurons", 100 * study.computed);
  if (study.computed != study.firing)
    found +=
        fmt::format(", where {:.1f}% fire: recall {:.1f}%", 100 * study.firing, 100 * study.recall);
  report("note",
         fmt::format("--sparse-ffn {}; {} {:.4f} from the exact model, on {} held-out tokens",
                     found, program.plan.pooling ? "cosine distance" : "KL divergence",
                     std::max(study.divergence, 0.0), study.tokens));
  return std::move(study.measurements);
}

} // namespace attnc
