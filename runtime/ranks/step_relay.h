#pragma once

#include "runtime/backend/backend.h"
#include "runtime/engine/other_ranks.h"
#include "runtime/engine/page_pool.h"
#include "runtime/ranks/message.h"

#include <map>

// Only rank 0 has a cache that knows of sequences, prefixes and limits. Another rank keeps a page
// of its own for each address that rank 0's block tables show it, and is told only what has changed
// in those tables. Both ends start afresh whenever rank 0's cache is empty, and so is cut anew.
namespace attnrt {

/// What was last sent of the tables of the recent steps' sequences. Both ends forget alike.
template <class Tables>
class RecentTables {
public:
  /// Of the sequence whose tables rank 0 has at that address.
  Tables &of(const void *key) {
    Entry &entry = entries_[key];
    entry.lastStep = step_;
    return entry.tables;
  }

  void endStep() {
    constexpr int64_t kKeptSteps = 64;
    std::erase_if(entries_,
                  [&](const auto &entry) { return entry.second.lastStep + kKeptSteps < step_; });
    ++step_;
  }

private:
  struct Entry {
    Tables tables;
    int64_t lastStep = 0;
  };

  std::map<const void *, Entry> entries_;
  int64_t step_ = 0;
};

/// [layers][token pages, summary pages]
using PageLists = std::vector<std::vector<std::byte *>>;

/// One entry of those.
struct PageChange {
  int32_t list;
  int32_t index;
  std::byte *page;
};

class StepSender {
public:
  /// Both must outlive it. It has the backend log its copies of pages.
  StepSender(std::span<const CacheLayer> layers, Backend &backend);
  StepSender(const StepSender &) = delete;
  StepSender &operator=(const StepSender &) = delete;

  void write(const StepOrder &order, MessageWriter &message);

private:
  std::span<const CacheLayer> layers_;
  std::vector<PageCopy> copies_;
  std::vector<PageChange> changes_;
  RecentTables<PageLists> sent_;
};

class StepReceiver {
public:
  /// Both must outlive it.
  StepReceiver(std::span<const CacheLayer> layers, const Backend &backend);

  /// Makes the copies of pages that come before the step. The result is valid until the next call.
  Result<StepOrder> read(MessageReader &message);

private:
  struct Tables {
    PageLists own;
    std::vector<BlockTable> tables;
  };

  Result<std::byte *> ownPage(size_t list, std::byte *theirs);
  void dropPages();
  Status readTables(MessageReader &message, StepSequence &sequence);

  std::span<const CacheLayer> layers_;
  const Backend &backend_;
  PagePool pool_;
  std::vector<int> sizeClasses_; // [lists]
  /// By their address and our size class, since what is one size to them may be two here.
  std::map<std::pair<std::byte *, int>, std::byte *> pages_;
  RecentTables<Tables> received_;

  std::vector<int32_t> tokens_;
  std::vector<int32_t> positions_;
  std::vector<int32_t> outputRows_;
  std::vector<StepSequence> sequences_;
  std::vector<float> givenStates_;
  std::vector<PageCopy> copies_;
  std::vector<PageChange> changes_;
};

} // namespace attnrt
