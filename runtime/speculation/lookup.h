#pragma once

#include "runtime/speculation/proposer.h"

#include <unordered_map>

namespace attnrt {

/// Finds where a growing text's end has occurred before, in constant time for each token.
class RepeatFinder {
public:
  static constexpr int64_t kLongestMatch = 32;

  /// The `length` tokens before `next` are the text's last, as far as kLongestMatch counts.
  struct Repeat {
    int64_t next = 0;
    int64_t length = 0;
  };
  /// `text` begins with that of the last call. The length is 0 if it finds nothing.
  Repeat find(std::span<const int32_t> text);

private:
  int32_t &slot(std::span<const int32_t> text, int64_t end, int64_t length);

  /// By the hash of a few tokens, where they last ended. A collision only loses a place.
  std::vector<int32_t> ends_;
  int64_t indexed_ = 0;  // the last end in it
  int64_t distance_ = 0; // back to the last repeat
};

/// Guesses that a request goes on as it did where its last tokens occurred before, in the prompt or
/// the answer. The longer that match, the better the odds.
class Lookup final : public Proposer {
public:
  Lookup();

  void propose(std::span<Proposal> proposals, const Prices &prices) override;
  void forget(RequestId request, const PrefixCache::Text &) override { finders_.erase(request); }

private:
  std::unordered_map<RequestId, RepeatFinder> finders_;
  std::vector<Odds> odds_; // [grades of length][sampled, greedy]
};

} // namespace attnrt
