#include "runtime/engine/kv_cache.h"

#include "runtime/plan/limits.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace attnrt {
namespace {

constexpr int64_t kPageAlignment = 64;
/// Tables of pages are allocated up front to this many entries, and grow by doubling beyond it.
constexpr int64_t kTableEntriesUpFront = 2048;

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

} // namespace

int64_t KvCache::Layer::firstVisiblePage(int64_t position) const {
  return shape.window == 0 ? 0 : greater(position - shape.window + 1, 0) / kPageEntries;
}

int64_t KvCache::Layer::mostTokenPages(const SequenceLimits &limits) const {
  if (shape.isRecurrent())
    return limits.length > kStateBlock ? 2 : 1;
  const int64_t all = ceilDiv(limits.length, kPageEntries);
  if (shape.window == 0)
    return all;
  // A step holds its own tokens and the window before the first, which may begin late in a page.
  const int64_t held = shape.window - 1 + lesser(limits.chunk, limits.length);
  return lesser(all, ceilDiv(kPageEntries - 1 + held, kPageEntries));
}

int64_t KvCache::Layer::summaryPages(int64_t length) const {
  return shape.summaryBlock == 0 ? 0 : ceilDiv(length, shape.summaryBlock * kPageEntries);
}

KvCache::KvCache(std::span<const CacheLayer> layers, const Backend &backend, int64_t limitBytes)
    : backend_(backend), limitBytes_(limitBytes) {
  for (const CacheLayer &layer : layers) {
    const PageSizes sizes = backend.pageSizes(layer);
    const PageMemory *memory = backend.pageMemory(layer);
    layers_.push_back(
        {.shape = layer,
         .tokenClass = pool_.addSize(roundUp(sizes.tokenPageBytes, kPageAlignment), memory),
         .summaryClass = pool_.addSize(roundUp(sizes.summaryPageBytes, kPageAlignment), memory)});
    if (layer.isRecurrent()) {
      recurrentLayers_.push_back(layers_.size() - 1);
      stateBytes_ += pool_.pageBytes(layers_.back().tokenClass);
    }
  }
  pages_.reserve(kTableEntriesUpFront);
}

int64_t KvCache::bytesNeeded(const CacheLayer &shape, const PageSizes &sizes,
                             const SequenceLimits &limits) {
  const Layer layer = {shape};
  // The limits of a plan keep one layer below 2^60 bytes.
  return layer.mostTokenPages(limits) * roundUp(sizes.tokenPageBytes, kPageAlignment) +
         layer.summaryPages(limits.length) * roundUp(sizes.summaryPageBytes, kPageAlignment);
}

int64_t KvCache::bytesNeeded(const SequenceLimits &limits) const {
  if (limits.length > limits::kContextLength)
    return INT64_MAX;
  int64_t total = 0;
  for (const Layer &layer : layers_) {
    const int64_t bytes = bytesNeeded(
        layer.shape, {pool_.pageBytes(layer.tokenClass), pool_.pageBytes(layer.summaryClass)},
        limits);
    if (__builtin_add_overflow(total, bytes, &total))
      return INT64_MAX;
  }
  return total;
}

bool KvCache::hasRoomFor(const SequenceLimits &limits, const Prefix &prefix) const {
  int64_t needed = bytesNeeded(limits);
  const auto discount = [&](std::span<const PageId> table, int64_t tokensInPage) {
    for (const PageId id : table.first(prefix.length / tokensInPage)) // the rest is copied
      if (id != kNoPage && pages_[id].sequences > 0 && !pages_[id].slides)
        needed -= pool_.pageBytes(pages_[id].sizeClass);
  };
  for (size_t i = 0; i < prefix.layers.size(); ++i) {
    if (!layers_[i].shape.isRecurrent())
      discount(prefix.layers[i].tokens, kPageEntries);
    if (const int64_t block = layers_[i].shape.summaryBlock; block > 0)
      discount(prefix.layers[i].summaries, block * kPageEntries);
  }
  return needed <= unreservedBytes();
}

