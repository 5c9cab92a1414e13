#include "test/plan/exercise.h"

#include "runtime/cpu/cpu_backend.h"
#include "runtime/engine/executor.h"
#include "runtime/format/container.h"
#include "test/support/plan_file.h"
#include "test/support/tiny_latent_model.h"
#include "test/support/tiny_model.h"

#include <algorithm>
#include <array>
#include <fstream>

namespace attnrt::test {
namespace {

constexpr int64_t kMemoryLimit = int64_t{4} << 20;
constexpr uint64_t kMostWeightBytes = uint64_t{1} << 20;
/// Small and finite, whatever type it is read as.
constexpr std::byte kWeightByte{0x21};

/// Being observed makes the executor work out each launch's cost.
struct IdleObserver final : Observer {
  void after(const LaunchEvent &) override {}
};

Outcome runSteps(const Plan &plan, const std::string &instructionSet) {
  auto executor = Executor::create(plan, *cpu::createBackend({.instructionSet = instructionSet}),
                                   {.workspaceLimitBytes = kMemoryLimit});
  if (!executor)
    return Outcome::StepFailed;
  KvCache cache(plan.program().layers, (*executor)->backend(), kMemoryLimit);
  auto deep = cache.open({.length = 80, .chunk = 64});
  auto fresh = cache.open({.length = 80, .chunk = 64});
  // The chunk below then crosses a page, past the seeds' windows and MoBA budgets.
  if (!deep || !fresh || !(*executor)->fillCache(**deep, 62, 1))
    return Outcome::StepFailed;

  const std::array<int32_t, 3> tokens = {0, static_cast<int32_t>(plan.info().vocabSize - 1), 0};
  std::array<SequenceStep, 2> batch = {
      {{.sequence = deep->get(), .tokens = tokens, .outputs = 2},
       {.sequence = fresh->get(), .tokens = tokens, .outputs = 0}}};
  (*executor)->run(batch);
  if (!batch[0].status || !batch[1].status)
    return Outcome::StepFailed;

  IdleObserver observer;
  (*executor)->setObserver(&observer);
  batch[0] = {
      .sequence = deep->get(), .tokens = std::span(tokens).first(1), .phase = Phase::Decode};
  (*executor)->run(batch);
  return batch[0].status && batch[1].status ? Outcome::Ran : Outcome::StepFailed;
}

std::vector<std::byte> programOf(PlanBuilder model) {
  std::ranges::fill(model.weightSection, kWeightByte);
  model.reseal(true);
  return model.program();
}

/// A kept plan of format 2, with blank weights.
PlanBuilder keptPlan(const std::string &name) {
  std::ifstream file(ATTNC_FIXTURES "/plans/v2/" + name + ".bin", std::ios::binary);
  format::FileHeader header;
  file.read(reinterpret_cast<char *>(&header), sizeof header);
  std::vector<char> program(header.programBytes);
  file.seekg(static_cast<std::streamoff>(header.programOffset));
  file.read(program.data(), std::ssize(program));
  PlanBuilder model;
  fb::GetPlan(program.data())->UnPackTo(&model.plan);
  model.weightSection.resize(header.weightsBytes);
  return model;
}

/// As far as the program's weights reach, since writing them takes most of a trial's time.
uint64_t weightBytesOf(std::span<const std::byte> program) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(program.data()), program.size());
  uint64_t end = 0;
  if (fb::VerifyPlanBuffer(verifier))
    if (const auto *weights = fb::GetPlan(program.data())->weights())
      for (const fb::Weight *weight : *weights)
        end = std::max<uint64_t>(end, weight->offset() + weight->bytes());
  return std::min(end, kMostWeightBytes);
}

} // namespace

std::vector<std::vector<std::byte>> seedPrograms() {
  const TinyLayer moba = {.mobaBlock = 16};
  const TinyLayer sliding = {.window = 5};
  std::vector<std::vector<std::byte>> programs;
  for (const TinyModelOptions &options : std::vector<TinyModelOptions>{
           {.layers = {{}}, .weightType = fb::WeightType::BF16, .cacheType = fb::CacheType::F16},
           {.layers = {moba}, .weightType = fb::WeightType::Q4, .cacheType = fb::CacheType::Q8},
           {.layers = {sliding}, .weightType = fb::WeightType::Q8, .cacheType = fb::CacheType::Q4},
           {.fused = false, .layers = {moba}},
           {.fused = false, .layers = {sliding}, .weightType = fb::WeightType::F16}})
    programs.push_back(programOf(tinyModel(options)));
  programs.push_back(programOf(tinyLatentModel(fb::CacheType::Q4)));
  for (const char *name :
       {"floors-q3", "gates", "pools", "recurrent", "sinks", "sketch", "sketch-O0", "sparse-q4"})
    programs.push_back(programOf(keptPlan(name)));
  return programs;
}

Outcome exerciseProgram(std::span<const std::byte> program) {
  static const std::vector<std::byte> weights(kMostWeightBytes, kWeightByte);
  const auto plan =
      openPlan(assemblePlan(program, std::span(weights).first(weightBytesOf(program))));
  if (!plan)
    return Outcome::Refused;
  const std::vector<std::string> instructionSets = cpu::supportedInstructionSets();
  if (instructionSets.size() > 1)
    runSteps(**plan, instructionSets.back());
  return runSteps(**plan, instructionSets.front());
}

} // namespace attnrt::test
