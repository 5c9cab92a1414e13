#include "runtime/scheduling/scheduler.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"
#include "runtime/support/stopwatch.h"

#include <algorithm>
#include <array>

namespace attnrt {
namespace {

/// Bounds a step's logits: about 128 rows of the largest vocabularies, which still keeps the
/// output head's matrix product efficient.
constexpr int64_t kMostLogitBytes = int64_t{64} << 20;
/// Reserved beyond a prompt. A request for no more than these never makes another pause.
constexpr int64_t kTokensReservedAhead = 256;
/// How far down the queue to look for prompts that may pass a long one.
constexpr int kMostPassers = 64;
/// The same for one that has to wait, where a look costs much less.
constexpr int kMostQueuePassers = 4096;
/// However small a step is, this many requests take turns in it.
constexpr int64_t kLeastSeats = 256;

/// The most tokens that the cache holds of one sequence, up to the context.
int64_t longestSequence(const KvCache &cache, const EngineOptions &options) {
  int64_t length = 0;
  for (int64_t stride = kMaxContext; stride > 0; stride /= 2)
    if (length + stride <= options.context &&
        cache.bytesNeeded({.length = length + stride, .chunk = options.chunk}) <=
            cache.limitBytes())
      length += stride;
  return length;
}

/// Runs `work` on a part of the budget, which gets back what is left of that.
template <class Work>
void withPart(StepBudget &budget, const StepBudget &part, const Work &work) {
  StepBudget left = part;
  work(left);
  budget.tokens -= part.tokens - left.tokens;
  budget.logitRows -= part.logitRows - left.logitRows;
}

/// For work that only saves time.
template <class Work>
void asMemoryAllows(const Work &work) {
  static_cast<void>(withoutExceptions([&] {
    work();
    return Status();
  }));
}

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

} // namespace

int64_t mostLogitRows(const PlanInfo &plan) {
  return std::max<int64_t>(kMostLogitBytes / (plan.outputSize() * int64_t{sizeof(float)}), 1);
}

Scheduler::Scheduler(const LoadedModel &model, Executor &executor, const EngineOptions &options)
    : model_(model), executor_(executor),
      fullBudget_{.tokens = options.chunk, .logitRows = mostLogitRows(model.plan->info())},
      seats_(greater(options.chunk, kLeastSeats)),
      cache_(model.plan->program().layers, executor.backend(), options.cacheBytes),
      rules_{.context = options.context,
             .longestSequence = longestSequence(cache_, options),
             .decodesAsItPrefills = decodesAsItPrefills(model.plan->program().kernels)} {
  if (options.prefixReuse && !cache_.layers().empty())
    prefixes_.emplace(cache_, options.prefixCacheBytes);
}

Result<RequestId> Scheduler::submit(Request request) {
  GenerationRules rules = rules_;
  rules.fillerTokens = fillerTokens_;
  ATTN_ASSIGN(auto generation, Generation::create(std::move(request), model_, rules));
  if (const int64_t length = generation->mostCachedTokens(); length > rules_.longestSequence)
    return fail(
        "the request may need {:.2f} MiB of cache for {} tokens, but the cache's limit is "
        "{:.2f} MiB; ask for fewer tokens, shorten the prompt or give the cache more memory",
        mebibytes(cache_.bytesNeeded({.length = length, .chunk = fullBudget_.tokens})), length,
        mebibytes(cache_.limitBytes()));

  const std::lock_guard lock(sharedMutex_);
  submitted_.emplace(++lastId_, std::move(generation));
  ++unfinished_;
  return lastId_;
}

void Scheduler::cancel(RequestId id) {
  const std::lock_guard lock(sharedMutex_);
  cancelled_.push_back(id);
}

void Scheduler::cancelAll() {
  const std::lock_guard lock(sharedMutex_);
  cancelledUpTo_ = lastId_;
}

EngineStats Scheduler::stats() const {
  const std::lock_guard lock(sharedMutex_);
  EngineStats stats = publishedStats_;
  stats.waitingRequests += std::ssize(submitted_);
  return stats;
}

StepReport Scheduler::step(Observer *observer) {
  readInbox();
  deliverEnded();
  growReservations();
  StepReport report = runStep(planStep(), observer);
  for (auto entry = running_.begin(); entry != running_.end();)
    if (const auto current = entry++; current->second->ended())
      close(running_, current, ended_);
  deliverEnded();
  report.kvBytes = cache_.activeBytes();
  return report;
}

void Scheduler::readInbox() {
  std::vector<RequestId> cancelled;
  {
    const std::lock_guard lock(sharedMutex_);
    publishedStats_.waitingRequests += std::ssize(submitted_);
    waiting_.merge(submitted_);
    cancelled.swap(cancelled_);
    for (const Queue *queue : {&waiting_, &running_})
      std::for_each(queue->begin(), queue->upper_bound(cancelledUpTo_),
                    [&](const auto &entry) { cancelled.push_back(entry.first); });
  }
  for (const RequestId id : cancelled) {
    for (Queue *queue : {&waiting_, &running_}) {
      if (const auto entry = queue->find(id); entry != queue->end()) {
        entry->second->end(FinishReason::Cancelled);
        close(*queue, entry, ended_);
      }
    }
  }
}

void Scheduler::growReservations() {
  for (auto entry = running_.begin(); entry != running_.end(); ++entry) {
    while (!entry->second->reserveNextToken()) {
      const bool pausesItself = std::next(entry) == running_.end();
      pauseNewest();
      if (pausesItself)
        return;
    }
  }
}

void Scheduler::pauseNewest() {
  close(running_, std::prev(running_.end()), waiting_);
  ++stats_.preemptions;
}

StepBudget Scheduler::planStep() {
  batch_.clear();
  owners_.clear();
  // Only now, before any is in the step, may requests be paused.
  makeRoomForOldest();
  decoders_.clear();
  for (auto entry = running_.begin(); entry != running_.end(); ++entry)
    if (!entry->second->ended() && entry->second->phase() == Phase::Decode)
      decoders_.push_back(entry);
  const auto hadItsTurn = [&](Queue::iterator entry) { return entry->first < nextTurn_; };
  std::ranges::rotate(decoders_, std::ranges::partition_point(decoders_, hadItsTurn));
  std::ranges::reverse(decoders_);

  // A quarter is held for prompts, so that no crowd of long answers keeps a new request out.
  StepBudget budget = fullBudget_;
  withPart(budget, {budget.tokens - budget.tokens / 4, budget.logitRows - budget.logitRows / 4},
           [&](StepBudget &part) { addDecoders(part); });
  addPrompts(budget);
  addDecoders(budget);
  nextTurn_ = decoders_.empty() ? 0 : decoders_.back()->first;
  return budget;
}

void Scheduler::addDecoders(StepBudget &budget) {
  for (; !decoders_.empty() && !budget.exhausted(); decoders_.pop_back())
    addToStep(decoders_.back(), budget);
}

void Scheduler::addPrompts(StepBudget &budget) {
  while (!budget.exhausted()) {
    const auto next = nextPrompt();
    if (next == running_.end())
      return passTheQueue(budget);
    if (next->second->unreadTokens() > budget.tokens)
      withPart(budget, {budget.tokens / 2, budget.logitRows / 2},
               [&](StepBudget &half) { letShortPromptsPass(*next->second, half); });
    addToStep(next, budget);
  }
}

bool Scheduler::awaitsPrefill(Queue::const_iterator entry) const {
  return !entry->second->ended() && entry->second->phase() == Phase::Prefill &&
         std::find(owners_.begin(), owners_.end(), entry) == owners_.end();
}

Scheduler::Queue::iterator Scheduler::nextPrompt() {
  for (auto entry = running_.begin(); entry != running_.end(); ++entry)
    if (awaitsPrefill(entry))
      return entry;
  while (!waiting_.empty() && oldestHasSeat()) {
    const RequestId oldest = waiting_.begin()->first;
    if (!start(waiting_.begin()))
      break;
    if (const auto entry = running_.find(oldest); !entry->second->ended())
      return entry;
  }
  return running_.end();
}

bool Scheduler::oldestHasSeat() const {
  return std::distance(running_.begin(), running_.lower_bound(waiting_.begin()->first)) < seats_;
}

void Scheduler::makeRoomForOldest() {
  if (waiting_.empty())
    return;
  const RequestId oldest = waiting_.begin()->first;
  const auto wasPassed = [&] { return !running_.empty() && running_.rbegin()->first > oldest; };
  // If it started before its turn, it would miss the prefix that an older prompt is still reading.
  const auto isReading = [](const auto &entry) { return entry.second->phase() == Phase::Prefill; };
  if (!wasPassed() || !oldestHasSeat() ||
      std::any_of(running_.begin(), running_.lower_bound(oldest), isReading))
    return;
  // As if they shared no page, so that no request is paused in vain.
  int64_t needed = cache_.bytesNeeded(firstLimits(*waiting_.begin()->second));
  for (auto older = running_.begin(); older->first < oldest; ++older)
    needed += cache_.bytesNeeded(older->second->sequence().limits());
  while (needed <= cache_.limitBytes() && !start(waiting_.begin()) && wasPassed())
    pauseNewest();
}

/// The oldest cannot start. Those that reserve at most half as much may, since they lose little if
/// they are paused for it.
void Scheduler::passTheQueue(StepBudget &budget) {
  if (waiting_.empty())
    return;
  int64_t longest = firstLimits(*waiting_.begin()->second).length / 2;
  auto entry = std::next(waiting_.begin());
  for (int i = 0; i < kMostQueuePassers && entry != waiting_.end() && !budget.exhausted(); ++i) {
    const auto current = entry++;
    const RequestId id = current->first;
    const Generation &passer = *current->second;
    const int64_t length = firstLimits(passer).length;
    if (length > longest)
      continue;
    if (!start(current))
      longest = length - 1;
    else if (!passer.ended())
      addToStep(running_.find(id), budget);
  }
}

/// Prompts with at most half as much left to read get up to half of the budget, shortest first. So
/// the longer one keeps half its speed, and those that they pass in the queue wait a bounded time.
void Scheduler::letShortPromptsPass(const Generation &longer, StepBudget &half) {
  std::vector<std::pair<int64_t, RequestId>> passers; // with their unread tokens
  for (auto entry = running_.begin(); entry != running_.end(); ++entry)
    if (awaitsPrefill(entry))
      passers.emplace_back(entry->second->unreadTokens(), entry->first);
  auto entry = waiting_.begin();
  for (int i = 0; i < kMostPassers && entry != waiting_.end(); ++i, ++entry)
    passers.emplace_back(entry->second->unreadTokens() - match(*entry->second).usable,
                         entry->first);
  std::ranges::sort(passers);

  for (const auto &[unread, id] : passers) {
    if (half.exhausted() || unread > longer.unreadTokens() / 2)
      break;
    if (const auto waits = waiting_.find(id); waits != waiting_.end() && !start(waits))
      continue;
    if (const auto passer = running_.find(id); !passer->second->ended())
      addToStep(passer, half);
  }
}

void Scheduler::addToStep(Queue::iterator entry, StepBudget &budget) {
  batch_.push_back(entry->second->nextStep(budget));
  owners_.push_back(entry);
}

int64_t Scheduler::addGuesses(const StepBudget &budget) {
  int64_t added = 0;
  asMemoryAllows([&] {
    for (const auto owner : owners_)
      proposals_.push_back(owner->second->proposal(owner->first));
    speculator_->propose(proposals_, lesser(budget.tokens, budget.logitRows));
    for (size_t i = 0; i < batch_.size(); ++i) {
      owners_[i]->second->addGuesses(batch_[i],
                                     std::span(proposals_[i].guesses).first(proposals_[i].chosen));
      added += std::ssize(batch_[i].tokens) - 1;
    }
  });
  return added;
}

int64_t Scheduler::absorb(size_t part, double seconds, bool stepHasGuesses) {
  const SequenceStep &step = batch_[part];
  const RequestId id = owners_[part]->first;
  Generation &generation = *owners_[part]->second;
  // A guess may fail where no token of the answer would, so the request tries again without any.
  if (!step.status && stepHasGuesses && generation.stopGuessing()) {
    close(running_, owners_[part], waiting_);
    return 0;
  }
  const size_t known = generation.text().tokens.size();
  if (const Status status =
          withoutExceptions([&] { return generation.absorb(step, seconds, sampler_); });
      !status) {
    generation.endWith(status.error());
    return 0;
  }
  if (step.phase == Phase::Prefill)
    share(generation, false);
  generation.sequence().dropSnapshot();
  const std::span<const int32_t> drawn = generation.text().tokens.subspan(known);
  if (part < proposals_.size())
    Speculator::judge(proposals_[part], drawn);
  if (speculator_)
    asMemoryAllows([&] { speculator_->follow(id, generation.text(), step); });
  return greater(std::ssize(drawn) - 1, 0);
}

StepReport Scheduler::runStep(const StepBudget &room, Observer *observer) {
  const Stopwatch stopwatch;
  // With a prompt in it a pass is bound by arithmetic, and an observer expects a token a step.
  const auto decodes = [](const SequenceStep &part) { return part.phase == Phase::Decode; };
  const bool speculates =
      speculator_ && observer == nullptr && !batch_.empty() && std::ranges::all_of(batch_, decodes);
  proposals_.clear();
  const int64_t guesses = speculates ? addGuesses(room) : 0;
  const double proposingSeconds = stopwatch.seconds();
  if (speculator_ && observer == nullptr && speculator_->readsStates())
    for (SequenceStep &part : batch_)
      part.wantsStates = true;

  executor_.setObserver(observer); // only now, so that it does not see filler tokens
  const Status ran = withoutExceptions([&] {
    executor_.run(batch_);
    return Status();
  });
  executor_.setObserver(nullptr);
  const double runSeconds = stopwatch.seconds();

  StepReport report;
  int64_t accepted = 0;
  for (size_t i = 0; i < batch_.size(); ++i) {
    if (!ran)
      batch_[i].status = ran;
    accepted += absorb(i, runSeconds, guesses > 0);
    if (decodes(batch_[i]))
      ++report.decodeTokens;
    else
      report.prefillTokens += std::ssize(batch_[i].tokens);
  }
  report.decodeTokens += accepted;
  if (speculates)
    speculator_->record({.sequences = std::ssize(batch_),
                         .guesses = guesses,
                         .drawn = report.decodeTokens,
                         .proposingSeconds = proposingSeconds,
                         .passSeconds = runSeconds - proposingSeconds});
  report.seconds = stopwatch.seconds();

  stats_.draftedTokens += guesses;
  stats_.acceptedTokens += accepted;
  stats_.steps += batch_.empty() ? 0 : 1;
  stats_.stepSeconds += report.seconds;
  stats_.prefillTokens += report.prefillTokens;
  stats_.decodeTokens += report.decodeTokens;
  return report;
}

PrefixCache::Match Scheduler::match(const Generation &generation) const {
  return prefixes_ ? prefixes_->match(generation.text(), generation.reusableTokens())
                   : PrefixCache::Match();
}

SequenceLimits Scheduler::firstLimits(const Generation &generation) const {
  return {.length =
              lesser(generation.fillerTokens() + generation.unreadTokens() + kTokensReservedAhead,
                     generation.mostCachedTokens()),
          .chunk = fullBudget_.tokens};
}

bool Scheduler::start(Queue::iterator entry) {
  const bool isSeated = entry == waiting_.begin() && oldestHasSeat();
  if (!isSeated && std::ssize(running_) >= seats_ + kMostPassers)
    return false;
  Generation &generation = *entry->second;
  const SequenceLimits limits = firstLimits(generation);
  const Result<bool> hadRoom = withoutExceptions([&]() -> Result<bool> {
    const Prefix prefix =
        prefixes_ ? prefixes_->find(generation.text(), generation.reusableTokens()) : Prefix();
    if (!cache_.hasRoomFor(limits, prefix))
      return false;
    const int64_t seenLength = match(generation).seen;
    ATTN_ASSIGN(auto sequence, cache_.open(limits, prefix));
    if (generation.fillerTokens() > 0)
      ATTN_TRY(executor_.fillCache(*sequence, generation.fillerTokens(), running_.size()));
    if (generation.fillerTokens() == 0 && prefixes_)
      sequence->wantSnapshotsAt(PrefixCache::snapshotPoints(generation.promptLength(), seenLength));
    stats_.cachedTokens += generation.start(std::move(sequence), seenLength);
    return true;
  });
  if (!hadRoom)
    generation.endWith(hadRoom.error());
  else if (!*hadRoom)
    return false;
  running_.insert(waiting_.extract(entry));
  return true;
}

void Scheduler::share(const Generation &generation, bool isClosing) {
  if (!prefixes_ || generation.shareableTokens() == 0)
    return;
  PrefixCache::Text text = generation.text();
  text.tokens = text.tokens.first(generation.shareableTokens());
  // Later prompts are likely to go on from where this one ended, from where it parted from earlier
  // ones, or from the end of its answer.
  const std::array resumePoints = {generation.promptLength(), generation.seenLength(),
                                   isClosing ? std::ssize(text.tokens) : 0};
  asMemoryAllows([&] { prefixes_->insert(generation.sequence(), text, resumePoints); });
}

void Scheduler::close(Queue &from, Queue::iterator entry, Queue &to) {
  share(*entry->second, true);
  if (speculator_)
    asMemoryAllows([&] { speculator_->forget(entry->first, entry->second->text()); });
  entry->second->closeSequence();
  to.insert(from.extract(entry));
}

void Scheduler::deliverEnded() {
  if (prefixes_)
    prefixes_->trim();
  // First, so that whoever hears of a request's end finds it in the statistics.
  stats_.runningRequests = std::ssize(running_);
  stats_.waitingRequests = std::ssize(waiting_);
  stats_.activeKvBytes = cache_.activeBytes();
  stats_.reusableKvBytes = cache_.bytesInUse() - cache_.activeBytes();
  {
    const std::lock_guard lock(sharedMutex_);
    publishedStats_ = stats_;
  }
  while (!ended_.empty()) {
    ended_.extract(ended_.begin()).mapped()->deliver();
    --unfinished_;
  }
}

} // namespace attnrt
