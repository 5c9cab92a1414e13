#pragma once

#include "runtime/engine/kv_cache.h"

#include <algorithm>
#include <list>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace attnrt {

/// Whether a token leaves the same keys in the cache when it is decoded as when it is in a prompt.
bool decodesAsItPrefills(std::span<const Kernel> program);

/// Keeps sequences' pages for later ones that begin with the same tokens.
///
/// It is a trie with a node for each whole page, and a leaf for each text that ends within one.
/// Tokens are compared, never hashed, and a node is used whole or not at all: how much a prompt
/// reuses then cannot confirm another's text a token at a time.
///
/// The least recently used node goes first whenever the KV cache needs room, so what is kept here
/// never holds up a sequence.
class PrefixCache {
public:
  using Tokens = std::span<const int32_t>;

  /// Texts with different salts share nothing.
  struct Text {
    Tokens tokens;
    std::string_view salt;
  };

  /// trim() keeps pages that no sequence uses within `idleLimitBytes`. `cache` must outlive this.
  PrefixCache(KvCache &cache, int64_t idleLimitBytes);
  PrefixCache(const PrefixCache &) = delete;
  PrefixCache &operator=(const PrefixCache &) = delete;
  ~PrefixCache();

  /// How many of the first tokens, up to `most`, are in its nodes, and how many of those can be
  /// continued from: whole summary blocks, with the window before their end.
  struct Match {
    int64_t seen = 0;
    int64_t usable = 0;
  };
  Match match(const Text &text, int64_t most) const;
  /// The pages of the usable ones.
  Prefix find(const Text &text, int64_t most) const;

  /// Keeps a sequence's pages for `text`, which is its first tokens. Of sliding layers it keeps
  /// only the windows before the positions `resumePoints`, as far as the sequence still has them.
  void insert(const Sequence &sequence, const Text &text, std::span<const int64_t> resumePoints);
  /// Also keeps partly filled pages in proportion to the whole ones.
  void trim();

private:
  struct Node;
  using Nodes = std::list<Node>;
  using Ends = std::list<Nodes::iterator>;

  struct InOrder {
    bool operator()(Tokens a, Tokens b) const { return std::ranges::lexicographical_compare(a, b); }
  };
  using Children = std::map<Tokens, Nodes::iterator, InOrder>;
  using Roots = std::map<std::string, Children, std::less<>>; // by salt

  struct Node {
    std::vector<int32_t> tokens; // fewer than a page's only in a leaf
    Roots::iterator root;
    Children *siblings = nullptr;
    Children children;
    std::vector<PageId> tokenPages; // [layers]; a sliding layer may have none
    /// [layers]: the page that holds the summaries up to this node's last token.
    std::vector<PageId> summaryPages;
    Ends::iterator end; // its place in ends_

    bool isWhole() const { return std::ssize(tokens) == kPageEntries; }
  };

  struct Path {
    std::vector<const Node *> nodes; // [pages]
    int64_t length = 0;
  };

  /// The one with the most tokens that `page` begins with, or null.
  static const Node *longestIn(const Children &children, Tokens page);
  Path follow(const Text &text, int64_t most) const;
  int64_t usableLength(const Path &path) const;
  /// The sibling with these tokens, which it adds if there is none, and moves to before `place`.
  Nodes::iterator touch(Roots::iterator root, Children &siblings, Tokens tokens,
                        Nodes::iterator place);
  bool isWorthKeeping(const KvCache::Layer &layer, int64_t page,
                      std::span<const int64_t> resumePoints) const;
  void erase(Nodes::iterator leaf);
  bool evictOldest();

  KvCache &cache_;
  const int64_t idleLimitBytes_;
  /// Prefixes end at multiples of this.
  int64_t block_ = 1;
  Roots roots_;
  /// The most recently used first. A node is before its children, so the last is a leaf.
  Nodes nodes_;
  /// Those that are not whole, in the same order.
  Ends ends_;
};

} // namespace attnrt
