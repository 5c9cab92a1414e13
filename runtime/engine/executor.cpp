#include "runtime/engine/executor.h"

#include "runtime/backend/operands.h"
#include "runtime/backend/rows.h"
#include "runtime/engine/cost.h"
#include "runtime/engine/non_finite.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/stopwatch.h"

#include <algorithm>
#include <iterator>

namespace attnrt {
namespace {

/// Small enough that an unfused plan's buffers stay modest at any depth.
constexpr int64_t kFillChunk = 64;

bool isSilent(const SequenceStep *entry) { return entry->outputs == 0; }

/// One sequence's rows of a tensor whose first dimension is T.
Tensor rowsOf(Tensor tensor, const StepSequence &sequence) {
  tensor.data += sequence.firstToken * tensor.strides[0];
  tensor.shape[0] = sequence.tokenCount;
  return tensor;
}

/// What shows a fault in all that a launch has written to the cache.
const Tensor &witnessOf(const Program &program, size_t writer) {
  const auto *append = std::get_if<kernel::CacheAppend>(&program.kernels[writer]);
  if (append == nullptr)
    return program.tensors[program.launches[writer].output];
  return append->values != nullptr ? *append->values : *append->keys;
}

/// Uniform in [-1, 1), from a hash of a counter: no value waits for the one before it.
void fillRandomly(const Tensor &tensor, uint32_t &counter) {
  for (int64_t row = 0; row < rowCount(tensor); ++row) {
    for (float &value : std::span(rowAt(tensor, row), rowLength(tensor))) {
      uint32_t bits = ++counter * 0x9E3779B1U;
      bits = (bits ^ (bits >> 15)) * 0x85EBCA77U;
      value = static_cast<float>(static_cast<int32_t>(bits ^ (bits >> 13))) * 0x1p-31F;
    }
  }
}

} // namespace

Result<std::unique_ptr<Executor>> Executor::create(const Plan &plan,
                                                   std::unique_ptr<Backend> backend,
                                                   const ExecutorOptions &options) {
  ATTN_ASSIGN(Program program, plan.instantiate(options.entry));
  program.fitRope(options.context);
  return std::unique_ptr<Executor>(
      new Executor(plan, std::move(program), std::move(backend), options));
}

Executor::Executor(const Plan &plan, Program program, std::unique_ptr<Backend> backend,
                   const ExecutorOptions &options)
    : plan_(plan), program_(std::move(program)), workspace_(program_, options.workspaceLimitBytes),
      backend_(std::move(backend)), weights_(plan, *backend_, options.entry) {
  for (size_t i = 0; i < program_.launches.size(); ++i) {
    const int output = program_.launches[i].output;
    needsOutputs_.push_back(output >= 0 && usesOutputs(program_.views[output].shape));
    if (traitsOf(program_.kernels[i]).writesState)
      cacheWritesEnd_ = i + 1;
  }
  backend_->load(program_.kernels);
}

Status Executor::health() const {
  ATTN_TRY(plan_.health());
  ATTN_TRY(backend_->health());
  return others_ ? others_->health() : Status();
}

Status Executor::admit(const SequenceStep &entry) const {
  const int64_t vocabSize = plan_.info().vocabSize;
  for (const int32_t token : entry.tokens)
    if (token < 0 || token >= vocabSize)
      return fail("token id {} is outside the vocabulary; expected 0 to {}", token, vocabSize - 1);
  if (entry.outputs < 0 || entry.outputs > std::ssize(entry.tokens))
    return fail("cannot give logits for {} of {} tokens", entry.outputs, entry.tokens.size());
  const int64_t given = program_.givenStates < 0 ? 0 : std::ssize(entry.tokens);
  if (std::ssize(entry.givenStates) != given * plan_.info().stateSize ||
      (entry.wantsStates && program_.states < 0))
    return fail("the hidden states of this step are not those that the program takes and gives");
  return entry.sequence->prepare(std::ssize(entry.tokens));
}

Status Executor::begin(Group group, Reach reach) {
  givenStates_.clear();
  tokens_.clear();
  positions_.clear();
  outputRows_.clear();
  sequences_.clear();
  for (const SequenceStep *entry : group) {
    const StepSequence sequence = {.firstToken = std::ssize(tokens_),
                                   .tokenCount = std::ssize(entry->tokens),
                                   .firstPosition = entry->sequence->length(),
                                   .phase = entry->phase,
                                   .tables = entry->sequence->tables(),
                                   .wasCutBack = entry->sequence->wasCutBack(),
                                   .state = entry->sequence->statePositions()};
    if (sequence.firstToken + sequence.tokenCount > INT32_MAX)
      return fail("a step has more than {} tokens; use a smaller --chunk", INT32_MAX);
    sequences_.push_back(sequence);
    givenStates_.insert(givenStates_.end(), entry->givenStates.begin(), entry->givenStates.end());
    tokens_.insert(tokens_.end(), entry->tokens.begin(), entry->tokens.end());
    for (int64_t i = 0; i < sequence.tokenCount; ++i)
      positions_.push_back(static_cast<int32_t>(sequence.firstPosition + i));
    for (int64_t i = sequence.tokenCount - entry->outputs; i < sequence.tokenCount; ++i)
      outputRows_.push_back(static_cast<int32_t>(sequence.firstToken + i));
  }
  const StepOrder order = {.step = {.tokens = tokens_,
                                    .positions = positions_,
                                    .outputRows = outputRows_,
                                    .sequences = sequences_,
                                    .collectives = others_ ? &others_->collectives() : nullptr},
                           .reach = reach,
                           .givenStates = givenStates_};
  ATTN_TRY(start(order));
  if (others_)
    others_->announce(order);
  return {};
}

Status Executor::start(const StepOrder &order) {
  step_ = order.step;
  // A ragged plan has no S, so that its decode steps all have one shape.
  ATTN_TRY(workspace_.bind({.tokens = std::ssize(step_.tokens),
                            .outputs = std::ssize(step_.outputRows),
                            .keys = plan_.info().ragged ? 0 : step_.positions.back() + 1}));
  ATTN_TRY(backend_->begin(step_));
  if (program_.givenStates >= 0) {
    const Tensor &given = program_.tensors[program_.givenStates];
    std::ranges::copy(order.givenStates, given.data);
    backend_->noteWritten(given);
  }
  return {};
}

Status Executor::follow(const StepOrder &order) {
  const GuardedReading guarded;
  ATTN_TRY(start(order));
  if (order.reach == Reach::Filler)
    return appendFiller();
  ATTN_TRY(
      launch(0, order.reach == Reach::All ? program_.kernels.size() : cacheWritesEnd_, nullptr));
  ATTN_TRY(backend_->finish());
  return weights_.settle();
}

Status Executor::observe(size_t index, Observer &observer) {
  const Launch &launch = program_.launches[index];
  LaunchEvent event = {.index = index,
                       .name = launch.name,
                       .layer = launch.layer,
                       .part = launch.part,
                       .kind = launch.kind,
                       .output = launch.output < 0 ? nullptr : &program_.tensors[launch.output],
                       .step = &step_,
                       .cost = launchCost(program_, index, step_, *backend_)};
  observer.before(event);
  const Stopwatch stopwatch;
  backend_->launch(index);
  ATTN_TRY(backend_->finish());
  event.seconds = stopwatch.seconds();
  if (event.output != nullptr) {
    backend_->fetch(*event.output);
    ATTN_TRY(backend_->finish());
  }
  observer.after(event);
  return {};
}

Status Executor::launch(size_t first, size_t end, Observer *observer) {
  for (size_t next = 0; first < end; first = next) {
    next = first + 1;
    if (skips(first))
      continue;
    const bool watched = weights_.watches(first);
    while (!watched && observer == nullptr && next < end && !skips(next) && !weights_.watches(next))
      ++next;
    if (watched)
      weights_.before(first);
    Status status;
    if (observer != nullptr)
      status = observe(first, *observer);
    else
      backend_->launchRange(first, next);
    if (watched)
      weights_.after(program_.kernels[first], step_);
    ATTN_TRY(status);
  }
  return {};
}

/// A chunk without logits would hide its fault in the cache, and a later step would blame
/// attention. Whatever it has spoilt reaches the last values that it stores.
Status Executor::checkLastCached(Group group) {
  const Tensor &values = witnessOf(program_, cacheWritesEnd_ - 1);
  ATTN_ASSIGN(const bool suspect, backend_->mayBeNonFinite(values));
  if (!suspect)
    return {};
  backend_->fetch(values);
  ATTN_TRY(backend_->finish());
  for (size_t i = 0; i < group.size(); ++i)
    if (group[i]->outputs == 0 && !allFinite(rowsOf(values, sequences_[i])))
      nonFinite_.push_back(group[i]);
  return {};
}

Status Executor::readOutputs(Group group) {
  const Tensor &logits = program_.tensors[program_.logits];
  const bool hasEveryRow = program_.hasEveryRow(program_.logits);
  const auto rowOf = [&](int64_t output) { return hasEveryRow ? outputRows_[output] : output; };

  wantedPicks_.clear();
  int64_t output = 0;
  for (const SequenceStep *entry : group) {
    for (int64_t i = 0; entry->pick && i < entry->outputs; ++i) {
      WantedPick &wanted = wantedPicks_.emplace_back(*entry->pick);
      wanted.row = rowOf(output + i);
      wanted.draw.position += i;
    }
    output += entry->outputs;
  }
  std::span<const int32_t> picks;
  if (!wantedPicks_.empty())
    picks = backend_->pickTokens(logits, wantedPicks_);
  if (picks.empty())
    backend_->fetch(logits);
  output = 0;
  for (const SequenceStep *entry : group) {
    if (!picks.empty() && !entry->pick && entry->outputs > 0)
      backend_->fetchRows(logits, rowOf(output), entry->outputs);
    output += entry->outputs;
  }
  ATTN_TRY(backend_->finish());
  picks_.insert(picks_.end(), picks.begin(), picks.end());
  picks = std::span(picks_).last(picks.size());

  const int64_t vocabSize = plan_.info().vocabSize;
  output = 0;
  for (SequenceStep *entry : group) {
    if (entry->outputs == 0)
      continue;
    if (entry->pick && !picks.empty()) {
      entry->picked = picks.first(entry->outputs);
      picks = picks.subspan(entry->outputs);
    } else {
      entry->logits =
          std::span(logits.data + rowOf(output) * vocabSize, entry->outputs * vocabSize);
    }
    output += entry->outputs;
    if (std::ranges::count(entry->picked, -1) > 0 || !allFinite(entry->logits))
      nonFinite_.push_back(entry);
  }
  return {};
}

/// In rows.
int64_t Executor::wantedStates(const SequenceStep &entry) const {
  if (!entry.wantsStates)
    return 0;
  return program_.hasEveryRow(program_.states) && program_.logits >= 0 ? std::ssize(entry.tokens)
                                                                       : entry.outputs;
}

void Executor::keepStates(Group group) {
  const int64_t size = plan_.info().stateSize;
  const float *end = program_.tensors[program_.states].data; // of each sequence's rows in turn
  for (SequenceStep *entry : group) {
    end +=
        size * (program_.hasEveryRow(program_.states) ? std::ssize(entry->tokens) : entry->outputs);
    const int64_t count = wantedStates(*entry) * size;
    keptStates_.insert(keptStates_.end(), end - count, end);
    entry->states = std::span(keptStates_).last(count);
    if (program_.logits < 0 && !allFinite(entry->states))
      nonFinite_.push_back(entry);
  }
}

Status Executor::runTogether(Group group) {
  const bool givesStates = std::ranges::any_of(
      group, [&](const SequenceStep *entry) { return wantedStates(*entry) > 0; });
  const bool runsAll = !std::ranges::all_of(group, isSilent) || givesStates || observer_ != nullptr;
  ATTN_TRY(begin(group, runsAll ? Reach::All : Reach::Cache));
  return end(finishTogether(group, runsAll, givesStates));
}

Status Executor::finishTogether(Group group, bool runsAll, bool givesStates) {
  size_t next = 0;
  if (cacheWritesEnd_ > 0 && std::ranges::any_of(group, isSilent)) {
    next = cacheWritesEnd_;
    ATTN_TRY(launch(0, next, observer_));
    ATTN_TRY(checkLastCached(group));
  }
  if (runsAll)
    ATTN_TRY(launch(next, program_.kernels.size(), observer_));
  if (givesStates)
    backend_->fetch(program_.tensors[program_.states]);
  ATTN_TRY(outputRows_.empty() || program_.logits < 0 ? backend_->finish() : readOutputs(group));
  if (givesStates)
    keepStates(group);
  return {};
}

void Executor::keepLogits(Group group, int64_t batchOutputs) {
  // Room for the whole batch, so that only its first group can move what is kept.
  const Status status =
      keptLogits_.reserve(batchOutputs * plan_.info().vocabSize * int64_t{sizeof(float)});
  for (SequenceStep *entry : group) {
    if (!status) {
      entry->status = status;
      continue;
    }
    float *kept = reinterpret_cast<float *>(keptLogits_.data()) + keptFloats_;
    std::ranges::copy(entry->logits, kept);
    entry->logits = {kept, entry->logits.size()};
    keptFloats_ += std::ssize(entry->logits);
  }
}

Error Executor::explainNonFinite(SequenceStep &entry) {
  // A sequence computes the same values alone. Its keys are added to their block summaries a second
  // time, which is why its neighbours stay out of it. A recurrent layer still has the state before.
  SequenceStep *const alone = &entry;
  if (const Status status = begin({&alone, 1}, Reach::All); !status)
    return status.error();
  NonFiniteFinder finder(program_);
  const Status status = end(launch(0, program_.kernels.size(), &finder));
  return status ? finder.error() : status.error();
}

void Executor::run(std::span<SequenceStep> batch) {
  admitted_.clear();
  nonFinite_.clear();
  keptFloats_ = 0;
  const GuardedReading guarded;
  const Status healthy = health();
  int64_t outputs = 0;
  int64_t states = 0;
  for (SequenceStep &entry : batch) {
    entry.firstPosition = entry.sequence->length();
    entry.states = {};
    entry.logits = {};
    entry.picked = {};
    entry.status = healthy ? admit(entry) : healthy;
    if (entry.status) {
      admitted_.push_back(&entry);
      outputs += entry.outputs;
      states += wantedStates(entry);
    }
  }

  picks_.clear();
  picks_.reserve(outputs); // so that no group moves those of an earlier one
  keptStates_.clear();
  keptStates_.reserve(states * plan_.info().stateSize);
  const size_t groupSize = plan_.info().ragged ? admitted_.size() : 1;
  for (size_t first = 0; first < admitted_.size(); first += groupSize) {
    const Group group = Group(admitted_).subspan(first, groupSize);
    if (const Status status = runTogether(group); !status)
      for (SequenceStep *entry : group)
        entry->status = status;
    if (program_.logits >= 0 && (first + groupSize < admitted_.size() || !nonFinite_.empty()))
      keepLogits(group, outputs);
  }
  for (SequenceStep *entry : nonFinite_)
    entry->status = explainNonFinite(*entry);

  const Status intact = weights_.settle();
  for (SequenceStep *entry : admitted_) {
    if (!intact)
      entry->status = intact;
    if (entry->status)
      entry->sequence->advance(std::ssize(entry->tokens));
    else
      entry->logits = entry->states = {};
  }
}

Status Executor::appendFiller() {
  std::vector<int> filled; // inputs, which layers mostly share
  for (size_t i = 0; i < cacheWritesEnd_; ++i)
    for (const int input : program_.launches[i].inputs) {
      const auto same = [&](int other) { return program_.views[other] == program_.views[input]; };
      if (!traitsOf(program_.kernels[i]).writesState || std::ranges::any_of(filled, same))
        continue;
      filled.push_back(input);
      fillRandomly(program_.tensors[input], fillerCounter_);
      backend_->noteWritten(program_.tensors[input]);
    }
  for (size_t i = 0; i < cacheWritesEnd_; ++i)
    if (traitsOf(program_.kernels[i]).writesState)
      backend_->launch(i);
  return backend_->finish();
}

Status Executor::fillCache(Sequence &sequence, int64_t length, uint32_t seed) {
  static constexpr std::array<int32_t, kFillChunk> kAnyTokens = {};
  const GuardedReading guarded;
  fillerCounter_ = seed * 0x2545F491U;
  while (sequence.length() < length) {
    const int64_t count =
        lesser(length - sequence.length(), lesser(kFillChunk, sequence.limits().chunk));
    SequenceStep entry = {
        .sequence = &sequence, .tokens = std::span(kAnyTokens).first(count), .outputs = 0};
    SequenceStep *const alone = &entry;
    ATTN_TRY(admit(entry));
    ATTN_TRY(begin({&alone, 1}, Reach::Filler));
    ATTN_TRY(end(appendFiller()));
    sequence.advance(count);
  }
  return {};
}

} // namespace attnrt
