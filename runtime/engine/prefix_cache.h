#pragma once

#include "runtime/engine/kv_cache.h"

#include <algorithm>
#include <list>
#include <map>
#include <optional>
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
///
/// Recurrent layers can go on only from a node that has a snapshot of their states. Those are
/// large, so few nodes have one, and it ages on its own while its node is used for longer texts.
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
  /// continued from: whole summary blocks, with the window before their end and a snapshot.
  struct Match {
    int64_t seen = 0;
    int64_t usable = 0;
  };
  Match match(const Text &text, int64_t most) const;
  /// The pages of the usable ones.
  Prefix find(const Text &text, int64_t most) const;

  /// Keeps a sequence's pages for `text`, which is its first tokens. Of sliding layers it keeps
  /// only the windows before the positions `resumePoints`, as far as the sequence still has them.
  /// Of recurrent layers it keeps the states at those and at the sequence's snapshot points.
  void insert(const Sequence &sequence, const Text &text, std::span<const int64_t> resumePoints);
  /// The snapshot points for a prompt of which `seen` tokens are in the nodes, the best first.
  static std::vector<int64_t> snapshotPoints(int64_t promptLength, int64_t seen);
  /// Also keeps partly filled pages in proportion to the whole ones.
  void trim();

private:
  struct Node;
  using Nodes = std::list<Node>;
  using NodeList = std::list<Nodes::iterator>;

  struct InOrder {
    bool operator()(Tokens a, Tokens b) const { return std::ranges::lexicographical_compare(a, b); }
  };
  using Children = std::map<Tokens, Nodes::iterator, InOrder>;
  using Roots = std::map<std::string, Children, std::less<>>; // by salt

  /// It serves for any length from `position` to its node's end.
  struct Snapshot {
    int64_t position = 0;
    int64_t lastUse = 0;
    NodeList::iterator place; // in snapshots_
  };

  struct Node {
    std::vector<int32_t> tokens; // fewer than a page's only in a leaf
    Roots::iterator root;
    Children *siblings = nullptr;
    Children children;
    /// [layers]. A sliding layer may have none, and a recurrent one has only a snapshot's.
    std::vector<PageId> tokenPages;
    /// [layers]: the page that holds the summaries up to this node's last token.
    std::vector<PageId> summaryPages;
    NodeList::iterator end; // its place in ends_
    int64_t lastUse = 0;
    std::optional<Snapshot> snapshot;

    bool isWhole() const { return std::ssize(tokens) == kPageEntries; }
  };

  struct Path {
    std::vector<const Node *> nodes; // [pages]
    int64_t length = 0;
  };

  /// The one with the most tokens that `page` begins with, or null.
  static const Node *longestIn(const Children &children, Tokens page);
  Path follow(const Text &text, int64_t most) const;
  /// The longest length up to `most` whose blocks are whole and whose windows are there.
  int64_t attendableLength(const Path &path, int64_t most) const;
  int64_t usableLength(const Path &path) const;
  /// The sibling with these tokens, which it adds if there is none, and moves to before `place`.
  Nodes::iterator touch(Roots::iterator root, Children &siblings, Tokens tokens,
                        Nodes::iterator place);
  bool isWorthKeeping(const KvCache::Layer &layer, int64_t page,
                      std::span<const int64_t> resumePoints) const;
  /// Gives the node, which ends at `length`, a snapshot if the sequence has one that serves.
  void keepStates(Nodes::iterator node, const Sequence &sequence, int64_t length);
  void dropSnapshot(Node &node);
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
  NodeList ends_;
  /// Those with snapshots, the most recently used snapshot first.
  NodeList snapshots_;
  int64_t insertions_ = 0; // the clock of lastUse
};

} // namespace attnrt
