#pragma once

#include "runtime/text/vocabulary.h"

#include <vector>

namespace attnrt::text {

/// Turns words into tokens by byte-pair merges, a window at a time, so that a long word needs no
/// more memory than a short one. It keeps its buffers from word to word, so each thread needs its
/// own.
class BpeEncoder {
public:
  /// No merge makes a token of `banned`, which is sorted.
  BpeEncoder(const fb::Bpe &model, const Vocabulary &vocabulary, std::span<const int32_t> banned);

  /// Appends the tokens of `word`, which is valid UTF-8. It may stop once there are more than
  /// `mostIds`.
  Status encode(std::string_view word, std::vector<int32_t> &ids, size_t mostIds);

private:
  /// A node of a list whose order is that of `symbols_`; -1 ends it.
  struct Symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    /// How it merges with the next symbol, if it does.
    const fb::Merge *merge;
  };

  /// What is left to spell of a word.
  struct Rest {
    std::string_view text;
    /// As in the library, an unknown token waits for the next known character: bytes may overtake
    /// it.
    std::optional<int32_t> waiting;
  };

  Result<bool> encodeInWindows(std::string_view word, size_t window, std::vector<int32_t> &ids,
                               size_t mostIds);
  Status spell(Rest &rest, size_t count);
  bool spellAsBytes(std::string_view character);
  bool isBanned(int32_t id) const { return std::ranges::binary_search(banned_, id); }
  const fb::Merge *findMerge(int32_t left, int32_t right) const;
  void queueMerge(int32_t position);
  void applyMerges();

  const fb::Bpe &model_;
  const Vocabulary &vocabulary_;
  std::span<const int32_t> banned_;
  std::span<const fb::Merge> merges_;
  std::span<const uint32_t> mergeStarts_;

  /// The window, before any merge.
  std::vector<int32_t> letters_;
  std::vector<Symbol> symbols_;
  /// A min-heap of rank << 32 | position. An entry is stale if its symbol's merge has changed.
  std::vector<uint64_t> queue_;
};

} // namespace attnrt::text
