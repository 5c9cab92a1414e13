#include "runtime/speculation/prediction_layers.h"

#include "runtime/plan/limits.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/stopwatch.h"

#include <algorithm>

namespace attnrt {
namespace {

/// While a request gets no guesses, the layers read its hidden states this many at a time.
constexpr int64_t kMostUnread = 16;
static_assert(kMostUnread + 2 * limits::kPredictors <= kTrailEntries);
/// A pass with no more tokens for each sequence takes about as long as one with a single token.
constexpr size_t kFewTokens = 4;

/// Of a text of this many tokens: the positions that have their token for a layer.
int64_t positionsOf(int64_t tokens, size_t layer) {
  return tokens - static_cast<int64_t>(layer) - 1;
}

} // namespace

PredictionLayers::PredictionLayers(const LoadedModel &model,
                                   std::vector<std::unique_ptr<SideModel>> layers)
    : model_(model), stateSize_(model.plan->info().stateSize), layers_(std::move(layers)) {}

PredictionLayers::Reader PredictionLayers::open(const PrefixCache::Text &text, int64_t reused) {
  Reader reader;
  for (const auto &layer : layers_) {
    const Prefix prefix = layer->find(text, reused);
    reader.push_back({layer->open(prefix.length + 1, prefix), prefix.length, prefix.length});
    if (!reader.back().sequence)
      return {};
  }
  // What a layer has found is not run again, and so gives the next one no states.
  for (size_t layer = reader.size() - 1; layer > 0; --layer)
    if (!fill(reader, layer, reader[layer - 1].settled, text.tokens.first(text.tokens.size() - 1)))
      return {};
  return reader;
}

void PredictionLayers::append(Track &track, int64_t first, std::span<const float> states) const {
  const int64_t held = (track.settled - first) * stateSize_ + std::ssize(track.states);
  track.states.insert(track.states.end(), states.begin() + lesser(held, std::ssize(states)),
                      states.end());
}

void PredictionLayers::settle(Track &track, int64_t length) const {
  length = std::clamp(length, track.settled, track.sequence->length());
  track.sequence->cutBack(length);
  track.states.resize((track.known - track.settled) * stateSize_);
  track.states.erase(track.states.begin(),
                     track.states.begin() + (length - track.settled) * stateSize_);
  track.settled = length;
}

bool PredictionLayers::read(Reader &reader, size_t layer, Tokens tokens) {
  Track &track = reader[layer];
  const bool hasNext = layer + 1 < reader.size();
  const int64_t end = lesser(track.known, positionsOf(std::ssize(tokens), layer));
  while (track.settled < end) {
    const int64_t first = track.settled;
    const int64_t count = lesser(end - first, layers_[layer]->options().chunk);
    SequenceStep step = {.sequence = track.sequence.get(),
                         .tokens = tokens.subspan(first + layer + 1, count),
                         .outputs = 0,
                         .wantsStates = hasNext,
                         .givenStates = std::span(track.states).first(count * stateSize_)};
    if (!track.sequence->reserve(first + count))
      return false;
    layers_[layer]->run({&step, 1});
    if (!step.status)
      return false;
    settle(track, first + count);
    if (hasNext) {
      append(reader[layer + 1], first, step.states);
      reader[layer + 1].known = greater(reader[layer + 1].known, track.settled);
    }
  }
  return !hasNext || read(reader, layer + 1, tokens);
}

bool PredictionLayers::fill(Reader &reader, size_t layer, int64_t end, Tokens tokens) {
  Track &track = reader[layer];
  while (track.known < end) {
    track.known = lesser(end, track.known + layers_[layer]->options().chunk);
    track.states.resize((track.known - track.settled) * stateSize_);
    if (!read(reader, layer, tokens))
      return false;
  }
  return true;
}

void PredictionLayers::follow(RequestId request, const PrefixCache::Text &text,
                              const SequenceStep &step) {
  const int64_t size = std::ssize(text.tokens);
  const int64_t first = step.firstPosition;
  const int64_t stored = step.sequence->length();
  if (step.states.empty() || stored > size) // a benchmark's filler is no part of the text
    return;
  const auto [entry, isNew] = readers_.try_emplace(request);
  Reader reader = isNew ? open(text, first) : std::exchange(entry->second, {});
  // The last token is left for the pass that guesses.
  const Tokens tokens = text.tokens.first(size - 1);
  if (reader.empty() || !fill(reader, 0, first, tokens))
    return;
  append(reader[0], first, step.states.first((stored - first) * stateSize_));
  reader[0].known = stored;

  const bool isPrompt = step.phase == Phase::Prefill;
  const auto lags = [&](const Track &track) {
    return stored - track.settled > kMostUnread + std::ssize(reader);
  };
  if ((isPrompt || std::ranges::any_of(reader, lags)) && !read(reader, 0, tokens))
    return;
  for (size_t layer = 0; isPrompt && layer < reader.size(); ++layer) {
    Track &track = reader[layer];
    const int64_t shared =
        stored < size - 1 ? roundDown(track.settled, kPageEntries) : track.settled;
    layers_[layer]->share(*track.sequence, {text.tokens.first(shared), text.salt});
    track.states.shrink_to_fit();
  }
  entry->second = std::move(reader);
}

void PredictionLayers::forget(RequestId request, const PrefixCache::Text &text) {
  if (const auto entry = readers_.extract(request); entry && !entry.mapped().empty()) {
    Reader &reader = entry.mapped();
    if (layers_[0]->options().prefixCacheBytes && read(reader, 0, text.tokens))
      for (size_t layer = 0; layer < reader.size(); ++layer)
        layers_[layer]->share(*reader[layer].sequence,
                              {text.tokens.first(reader[layer].settled), text.salt});
  }
  for (const auto &layer : layers_)
    layer->trim();
}

void PredictionLayers::propose(std::span<Proposal> proposals, const Prices &prices) {
  if (!pacer_.start(prices))
    return;
  std::vector<Chain> chains;
  chains.reserve(proposals.size());
  std::vector<Chain *> going;
  for (Proposal &proposal : proposals) {
    const auto entry = readers_.find(proposal.request);
    if (proposal.most == 0 || isNearlySure(proposal) || entry == readers_.end() ||
        entry->second.empty())
      continue;
    const Track &track = entry->second.front();
    if (track.known == std::ssize(proposal.text.tokens) - 1 && track.settled < track.known)
      going.push_back(&chains.emplace_back(
          Chain{&proposal, std::exchange(entry->second, {}), *proposal.sampling}));
  }

  for (size_t depth = 0; !going.empty(); ++depth) {
    runPass(going, depth);
    pacer_.keepWorthwhile(going, [](const Chain *chain) {
      return std::ssize(chain->guessed) < chain->proposal->most ? chain->chance : 0;
    });
  }

  // Even a right guess is run again, with the model's hidden state in the place of a predicted one.
  for (Chain &chain : chains) {
    for (size_t layer = 0; layer < chain.reader.size(); ++layer)
      settle(chain.reader[layer], positionsOf(std::ssize(chain.proposal->text.tokens), layer));
    readers_.at(chain.proposal->request) = std::move(chain.reader);
  }
}

SequenceStep PredictionLayers::nextStep(Chain &chain, size_t layer) const {
  const Track &track = chain.reader[layer];
  const Tokens text = chain.proposal->text.tokens;
  const int64_t first = track.sequence->length();
  chain.input.clear();
  for (size_t i = first + layer + 1; i < text.size() + chain.guessed.size(); ++i)
    chain.input.push_back(i < text.size() ? text[i] : chain.guessed[i - text.size()]);
  track.sequence->makeTentative(greater(positionsOf(std::ssize(text), layer), track.settled));
  // Without room the step fails.
  static_cast<void>(track.sequence->reserve(first + std::ssize(chain.input)));
  return {.sequence = track.sequence.get(),
          .tokens = chain.input,
          .phase = Phase::Decode,
          .wantsStates = true,
          .givenStates = std::span(track.states).subspan((first - track.settled) * stateSize_)};
}

void PredictionLayers::runPass(std::span<Chain *const> chains, size_t depth) {
  const size_t layer = std::min(depth, layers_.size() - 1);
  const SideModel::Options &options = layers_[layer]->options();
  const Stopwatch stopwatch;
  batch_.clear();
  for (Chain *chain : chains)
    batch_.push_back(nextStep(*chain, layer));
  for (size_t first = 0, end = 0; first < batch_.size(); first = end) {
    int64_t room = options.chunk - std::ssize(batch_[end++].tokens);
    while (end < batch_.size() && std::cmp_less(end - first, options.logitRows) &&
           std::ssize(batch_[end].tokens) <= room)
      room -= std::ssize(batch_[end++].tokens);
    layers_[layer]->run(std::span(batch_).subspan(first, end - first));
    for (size_t i = first; i < end; ++i) {
      if (batch_[i].status) {
        passOn(*chains[i], layer, batch_[i]);
        guess(*chains[i], batch_[i].logits);
      } else {
        chains[i]->reader.clear();
        chains[i]->chance = 0;
      }
    }
  }
  if (std::ranges::all_of(chains, [](Chain *chain) { return chain->input.size() <= kFewTokens; }))
    pacer_.recordPass(stopwatch.seconds());
}

void PredictionLayers::passOn(Chain &chain, size_t layer, const SequenceStep &step) const {
  if (layer + 1 == chain.reader.size()) {
    append(chain.reader[layer], step.sequence->length(), step.states.last(stateSize_));
    return;
  }
  Track &next = chain.reader[layer + 1];
  append(next, step.firstPosition, step.states);
  next.known = greater(next.known, positionsOf(std::ssize(chain.proposal->text.tokens), layer));
}

void PredictionLayers::guess(Chain &chain, std::span<const float> logits) {
  std::vector<Guess> &guesses = chain.proposal->guesses;
  const size_t place = chain.guessed.size();
  const Draw draw = sampler_.draw(logits.first(model_.drawableLimit), chain.sampling);
  const bool hasOther = place < guesses.size();
  const bool agrees = hasOther && guesses[place].token == draw.token;
  Odds &odds = (place < layers_.size() ? nearOdds_ : farOdds_).of(draw, agrees, chain.sampling);
  pacer_.recordGuess(odds);
  if (hasOther && !agrees && guesses[place].odds->chance() > odds.chance()) {
    chain.chance = 0;
    return;
  }
  if (!agrees)
    guesses.resize(place + 1);
  guesses[place] = {draw.token, &odds};
  chain.guessed.push_back(draw.token);
  chain.sampling.append(draw.token);
  chain.chance *= odds.chance();
}

} // namespace attnrt
