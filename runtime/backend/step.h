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

/// A recurrent layer's page holds its state after a multiple of this many tokens, and a journal
/// with an entry for each token since. A page is only ever appended to: a later state goes to
/// another. So a step can be cut back or run twice, and a page can be shared.
inline constexpr int64_t kStateBlock = 16;
/// A block of settled tokens, and as many that may be cut back.
inline constexpr int64_t kJournalEntries = 2 * kStateBlock;

/// The token pages of a recurrent layer.
enum StatePage : uint8_t { kStateBefore, kStateAfter, kStateSnapshot, kStatePages };

/// How many tokens are in the state of each of those.
struct StatePositions {
  /// The journal has the rest up to the step's first. At 0 the state is zero, and is not stored.
  int64_t before = 0;
  /// The step leaves this state, and the journal from there on. If it equals `before`, the two
  /// pages are one.
  int64_t after = 0;
  /// One between the two that it leaves as well, without a journal; 0 for none.
  int64_t snapshot = 0;
};

enum class Phase : uint8_t { Prefill, Decode };

/// One sequence's pages in one cache layer. They cover the step's new tokens, and are given to
/// kernels uncleared.
struct BlockTable {
  /// Position p is in tokenPages[p / kPageEntries]; null once that page is behind the window.
  /// A recurrent layer's are indexed by StatePage.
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
  StatePositions state;
};

class Collectives;

struct Step {
  std::span<const int32_t> tokens;         // [T], each below the vocabulary's size
  std::span<const int32_t> positions;      // [T]
  std::span<const int32_t> outputRows;     // [R], the tokens whose logits are wanted
  std::span<const StepSequence> sequences; // in token order, none empty
  Collectives *collectives = nullptr;      // in a sharded plan
};

/// The most that any step will hold, for a backend that sets its memory aside in advance.
struct StepLimits {
  int64_t tokens = 0; // and so sequences
  int64_t outputs = 0;
  int64_t context = 0; // a sequence's length
  /// Steps of as many tokens and outputs give each tensor the same address and shape.
  bool ragged = false;
};

/// As in Sampling. The noise depends on the last two.
struct RandomDraw {
  float temperature = 0;
  int32_t topK = 0;
  float topP = 1;
  float minP = 0;
  uint64_t seed = 0;
  int64_t position = 0;
};

/// Asks for a token from a row of logits: at a temperature of 0 the largest, the lowest of equals.
struct WantedPick {
  int64_t row = 0;
  int64_t limit = 0;               // ids from here on are never picked,
  std::span<const int32_t> banned; // nor are these, which are sorted
  RandomDraw draw;
};

} // namespace attnrt
