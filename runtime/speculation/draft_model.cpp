#include "runtime/speculation/draft_model.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/stopwatch.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace attnrt {
namespace {

/// The odds to start from, for a draw with at least this lead.
struct Grade {
  float lead;
  double alone;
  double withHint;
};
constexpr std::array<Grade, 8> kGrades = {{{0, 0.35, 0.5},
                                           {0.3F, 0.45, 0.6},
                                           {0.7F, 0.55, 0.7},
                                           {1.2F, 0.68, 0.8},
                                           {2, 0.8, 0.88},
                                           {3, 0.9, 0.94},
                                           {4.5F, 0.95, 0.97},
                                           {6.5F, 0.98, 0.99}}};

constexpr double kFirstChance = 0.7;
constexpr double kFirstPassShare = 0.1;
constexpr double kMemory = 1 - 1.0 / 16;
/// While it does not draft, it returns to those two at this pace, and so tries again.
constexpr double kIdleMemory = 1 - 1.0 / 256;

/// Others' guesses are read while they are this likely, and stand unread from this much on.
constexpr double kLeastHintChance = 0.2;
constexpr double kSureChance = 0.85;
/// Reading this many tokens takes about the time that guessing one saves.
constexpr int64_t kTokensReadPerGuess = 16;

double worth(const Proposal &proposal) {
  return proposal.guesses.empty() ? 0 : proposal.guesses[0].odds->chance();
}

} // namespace

Status checkSameVocabulary(const Model &draft, const Model &target) {
  const ModelInfo &ours = draft.info();
  const ModelInfo &theirs = target.info();
  const auto differs = [&](const std::string &how) {
    return fail("the draft {} has another vocabulary than {}: {}; use a smaller model of the same "
                "family",
                ours.path, theirs.path, how);
  };
  if (!ours.hasTokenizer || !theirs.hasTokenizer)
    return ours.vocabSize == theirs.vocabSize
               ? Status()
               : differs(fmt::format("{} tokens against {}", ours.vocabSize, theirs.vocabSize));
  for (int32_t id = 0; id < greater(ours.vocabSize, theirs.vocabSize); ++id)
    if (const std::string bytes = draft.tokenBytes(id); bytes != target.tokenBytes(id))
      return differs(
          fmt::format("token {} is {} against {}", id, quote(bytes), quote(target.tokenBytes(id))));
  return {};
}

DraftModel::DraftModel(std::shared_ptr<const LoadedModel> model, std::unique_ptr<Executor> executor,
                       const Options &options)
    : model_(std::move(model)), executor_(std::move(executor)), options_(options),
      cache_(model_->plan->program().layers, executor_->backend(), options.cacheBytes),
      usualChance_(kFirstChance), passShare_(kFirstPassShare) {
  if (options.prefixCacheBytes && !cache_.layers().empty())
    prefixes_.emplace(cache_, *options.prefixCacheBytes);
  for (const Grade &grade : kGrades)
    for (const double chance : {grade.alone, grade.withHint})
      odds_.insert(odds_.end(), 2, Odds(chance));
}

void DraftModel::propose(std::span<Proposal> proposals, const Prices &prices) {
  const double plainSeconds = prices.passes.seconds(prices.sequences);
  const double passPrice = prices.ofSeconds(passShare_ * plainSeconds);
  int64_t rows = 0; // that the guesses so far will add to the target's pass
  const auto guessPrice = [&](int64_t more) {
    return (prices.ofGuesses(rows + more) - prices.ofGuesses(rows)) / static_cast<double>(more);
  };
  if ((usualChance_ - guessPrice(prices.sequences)) * static_cast<double>(prices.sequences) <=
      passPrice) {
    usualChance_ = std::lerp(kFirstChance, usualChance_, kIdleMemory);
    passShare_ = std::lerp(kFirstPassShare, passShare_, kIdleMemory);
    return;
  }

  startChains(proposals);
  while (!batch_.empty()) {
    const auto isShort = [](const SequenceStep &step) { return step.tokens.size() <= 2; };
    const bool isTypical = std::ranges::all_of(batch_, isShort);
    const Stopwatch stopwatch;
    rows += runPass();
    // An interrupted pass counts for no more than twice the usual.
    if (isTypical)
      passShare_ = std::lerp(std::min(stopwatch.seconds() / plainSeconds, 2 * passShare_),
                             passShare_, kMemory);

    batch_.clear();
    const double price = guessPrice(greater(std::ssize(chains_), 1));
    const auto profit = [&](const Chain &chain) { return chain.chance * usualChance_ - price; };
    std::erase_if(chains_, [&](const Chain &chain) {
      return profit(chain) <= 0 || std::ssize(chain.reader->guessed) == chain.proposal->most;
    });
    double expected = 0;
    for (const Chain &chain : chains_)
      expected += profit(chain);
    if (expected <= passPrice)
      break;
    for (Chain &chain : chains_) {
      chain.input = {chain.reader->guessed.back()};
      batch_.push_back({.sequence = chain.reader->sequence.get(),
                        .tokens = chain.input,
                        .phase = Phase::Decode});
    }
  }
}

bool DraftModel::makeRoom(Reader &reader, const Proposal &proposal) {
  const int64_t size = std::ssize(proposal.text.tokens);
  const int64_t length = roundUp(size + kMostGuesses, kPageEntries);
  if (reader.sequence && !reader.sequence->reserve(length))
    reader = {};
  if (reader.sequence)
    return proposal.remaining * kTokensReadPerGuess >= size - reader.settled;
  const Prefix prefix = prefixes_ ? prefixes_->find(proposal.text, size - 1) : Prefix();
  const SequenceLimits limits = {.length = length, .chunk = options_.chunk};
  if (proposal.remaining * kTokensReadPerGuess < size - prefix.length ||
      !cache_.hasRoomFor(limits, prefix))
    return false;
  Result<std::unique_ptr<Sequence>> opened = cache_.open(limits, prefix);
  if (opened)
    reader = {.sequence = *std::move(opened), .settled = prefix.length};
  return reader.sequence != nullptr;
}

