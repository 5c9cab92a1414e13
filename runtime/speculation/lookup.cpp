#include "runtime/speculation/lookup.h"

#include "runtime/support/arithmetic.h"

#include <algorithm>
#include <array>
#include <bit>

namespace attnrt {
namespace {

/// The lengths of the runs that are indexed.
constexpr std::array<int64_t, 4> kRunLengths = {1, 2, 4, 8};
constexpr size_t kSlotsPerToken = 2 * kRunLengths.size();

/// The odds to start from, for a match of at least this length.
struct Grade {
  int64_t length;
  double chance;
};
constexpr std::array<Grade, 9> kGrades = {{{1, 0.15},
                                           {2, 0.3},
                                           {3, 0.45},
                                           {4, 0.55},
                                           {5, 0.65},
                                           {7, 0.75},
                                           {10, 0.85},
                                           {16, 0.9},
                                           {32, 0.95}}};

/// No row is cheap enough for a guess less likely than this.
constexpr double kLeastChance = 0.02;

} // namespace

int32_t &RepeatFinder::slot(std::span<const int32_t> text, int64_t end, int64_t length) {
  auto hash = static_cast<uint64_t>(length);
  for (const int32_t token : text.subspan(end - length, length))
    hash = (std::rotl(hash, 26) ^ static_cast<uint32_t>(token)) * 0x9E3779B97F4A7C15U;
  return ends_[(hash >> 32) & (ends_.size() - 1)];
}

RepeatFinder::Repeat RepeatFinder::find(std::span<const int32_t> text) {
  const int64_t size = std::ssize(text);
  if (text.size() * kSlotsPerToken > ends_.size()) {
    ends_.assign(std::bit_ceil(text.size() * kSlotsPerToken), 0);
    indexed_ = 0;
  }
  while (indexed_ + 1 < size) {
    ++indexed_;
    for (const int64_t length : kRunLengths)
      if (length <= indexed_)
        slot(text, indexed_, length) = static_cast<int32_t>(indexed_);
  }

  Repeat best;
  const auto consider = [&](int64_t next) {
    int64_t length = 0;
    while (length < lesser(next, kLongestMatch) &&
           text[next - length - 1] == text[size - length - 1])
      ++length;
    if (length > best.length)
      best = {next, length};
  };
  // A copy that is under way goes on, though its last few tokens may have occurred again since.
  if (distance_ > 0)
    consider(size - distance_);
  for (const int64_t length : kRunLengths)
    if (length <= size)
      consider(slot(text, size, length));
  if (best.length > 0)
    distance_ = size - best.next;
  return best;
}

Lookup::Lookup() {
  for (const Grade &grade : kGrades)
    odds_.insert(odds_.end(), 2, Odds(grade.chance));
}

void Lookup::propose(std::span<Proposal> proposals, const Prices &) {
  for (Proposal &proposal : proposals) {
    if (proposal.most == 0 || !proposal.guesses.empty())
      continue;
    const std::span<const int32_t> text = proposal.text.tokens;
    const auto [next, length] = finders_[proposal.request].find(text);
    // What follows the match may run into the guesses themselves.
    const std::span<const int32_t> period = text.subspan(next);
    double chance = 1;
    for (int64_t i = 0; length > 0 && i < proposal.most && chance > kLeastChance; ++i) {
      const auto grade =
          std::ranges::upper_bound(kGrades, length + i, {}, &Grade::length) - kGrades.begin() - 1;
      Odds &odds = odds_[2 * grade + (proposal.sampling->isGreedy() ? 1 : 0)];
      proposal.guesses.push_back({period[i % std::ssize(period)], &odds});
      chance *= odds.chance();
    }
  }
}

} // namespace attnrt
