#include "runtime/speculation/draft_model.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/stopwatch.h"
#include "runtime/support/utf8.h"

#include <algorithm>

namespace attnrt {
namespace {

/// Others' guesses are read while they are this likely.
constexpr double kLeastHintChance = 0.2;
/// Reading this many tokens takes about the time that guessing one saves.
constexpr int64_t kTokensReadPerGuess = 16;

} // namespace

Status checkSameVocabulary(const Model &draft, const Model &target) {
  const ModelInfo &ours = draft.info();
  const ModelInfo &theirs = target.info();
  const auto differs = [&](const std::string &how) {
    return fail("the draft {} has another vocabulary than {}: {}; use a smaller model of the same "
                "family",
                ours.path, theirs.path, how);
  };
  for (const ModelInfo *each : {&ours, &theirs})
    if (each->embedding)
      return fail("{} is an embedding model, and a draft is for generating text; leave it out",
                  each->path);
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
    : model_(std::move(model)), side_(std::move(executor), options) {}

void DraftModel::propose(std::span<Proposal> proposals, const Prices &prices) {
  if (!pacer_.start(prices))
    return;
  startChains(proposals);
  while (!batch_.empty()) {
    const auto isShort = [](const SequenceStep &step) { return step.tokens.size() <= 2; };
    const bool isTypical = std::ranges::all_of(batch_, isShort);
    const Stopwatch stopwatch;
    runPass();
    if (isTypical)
      pacer_.recordPass(stopwatch.seconds());

    batch_.clear();
    pacer_.keepWorthwhile(chains_, [](const Chain &chain) {
      return std::ssize(chain.reader->guessed) < chain.proposal->most ? chain.chance : 0;
    });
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
  const Prefix prefix = side_.find(proposal.text, size - 1);
  if (proposal.remaining * kTokensReadPerGuess < size - prefix.length)
    return false;
  if (std::unique_ptr<Sequence> opened = side_.open(length, prefix))
    reader = {.sequence = std::move(opened), .settled = prefix.length};
  return reader.sequence != nullptr;
}

/// A reader that is further behind than the step has room for only catches up.
void DraftModel::startChains(std::span<Proposal> proposals) {
  chains_.clear();
  batch_.clear();
  int64_t room = side_.options().chunk;
  int64_t logitRows = side_.options().logitRows;
  for (Proposal &proposal : proposals) {
    if (room == 0 || logitRows == 0 || proposal.most == 0 || isNearlySure(proposal))
      continue;
    Reader &reader = readers_[proposal.request];
    if (reader.failed || !makeRoom(reader, proposal))
      continue;
    proposal.most = lesser(proposal.most, reader.sequence->mostTentative());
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

void DraftModel::runPass() {
  for (const Chain &chain : chains_)
    chain.reader->sequence->makeTentative(std::ssize(chain.proposal->text.tokens));
  side_.run(batch_);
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
      side_.share(*reader.sequence,
                  {text.tokens.first(roundDown(reader.settled, kPageEntries)), text.salt});
    if (step.outputs == 0)
      chain.chance = 0;
    else
      extend(chain, step);
  }
}

void DraftModel::extend(Chain &chain, const SequenceStep &step) {
  Reader &reader = *chain.reader;
  std::vector<Guess> &guesses = chain.proposal->guesses;
  const int64_t vocabulary = model_->info.vocabSize;
  for (int64_t row = 0; row < step.outputs; ++row) {
    const Draw draw =
        sampler_.draw(step.logits.subspan(row * vocabulary, model_->drawableLimit), chain.sampling);
    const int32_t token = draw.token;
    const size_t place = reader.guessed.size();
    const bool hasHint = place < guesses.size() && guesses[place].token == token;
    Odds &odds = odds_.of(draw, hasHint, chain.sampling);
    if (!hasHint)
      guesses.resize(place + 1);
    guesses[place] = {token, &odds};
    reader.guessed.push_back(token);
    chain.sampling.append(token);
    chain.chance *= odds.chance();
    pacer_.recordGuess(odds);
    if (!hasHint)
      break;
  }
  // The last guess is not in the sequence, nor should be any hint from there on.
  reader.sequence->cutBack(reader.settled + std::ssize(reader.guessed) - 1);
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

void DraftModel::forget(RequestId request, const PrefixCache::Text &text) {
  if (const auto entry = readers_.extract(request); entry && entry.mapped().sequence)
    side_.share(*entry.mapped().sequence, {text.tokens.first(entry.mapped().settled), text.salt});
  side_.trim();
}

} // namespace attnrt