Result<std::unique_ptr<Sequence>> KvCache::open(const SequenceLimits &limits,
                                                const Prefix &prefix) {
  if (limits.length <= prefix.length || limits.length > limits::kContextLength || limits.chunk < 1)
    return fail("cannot cache {} tokens in chunks of {}: expected {} to {} tokens, and a chunk of "
                "at least 1",
                limits.length, limits.chunk, prefix.length + 1, limits::kContextLength);
  const int64_t needed = bytesNeeded(limits);
  if (needed > limitBytes_)
    return fail(
        "a sequence of {} tokens needs {:.1f} MiB of KV cache, and there is room for {:.1f} "
        "MiB; use a shorter prompt or fewer new tokens, or compile with a smaller --kv-type",
        limits.length, mebibytes(needed), mebibytes(limitBytes_));
  if (!hasRoomFor(limits, prefix))
    return fail("a sequence of {} tokens needs {:.1f} MiB of KV cache, and other sequences leave "
                "{:.1f} MiB; run fewer at once",
                limits.length, mebibytes(needed), mebibytes(unreservedBytes()));
  std::unique_ptr<Sequence> sequence(new Sequence(*this, limits));
  ATTN_TRY(sequence->adopt(prefix));
  return sequence;
}

bool KvCache::isFull(int sizeClass) const {
  return pool_.pageBytes(sizeClass) > limitBytes_ - pool_.bytesInUse();
}

Result<PageId> KvCache::take(int sizeClass, bool slides) {
  if (firstUnused_ == kNoPage) {
    pages_.emplace_back();
    firstUnused_ = static_cast<PageId>(pages_.size() - 1);
  }
  // Reservations leave room once only sequences hold pages.
  while (isFull(sizeClass) && reclaim_()) {
  }
  Result<std::byte *> address = pool_.take(sizeClass);
  while (!address && reclaim_())
    address = pool_.take(sizeClass);
  if (!address)
    return address.error();
  const PageId id = std::exchange(firstUnused_, pages_[firstUnused_].nextUnused);
  pages_[id] = {.address = *address, .sizeClass = sizeClass, .slides = slides};
  return id;
}

void KvCache::retain(PageId page) {
  if (page != kNoPage)
    ++pages_[page].references;
}

void KvCache::release(PageId page) {
  if (page == kNoPage || --pages_[page].references > 0)
    return;
  pool_.give(pages_[page].sizeClass, pages_[page].address);
  pages_[page].nextUnused = std::exchange(firstUnused_, page);
  if (backend_.copyLog != nullptr && pool_.bytesInUse() == 0)
    *backend_.copyLog = {PageCopy()};
}

void KvCache::countUser(Page &page, int change) {
  const int64_t bytes = change * pool_.pageBytes(page.sizeClass);
  const bool hasOthers = page.sequences > (change > 0 ? 0 : 1);
  page.sequences += change;
  if (!hasOthers)
    activeBytes_ += bytes;
  else if (!page.slides)
    reservedBytes_ -= bytes;
}

Sequence::Sequence(KvCache &cache, const SequenceLimits &limits)
    : cache_(cache), limits_(limits), layers_(cache.layers_.size()), tables_(cache.layers_.size()) {
  const auto makeRoom = [](const Table &table, int64_t count) {
    table.ids.reserve(lesser(count, kTableEntriesUpFront));
    table.addresses.reserve(lesser(count, kTableEntriesUpFront));
  };
  for (size_t i = 0; i < layers_.size(); ++i) {
    makeRoom(tokenTable(i), cache.layers_[i].shape.isRecurrent()
                                ? int64_t{kStatePages}
                                : ceilDiv(limits.length, kPageEntries));
    makeRoom(summaryTable(i), cache.layers_[i].summaryPages(limits.length));
  }
  cache_.pool_.expect(cache_.sequences_ + 1);
  ++cache_.sequences_;
  cache_.reservedBytes_ += cache_.bytesNeeded(limits_);
}

Sequence::~Sequence() {
  dropSnapshot();
  for (size_t i = 0; i < layers_.size(); ++i)
    for (const Table &table : {tokenTable(i), summaryTable(i)})
      for (size_t index = 0; index < table.ids.size(); ++index)
        put(table, index, kNoPage);
  --cache_.sequences_;
  cache_.reservedBytes_ -= cache_.bytesNeeded(limits_);
}

Sequence::Table Sequence::tokenTable(size_t layer) {
  return {layers_[layer].pages.tokens, layers_[layer].tokenAddresses, layer,
          cache_.layers_[layer].tokenClass};
}

