#include "compiler/calibrate/layer_walk.h"

#include "runtime/backend/operands.h"
#include "runtime/machine/system_memory.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace attnc {

using namespace attnrt;

namespace {

std::vector<int> viewsLiveAt(const Program &program, size_t first) {
  std::vector<bool> written(program.slots.size());
  std::set<int> live;
  for (const Launch &launch : std::span(program.launches).subspan(first)) {
    for (const int input : launch.inputs)
      if (!written[program.views[input].slot])
        live.insert(input);
    if (launch.output >= 0)
      written[program.views[launch.output].slot] = true;
  }
  return {live.begin(), live.end()};
}

void forEachValue(const Tensor &tensor, auto visit) {
  const int64_t stride = tensor.strides[tensor.rank - 1];
  for (int64_t row = 0; row < rowCount(tensor); ++row) {
    float *values = rowAt(tensor, row);
    for (int64_t i = 0; i < rowLength(tensor); ++i)
      visit(values[i * stride]);
  }
}

void forEachMatrix(Kernel &kernel, auto visit) {
  visitOperands(kernel, [&]<class Operand>(Operand &operand, auto...) {
    if constexpr (std::is_same_v<Operand, Matrix>)
      visit(operand);
    else if constexpr (std::is_same_v<Operand, MatrixStack>)
      visit(operand.first);
  });
}

} // namespace

Result<std::unique_ptr<LayerWalk>> LayerWalk::create(const Plan &plan, const Cores &cores) {
  ATTN_ASSIGN(Program program, plan.instantiate());
  program.fitRope(kPassageTokens);
  return std::unique_ptr<LayerWalk>(new LayerWalk(plan, std::move(program), cores));
}

LayerWalk::LayerWalk(const Plan &plan, Program program, const Cores &cores)
    : ragged_(plan.info().ragged), program_(std::move(program)), workspace_(program_, 0),
      backend_(cores.backend()), cache_(program_.layers, backend_, availableMemory()),
      isReplayed_(program_.launches.size()) {
  for (const PlanWeight &weight : plan.info().weights)
    weights_.emplace(weight.data.data(), weights_.size());
  backend_.load(program_.kernels);
  findStages();
}

void LayerWalk::findStages() {
  const std::vector<Launch> &launches = program_.launches;
  std::set<size_t> ends = {launches.size()};
  int layer = 0;
  size_t afterLayers = launches.size();
  for (size_t i = 0; i < launches.size(); ++i) {
    if (launches[i].layer > layer && i > 0)
      ends.insert(i);
    layer = std::max(layer, launches[i].layer);
    if (launches[i].layer >= 0)
      afterLayers = i + 1;
  }
  ends.insert(afterLayers);

  std::map<int, size_t> writers; // by cache layer
  for (const size_t end : ends) {
    Stage stage = {.first = stages_.empty() ? 0 : stages_.back().end, .end = end};
    stage.given = viewsLiveAt(program_, stage.first);
    for (size_t i = stage.first; i < end; ++i) {
      const CacheLayer *cache = layerOf(program_.kernels[i]);
      const size_t writer = cache != nullptr ? writers.emplace(cache->index, i).first->second : i;
      if (writer < stage.first && std::ranges::count(stage.replayed, writer) == 0) {
        stage.replayed.push_back(writer);
        isReplayed_[writer] = true;
      }
    }
    stages_.push_back(std::move(stage));
  }
}

void LayerWalk::hold(Stream &stream, size_t launch, std::span<const int> views) const {
  for (const int view : views) {
    const Tensor &tensor = program_.tensors[view];
    std::vector<float> &values = stream.held[{launch, view}];
    values.resize(rowCount(tensor) * rowLength(tensor));
    forEachValue(tensor, [next = values.data()](float value) mutable { *next++ = value; });
  }
}

void LayerWalk::restore(const Stream &stream, size_t launch, std::span<const int> views) const {
  for (const int view : views) {
    const float *next = stream.held.at({launch, view}).data();
    forEachValue(program_.tensors[view], [&](float &value) { value = *next++; });
  }
}

Status LayerWalk::advance(Stream &stream, size_t stage, const Options &options) {
  std::vector<std::pair<Matrix *, Matrix>> replaced;
  if (const std::optional<Substitute> &substitute = options.substitute)
    for (size_t i = stages_[stage].first; i < stages_[stage].end; ++i)
      forEachMatrix(program_.kernels[i], [&](Matrix &matrix) {
        if (weightOf(matrix) != substitute->weight)
          return;
        replaced.emplace_back(&matrix, matrix);
        matrix.data = substitute->data;
        matrix.type = substitute->type;
        matrix.byRows = false;
      });
  Status status = runStage(stream, stage, options);
  for (const auto &[matrix, original] : replaced)
    *matrix = original;
  return status;
}

Status LayerWalk::runStage(Stream &stream, size_t index, const Options &options) {
  const int64_t count = std::ssize(stream.tokens);
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  ATTN_ASSIGN(const std::unique_ptr<Sequence> sequence, cache_.open({count, count}));
  ATTN_TRY(sequence->prepare(count));
  const StepSequence part = {
      .tokenCount = count, .tables = sequence->tables(), .state = sequence->statePositions()};
  const Step step = {.tokens = stream.tokens,
                     .positions = positions,
                     .outputRows = positions,
                     .sequences = {&part, 1}};
  ATTN_TRY(workspace_.bind({.tokens = count, .outputs = count, .keys = ragged_ ? 0 : count}));
  ATTN_TRY(backend_.begin(step));

  // What a stage is given is held under the number of no launch.
  const size_t nextStage = program_.launches.size();
  const Stage &stage = stages_[index];
  for (const size_t launch : stage.replayed) {
    restore(stream, launch, program_.launches[launch].inputs);
    backend_.launch(launch);
  }
  restore(stream, nextStage, stage.given);
  stream.held.erase(stream.held.lower_bound({nextStage, 0}), stream.held.end());

  for (size_t launch = stage.first; launch < stage.end; ++launch) {
    if (options.watch)
      ATTN_TRY(options.watch(launch));
    if (launch == options.stopAt)
      return backend_.finish();
    if (isReplayed_[launch])
      hold(stream, launch, program_.launches[launch].inputs);
    backend_.launch(launch);
  }
  if (index + 1 < stages_.size())
    hold(stream, nextStage, stages_[index + 1].given);
  return backend_.finish();
}

const Tensor &LayerWalk::output() const {
  return program_.tensors[program_.logits >= 0 ? program_.logits : program_.states];
}

} // namespace attnc
