#pragma once

#include "attnrt/result.h"
#include "runtime/backend/backend.h"
#include "runtime/engine/page_pool.h"

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace attnrt {

class KvCache;

using PageId = int32_t;
inline constexpr PageId kNoPage = -1;

/// One layer's pages, in the order of a BlockTable.
struct LayerPages {
  std::vector<PageId> tokens; // kNoPage behind a window; of a recurrent layer, by StatePage
  std::vector<PageId> summaries;
};

/// Pages that hold a sequence's first tokens already. It has no reference to them, so it lasts only
/// until the cache next gives out a page.
struct Prefix {
  /// A multiple of every layer's summary block, since a running sum cannot be rewound.
  int64_t length = 0;
  std::vector<LayerPages> layers; // none if the length is 0
  /// The tokens in the states of recurrent layers, which have one page each.
  int64_t statePosition = 0;
};

/// The most that a sequence will ask of the cache, until it reserves more.
struct SequenceLimits {
  int64_t length = 0; // tokens in all
  int64_t chunk = 0;  // tokens in one step
};

/// One sequence's pages. Destroying it returns them, and its reservation, to the cache.
class Sequence {
public:
  Sequence(const Sequence &) = delete;
  Sequence &operator=(const Sequence &) = delete;
  ~Sequence();

  /// Tokens stored so far, which is the next token's position.
  int64_t length() const { return length_; }
  const SequenceLimits &limits() const { return limits_; }
  const LayerPages &pages(size_t layer) const { return layers_[layer].pages; }
  int64_t bytesInUse() const { return bytesInUse_; }
  int64_t peakBytes() const { return peakBytes_; }

  /// Raises its limit to `length` tokens, if the cache has room.
  bool reserve(int64_t length);

  /// Before a step: frees the pages now behind a window, and provides some for `count` more tokens.
  Status prepare(int64_t count);
  /// [cache layers], valid until the next prepare().
  const BlockTable *tables() const { return tables_.data(); }
  /// After the step: counts those tokens.
  void advance(int64_t count);

  /// Lets cutBack() take back the tokens from position `first` on. They, and any step that has
  /// some, must be no more than a chunk and than kTrailEntries. Said again after each cutBack(), it
  /// holds.
  void makeTentative(int64_t first) { firstTentative_ = first; }
  /// How many may be tentative at once.
  int64_t mostTentative() const;
  /// Keeps the first `length` tokens, all but tentative ones among them.
  void cutBack(int64_t length);
  bool wasCutBack() const { return wasCutBack_; }

  /// Between steps, `before` is the present state.
  const StatePositions &statePositions() const { return state_; }
  /// A step that passes over some of these multiples of kStateBlock leaves a snapshot of the
  /// recurrent layers at the one that is listed first, if the cache has room for it.
  void wantSnapshotsAt(std::vector<int64_t> positions) { snapshotPoints_ = std::move(positions); }
  std::span<const int64_t> snapshotPoints() const { return snapshotPoints_; }
  /// Gives back the last step's snapshot, and the room for it.
  void dropSnapshot();

private:
  friend class KvCache;

  struct Layer {
    LayerPages pages;
    std::vector<std::byte *> tokenAddresses;
    std::vector<std::byte *> summaryAddresses;
    int64_t firstKept = 0; // token pages before it have been freed
  };

  /// A layer's pages of one kind.
  struct Table {
    std::vector<PageId> &ids;
    std::vector<std::byte *> &addresses;
    size_t layer;
    int sizeClass;
    bool ofSummaries = false;
  };

  Sequence(KvCache &cache, const SequenceLimits &limits);
  Table tokenTable(size_t layer);
  Table summaryTable(size_t layer);
  Status adopt(const Prefix &prefix);
  Status makeLastPagePrivate(const Table &table);
  Status prepareStates(int64_t length);
  /// Puts a new page there in each recurrent layer.
  Status takeStatePages(StatePage place);
  Status grow(const Table &table, int64_t count);
  void shrink(const Table &table, int64_t count);
  /// Replaces an entry. Either page may be kNoPage.
  void put(const Table &table, size_t index, PageId page);

  KvCache &cache_;
  SequenceLimits limits_;
  std::vector<Layer> layers_;
  std::vector<BlockTable> tables_;
  int64_t length_ = 0;
  int64_t firstTentative_ = INT64_MAX;
  bool wasCutBack_ = false;
  StatePositions state_;
  std::vector<int64_t> snapshotPoints_;
  int64_t bytesInUse_ = 0;
  int64_t peakBytes_ = 0;
};

/// The paged cache of keys, values, block summaries and recurrent states.
///
/// A sequence reserves what it can need up to its limits, so that no step finds the cache full. A
/// reservation is only a number: pages are taken as tokens arrive.
///
/// Pages are counted references. Only the sequence that took a page writes to it, and only after
/// what it has shared, so others may read the earlier entries and need a copy only to append.
class KvCache {
public:
  struct Layer {
    CacheLayer shape;
    int tokenClass = 0;
    int summaryClass = 0;

    /// The first token page that the query at this position sees.
    int64_t firstVisiblePage(int64_t position) const;
    int64_t mostTokenPages(const SequenceLimits &limits) const;
    int64_t summaryPages(int64_t length) const;
  };

  /// The backend must outlive the cache.
  KvCache(std::span<const CacheLayer> layers, const Backend &backend, int64_t limitBytes);
  KvCache(const KvCache &) = delete;
  KvCache &operator=(const KvCache &) = delete;

  std::span<const Layer> layers() const { return layers_; }
  /// The indices of those that are recurrent.
  std::span<const size_t> recurrentLayers() const { return recurrentLayers_; }

  /// What a sequence reserves if it shares nothing. One that needs more than limitBytes() can never
  /// run.
  int64_t bytesNeeded(const SequenceLimits &limits) const;
  static int64_t bytesNeeded(const CacheLayer &shape, const PageSizes &sizes,
                             const SequenceLimits &limits);
  /// Pages of the prefix that other sequences use are reserved once for all of them.
  bool hasRoomFor(const SequenceLimits &limits, const Prefix &prefix) const;

  /// The cache must outlive the sequence.
  Result<std::unique_ptr<Sequence>> open(const SequenceLimits &limits, const Prefix &prefix = {});

  /// References from outside any sequence, which no reservation covers. Both accept kNoPage.
  void retain(PageId page);
  void release(PageId page);
  /// While the cache is full, it calls this to have some of those released. False if none is left.
  void setReclaimer(std::function<bool()> reclaim) { reclaim_ = std::move(reclaim); }

  int64_t limitBytes() const { return limitBytes_; }
  int64_t unreservedBytes() const { return limitBytes_ - reservedBytes_; }
  /// All pages, and those of them that sequences use.
  int64_t bytesInUse() const { return pool_.bytesInUse(); }
  int64_t activeBytes() const { return activeBytes_; }
  int64_t peakBytes() const { return pool_.peakBytes(); }

private:
  friend class Sequence;

  struct Page {
    std::byte *address = nullptr;
    int sizeClass = 0;
    int32_t references = 0;
    int32_t sequences = 0; // how many of the references are theirs
    /// Its sequences leave it at different times, so each must reserve it for itself.
    bool slides = false;
    PageId nextUnused = kNoPage;
  };

  bool isFull(int sizeClass) const;
  /// A page without references yet.
  Result<PageId> take(int sizeClass, bool slides);
  /// Counts one more or one fewer sequence that uses the page.
  void countUser(Page &page, int change);

  const Backend &backend_;
  std::vector<Layer> layers_;
  std::vector<size_t> recurrentLayers_;
  int64_t stateBytes_ = 0; // a page of each of those
  PagePool pool_;
  std::vector<Page> pages_; // [PageId]
  PageId firstUnused_ = kNoPage;
  std::function<bool()> reclaim_ = [] { return false; };
  int64_t limitBytes_ = 0;
  int64_t reservedBytes_ = 0;
  int64_t activeBytes_ = 0;
  int64_t sequences_ = 0;
};

} // namespace attnrt