Sequence::Table Sequence::summaryTable(size_t layer) {
  return {layers_[layer].pages.summaries, layers_[layer].summaryAddresses, layer,
          cache_.layers_[layer].summaryClass, true};
}

void Sequence::put(const Table &table, size_t index, PageId page) {
  if (index == table.ids.size()) {
    table.addresses.resize(index + 1);
    table.ids.push_back(kNoPage);
  }
  const int64_t bytes = cache_.pool_.pageBytes(table.sizeClass);
  if (const PageId old = std::exchange(table.ids[index], page); old != kNoPage) {
    cache_.countUser(cache_.pages_[old], -1);
    cache_.release(old);
    bytesInUse_ -= bytes;
  }
  table.addresses[index] = page == kNoPage ? nullptr : cache_.pages_[page].address;
  if (page != kNoPage) {
    cache_.retain(page);
    cache_.countUser(cache_.pages_[page], +1);
    bytesInUse_ += bytes;
    peakBytes_ = greater(peakBytes_, bytesInUse_);
  }
}

Status Sequence::adopt(const Prefix &prefix) {
  length_ = prefix.length;
  state_ = {.before = prefix.statePosition, .after = prefix.statePosition};
  const auto share = [&](const Table &table, std::span<const PageId> pages) {
    for (size_t index = 0; index < pages.size(); ++index)
      put(table, index, pages[index]);
  };
  for (size_t i = 0; i < prefix.layers.size(); ++i) {
    share(tokenTable(i), prefix.layers[i].tokens);
    share(summaryTable(i), prefix.layers[i].summaries);
  }
  // Only now, since making room for a copy may release pages of the prefix.
  for (size_t i = 0; i < prefix.layers.size(); ++i) {
    const int64_t block = cache_.layers_[i].shape.summaryBlock;
    if (length_ % kPageEntries != 0 || cache_.layers_[i].shape.isRecurrent())
      ATTN_TRY(makeLastPagePrivate(tokenTable(i)));
    if (block > 0 && length_ % (block * kPageEntries) != 0)
      ATTN_TRY(makeLastPagePrivate(summaryTable(i)));
  }
  for (const size_t i : cache_.recurrentLayers_) {
    layers_[i].pages.tokens.resize(kStatePages, kNoPage);
    layers_[i].tokenAddresses.resize(kStatePages);
  }
  return {};
}

Status Sequence::makeLastPagePrivate(const Table &table) {
  const PageId shared = table.ids.back();
  const auto isShared = [&] { return cache_.pages_[shared].references > 1; };
  // A full cache may have no room for both; making room then leaves the page to this sequence.
  while (isShared() && cache_.isFull(table.sizeClass) && cache_.reclaim_()) {
  }
  if (!isShared())
    return {};
  ATTN_ASSIGN(const PageId copy, cache_.take(table.sizeClass, cache_.pages_[shared].slides));
  cache_.backend_.copyPage(cache_.layers_[table.layer].shape, table.addresses.back(),
                           cache_.pages_[copy].address, cache_.pool_.pageBytes(table.sizeClass));
  if (std::vector<PageCopy> *log = cache_.backend_.copyLog)
    log->push_back({static_cast<int32_t>(table.layer), table.ofSummaries, table.addresses.back(),
                    cache_.pages_[copy].address});
  put(table, table.ids.size() - 1, copy);
  return {};
}

bool Sequence::reserve(int64_t length) {
  if (length <= limits_.length)
    return true;
  const int64_t more =
      cache_.bytesNeeded({.length = length, .chunk = limits_.chunk}) - cache_.bytesNeeded(limits_);
  if (more > cache_.unreservedBytes())
    return false;
  cache_.reservedBytes_ += more;
  limits_.length = length;
  return true;
}

Status Sequence::grow(const Table &table, int64_t count) {
  while (std::ssize(table.ids) < count) {
    put(table, table.ids.size(), kNoPage); // so that a failed allocation loses no page
    const Result<PageId> page =
        cache_.take(table.sizeClass, cache_.layers_[table.layer].shape.window > 0);
    if (!page) {
      table.ids.pop_back();
      return page.error();
    }
    put(table, table.ids.size() - 1, *page);
  }
  return {};
}

void Sequence::shrink(const Table &table, int64_t count) {
  while (std::ssize(table.ids) > count) {
    put(table, table.ids.size() - 1, kNoPage);
    table.ids.pop_back();
  }
}

