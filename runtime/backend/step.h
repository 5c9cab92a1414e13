#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// One step of a ragged batch, as kernels see it.
namespace attnrt {

/// Tokens in a page of keys and values, and block summaries in a page of those.
inline constexpr int64_t kPageEntries = 64;

/// The most tokens that a sequence can be cut back by.
///
/// A block's summary is a running sum. So that it can be rewound, a step of no more tokens leaves a
/// trail in the summary page: for each position p, in entry p % kTrailEntries, the sum before p.
inline constexpr int64_t kTrailEntries = 32;

enum class Phase : uint8_t { Prefill, Decode };

/// One sequence's pages in one cache layer. They cover the step's new tokens, and are given to
/// kernels uncleared.
struct BlockTable {
  /// Position p is in tokenPages[p / kPageEntries]; null once that page is behind the window.
  std::byte *const *tokenPages = nullptr;
  /// Block b's summary is in summaryPages[b / kPageEntries].
  std::byte *const *summaryPages = nullptr;
};

struct StepSequence {
  int64_t firstToken = 0; // its first row among the step's tokens
  int64_t tokenCount = 0;
  int64_t firstPosition = 0;
  Phase phase = Phase::Prefill;
  const BlockTable *tables = nullptr; // [cache layers]
  /// Its first position has been written before, so its block's sum starts from the trail.
  bool wasCutBack = false;
};

struct Step {
  std::span<const int32_t> tokens;         // [T], each below the vocabulary's size
  std::span<const int32_t> positions;      // [T]
  std::span<const int32_t> outputRows;     // [R], the tokens whose logits are wanted
  std::span<const StepSequence> sequences; // in token order, none empty
};

/// The most that any step will hold, for a backend that sets its memory aside in advance.
struct StepLimits {
  int64_t tokens = 0; // and so sequences
  int64_t outputs = 0;
  int64_t context = 0; // a sequence's length
  /// Steps of as many tokens and outputs give each tensor the same address and shape.
  bool ragged = false;
};

/// Asks for the index of a row's largest logit, the lowest of equals.
struct GreedyRow {
  int64_t row = 0;
  int64_t limit = 0;               // ids from here on are never picked,
  std::span<const int32_t> banned; // nor are these, which are sorted
};

} // namespace attnrt