/// A reader that is further behind than the step has room for only catches up.
void DraftModel::startChains(std::span<Proposal> proposals) {
  chains_.clear();
  batch_.clear();
  int64_t room = options_.chunk;
  int64_t logitRows = options_.logitRows;
  for (Proposal &proposal : proposals) {
    if (room == 0 || logitRows == 0 || proposal.most == 0 || worth(proposal) >= kSureChance)
      continue;
    Reader &reader = readers_[proposal.request];
    if (reader.failed || !makeRoom(reader, proposal))
      continue;
    const std::span<const int32_t> unread = proposal.text.tokens.subspan(reader.settled);
    const int64_t count = lesser(std::ssize(unread), room);
    Chain &chain = chains_.emplace_back(Chain{.proposal = &proposal,
                                              .reader = &reader,
                                              .sampling = *proposal.sampling,
                                              .input = {unread.begin(), unread.begin() + count}});
    int64_t outputs = count == std::ssize(unread) ? 1 : 0;
    const int64_t mostHints =
        std::min({lesser(room, kTrailEntries) - count, logitRows - 1, proposal.most - 1});
    for (double chance = outputs; const Guess &hint : proposal.guesses) {
      chance *= hint.odds->chance();
      if (chance < kLeastHintChance || outputs > mostHints)
        break;
      chain.input.push_back(hint.token);
      ++outputs;
    }
    room -= std::ssize(chain.input);
    logitRows -= outputs;
    batch_.push_back({.sequence = reader.sequence.get(),
                      .tokens = chain.input,
                      .phase = count > kTrailEntries ? Phase::Prefill : Phase::Decode,
                      .outputs = outputs});
  }
}

int64_t DraftModel::runPass() {
  for (const Chain &chain : chains_)
    chain.reader->sequence->makeTentative(std::ssize(chain.proposal->text.tokens));
  executor_->run(batch_);
  int64_t added = 0;
  for (size_t i = 0; i < batch_.size(); ++i) {
    Chain &chain = chains_[i];
    Reader &reader = *chain.reader;
    const SequenceStep &step = batch_[i];
    if (!step.status) {
      reader = {.failed = true};
      chain.chance = 0;
      continue;
    }
    const PrefixCache::Text &text = chain.proposal->text;
    reader.settled = lesser(reader.sequence->length(), std::ssize(text.tokens));
    if (step.phase == Phase::Prefill)
      share(reader, {text.tokens.first(roundDown(reader.settled, kPageEntries)), text.salt});
    if (step.outputs == 0)
      chain.chance = 0;
    else
      added += extend(chain, step);
  }
  return added;
}

int64_t DraftModel::extend(Chain &chain, const SequenceStep &step) {
  Reader &reader = *chain.reader;
  std::vector<Guess> &guesses = chain.proposal->guesses;
  const int64_t vocabulary = model_->info.vocabSize;
  const size_t first = reader.guessed.size();
  for (int64_t row = 0; row < step.outputs; ++row) {
    const auto [token, lead] =
        sampler_.draw(step.logits.subspan(row * vocabulary, model_->drawableLimit), chain.sampling);
    const size_t place = reader.guessed.size();
    const bool hasHint = place < guesses.size() && guesses[place].token == token;
    const auto grade =
        std::ranges::upper_bound(kGrades, lead, {}, &Grade::lead) - kGrades.begin() - 1;
    Odds &odds = odds_[4 * grade + (hasHint ? 2 : 0) + (chain.sampling.isGreedy() ? 1 : 0)];
    if (!hasHint)
      guesses.resize(place + 1);
    guesses[place] = {token, &odds};
    reader.guessed.push_back(token);
    chain.sampling.append(token);
    chain.chance *= odds.chance();
    usualChance_ = std::lerp(odds.chance(), usualChance_, kMemory);
    if (!hasHint)
      break;
  }
  // The last guess is not in the sequence, nor should be any hint from there on.
  reader.sequence->cutBack(reader.settled + std::ssize(reader.guessed) - 1);
  return std::ssize(reader.guessed) - static_cast<int64_t>(first);
}

void DraftModel::follow(RequestId request, const PrefixCache::Text &text, const SequenceStep &) {
  const auto entry = readers_.find(request);
  if (entry == readers_.end() || entry->second.guessed.empty())
    return;
  Reader &reader = entry->second;
  // The last token drawn has to be read again, for its logits.
  const auto drawn = text.tokens.first(text.tokens.size() - 1).subspan(reader.settled);
  const int64_t right = std::ranges::mismatch(drawn, reader.guessed).in1 - drawn.begin();
  reader.settled = lesser(reader.settled + right, reader.sequence->length());
  reader.sequence->cutBack(reader.settled);
  reader.guessed.clear();
}

void DraftModel::share(const Reader &reader, const PrefixCache::Text &text) {
  if (prefixes_)
    prefixes_->insert(*reader.sequence, text, std::array{std::ssize(text.tokens)});
}

void DraftModel::forget(RequestId request, const PrefixCache::Text &text) {
  if (const auto entry = readers_.extract(request); entry && entry.mapped().sequence)
    share(entry.mapped(), {text.tokens.first(entry.mapped().settled), text.salt});
  if (prefixes_)
    prefixes_->trim();
}

} // namespace attnrt