void Sequence::advance(int64_t count) {
  length_ += count;
  wasCutBack_ = false;
  if (state_.after == std::exchange(state_.before, state_.after))
    return;
  for (const size_t i : cache_.recurrentLayers_) {
    const Table table = tokenTable(i);
    std::swap(table.ids[kStateBefore], table.ids[kStateAfter]);
    std::swap(table.addresses[kStateBefore], table.addresses[kStateAfter]);
    put(table, kStateAfter, kNoPage);
  }
}

int64_t Sequence::mostTentative() const {
  return cache_.recurrentLayers_.empty() ? kTrailEntries - 1 : kJournalEntries - kStateBlock;
}

void Sequence::dropSnapshot() {
  if (std::exchange(state_.snapshot, 0) == 0)
    return;
  for (const size_t i : cache_.recurrentLayers_)
    put(tokenTable(i), kStateSnapshot, kNoPage);
  cache_.reservedBytes_ -= cache_.stateBytes_;
}

Status Sequence::takeStatePages(StatePage place) {
  for (const size_t i : cache_.recurrentLayers_) {
    const Table table = tokenTable(i);
    if (table.ids[place] != kNoPage)
      continue;
    ATTN_ASSIGN(const PageId page, cache_.take(table.sizeClass, true));
    put(table, place, page);
  }
  return {};
}

Status Sequence::prepareStates(int64_t length) {
  dropSnapshot();
  // The last settled token stays in the journal, so that a prompt can be run again from there.
  state_.after =
      roundDown(greater(lesser(length, firstTentative_) - 1, state_.before), kStateBlock);
  if (length - state_.after > kJournalEntries)
    return fail("a recurrent layer cannot hold {} tentative tokens", length - firstTentative_);
  ATTN_TRY(takeStatePages(kStateBefore));
  if (state_.after == state_.before) {
    for (const size_t i : cache_.recurrentLayers_) {
      put(tokenTable(i), kStateAfter, kNoPage);
      layers_[i].tokenAddresses[kStateAfter] = layers_[i].tokenAddresses[kStateBefore];
    }
    return {};
  }
  ATTN_TRY(takeStatePages(kStateAfter));

  const auto point = std::ranges::find_if(snapshotPoints_, [&](int64_t position) {
    return position > length_ && position < state_.after;
  });
  if (point == snapshotPoints_.end() || cache_.stateBytes_ > cache_.unreservedBytes())
    return {};
  cache_.reservedBytes_ += cache_.stateBytes_;
  state_.snapshot = *point;
  if (!takeStatePages(kStateSnapshot))
    dropSnapshot(); // it would only have saved time
  return {};
}

void Sequence::cutBack(int64_t length) {
  firstTentative_ = INT64_MAX;
  if (length >= length_)
    return;
  length_ = length;
  // The next token begins a block or has its trail, in a summary page that stays.
  wasCutBack_ = true;
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (cache_.layers_[i].shape.isRecurrent())
      continue; // the rest of its journal is simply overwritten
    shrink(tokenTable(i), ceilDiv(length, kPageEntries));
    shrink(summaryTable(i), cache_.layers_[i].summaryPages(length));
  }
}

Status Sequence::prepare(int64_t count) {
  if (count < 1 || count > limits_.chunk || count > limits_.length - length_)
    return fail("cannot add {} tokens to a sequence of {} that has room for {} in chunks of {}",
                count, length_, limits_.length, limits_.chunk);
  const int64_t length = length_ + count;
  for (size_t i = 0; i < layers_.size(); ++i) {
    const KvCache::Layer &layer = cache_.layers_[i];
    Layer &own = layers_[i];
    while (own.firstKept < layer.firstVisiblePage(lesser(length_, firstTentative_)))
      put(tokenTable(i), own.firstKept++, kNoPage);
    if (!layer.shape.isRecurrent())
      ATTN_TRY(grow(tokenTable(i), ceilDiv(length, kPageEntries)));
    ATTN_TRY(grow(summaryTable(i), layer.summaryPages(length)));
    tables_[i] = {.tokenPages = own.tokenAddresses.data(),
                  .summaryPages = own.summaryAddresses.data()};
  }
  return cache_.recurrentLayers_.empty() ? Status() : prepareStates(length);
}

} // namespace attnrt
