#include "runtime/engine/prefix_cache.h"

#include "runtime/backend/operands.h"
#include "runtime/support/arithmetic.h"

#include <iterator>
#include <utility>

namespace attnrt {
namespace {

/// A partly filled page may save a single token, so there are at most this many more of them than
/// of whole ones.
constexpr size_t kSpareEnds = 32;

/// A chat's next prompt drops the last few tokens of this one, and another question about a
/// document more. So snapshots lie this far before a prompt's end, and ever so many times as far.
constexpr int64_t kNearestSnapshot = 16;
constexpr int64_t kSnapshotSpacing = 32;
static_assert(kPageEntries % kStateBlock == 0);

int64_t commonLength(std::span<const int32_t> a, std::span<const int32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::span<const int32_t> pageOf(std::span<const int32_t> tokens, int64_t page) {
  const auto rest = tokens.subspan(page * kPageEntries);
  return rest.first(lesser(std::ssize(rest), kPageEntries));
}

bool phasesAgree(const Moba &moba) {
  return moba.prefill.topK == moba.decode.topK &&
         (moba.prefill.topK == 0 || moba.prefill.denseBelow == moba.decode.denseBelow);
}

bool phasesAgree(const Sketch &sketch) {
  return sketch.prefillKeys == sketch.keys && sketch.prefillDenseBelow == sketch.denseBelow;
}

bool phasesAgree(const kernel::Attention &attention) {
  return attention.prefillKernel == attention.decodeKernel && phasesAgree(attention.moba) &&
         phasesAgree(attention.sketch);
}

} // namespace

bool decodesAsItPrefills(std::span<const Kernel> program) {
  return std::ranges::all_of(program, [](const Kernel &launched) {
    if (const kernel::Attention *attention = attentionOf(launched))
      return phasesAgree(*attention);
    return std::visit(
        [](const auto &each) {
          if constexpr (requires { each.moba; })
            return phasesAgree(each.moba);
          else if constexpr (requires { each.sketch; })
            return phasesAgree(each.sketch);
          else
            return true;
        },
        launched);
  });
}

PrefixCache::PrefixCache(KvCache &cache, int64_t idleLimitBytes)
    : cache_(cache), idleLimitBytes_(idleLimitBytes) {
  for (const KvCache::Layer &layer : cache.layers())
    block_ = greater(block_, layer.shape.summaryBlock); // all are powers of two
  cache_.setReclaimer([this] { return evictOldest(); });
}

PrefixCache::~PrefixCache() {
  while (evictOldest()) {
  }
  cache_.setReclaimer([] { return false; });
}

const PrefixCache::Node *PrefixCache::longestIn(const Children &children, Tokens page) {
  // Any that begins the page also begins the last child that is not after the page.
  for (auto after = children.upper_bound(page); after != children.begin();
       after = children.upper_bound(page)) {
    const auto &[tokens, child] = *std::prev(after);
    page = page.first(commonLength(page, tokens));
    if (page.size() == tokens.size())
      return &*child;
  }
  return nullptr;
}

PrefixCache::Path PrefixCache::follow(const Text &text, int64_t most) const {
  Path path;
  const auto root = roots_.find(text.salt);
  if (root == roots_.end())
    return path;
  for (const Children *children = &root->second; path.length < most && !children->empty();) {
    const Node *node = longestIn(*children, pageOf(text.tokens, std::ssize(path.nodes)));
    if (node == nullptr)
      break;
    path.nodes.push_back(node);
    path.length = lesser(path.length + std::ssize(node->tokens), most);
    children = &node->children;
  }
  return path;
}

int64_t PrefixCache::attendableLength(const Path &path, int64_t most) const {
  const std::span<const KvCache::Layer> layers = cache_.layers();
  int64_t usable = roundDown(most, block_);
  // Each missing page that the next query would see moves the end to before that page.
  for (int64_t page = ceilDiv(usable, kPageEntries) - 1; page >= 0; --page)
    for (size_t i = 0; i < layers.size() && page * kPageEntries < usable; ++i)
      if (path.nodes[page]->tokenPages[i] == kNoPage && !layers[i].shape.isRecurrent() &&
          page >= layers[i].firstVisiblePage(usable))
        usable = roundDown(page * kPageEntries, block_);
  return usable;
}

int64_t PrefixCache::usableLength(const Path &path) const {
  if (cache_.recurrentLayers().empty())
    return attendableLength(path, path.length);
  for (int64_t page = std::ssize(path.nodes) - 1; page >= 0; --page)
    if (const std::optional<Snapshot> &snapshot = path.nodes[page]->snapshot) {
      const int64_t length = attendableLength(path, lesser(path.length, (page + 1) * kPageEntries));
      if (length >= snapshot->position && length > page * kPageEntries)
        return length;
    }
  return 0;
}

PrefixCache::Match PrefixCache::match(const Text &text, int64_t most) const {
  const Path path = follow(text, most);
  return {.seen = path.length, .usable = usableLength(path)};
}

Prefix PrefixCache::find(const Text &text, int64_t most) const {
  const Path path = follow(text, most);
  Prefix prefix = {.length = usableLength(path)};
  const int64_t pages = ceilDiv(prefix.length, kPageEntries);
  for (size_t i = 0; i < cache_.layers().size() && pages > 0; ++i) {
    const KvCache::Layer &layer = cache_.layers()[i];
    LayerPages &own = prefix.layers.emplace_back();
    if (layer.shape.isRecurrent()) {
      own.tokens = {path.nodes[pages - 1]->tokenPages[i]};
      prefix.statePosition = path.nodes[pages - 1]->snapshot.value_or(Snapshot()).position;
      continue;
    }
    own.tokens.assign(pages, kNoPage);
    for (int64_t page = layer.firstVisiblePage(prefix.length); page < pages; ++page)
      own.tokens[page] = path.nodes[page]->tokenPages[i];
    // Of the nodes that a summary page spans, only the last has all its blocks.
    for (int64_t next = 1; next <= layer.summaryPages(prefix.length); ++next)
      own.summaries.push_back(
          path.nodes[lesser(next * layer.shape.summaryBlock, pages) - 1]->summaryPages[i]);
  }
  return prefix;
}

PrefixCache::Nodes::iterator PrefixCache::touch(Roots::iterator root, Children &siblings,
                                                Tokens tokens, Nodes::iterator place) {
  if (const auto found = siblings.find(tokens); found != siblings.end()) {
    const Nodes::iterator node = found->second;
    nodes_.splice(place, nodes_, node);
    if (!node->isWhole())
      ends_.splice(ends_.begin(), ends_, node->end);
    return node;
  }
  const std::vector<PageId> none(cache_.layers().size(), kNoPage);
  // These join the others once nothing can fail.
  Nodes added;
  NodeList addedEnds;
  const auto node = added.insert(added.end(), {.tokens = {tokens.begin(), tokens.end()},
                                               .root = root,
                                               .siblings = &siblings,
                                               .tokenPages = none,
                                               .summaryPages = none});
  if (!node->isWhole())
    node->end = addedEnds.insert(addedEnds.end(), node);
  siblings.emplace(node->tokens, node);
  nodes_.splice(place, added);
  ends_.splice(ends_.begin(), addedEnds);
  return node;
}

bool PrefixCache::isWorthKeeping(const KvCache::Layer &layer, int64_t page,
                                 std::span<const int64_t> resumePoints) const {
  return layer.shape.window == 0 || std::ranges::any_of(resumePoints, [&](int64_t point) {
           // From a little earlier too: the next prompt often changes this one's last few tokens.
           const int64_t earliest =
               roundDown(greater(point - kPageEntries, 0), greater(block_, kPageEntries));
           return page >= layer.firstVisiblePage(earliest) && page * kPageEntries < point;
         });
}

std::vector<int64_t> PrefixCache::snapshotPoints(int64_t promptLength, int64_t seen) {
  std::vector<int64_t> points = {roundDown(seen, kPageEntries)};
  for (int64_t back = kNearestSnapshot; 2 * back <= promptLength; back *= kSnapshotSpacing)
    points.push_back(roundDown(promptLength - back, kPageEntries));
  return points;
}

void PrefixCache::keepStates(Nodes::iterator node, const Sequence &sequence, int64_t length) {
  if (!node->snapshot) {
    const StatePositions &state = sequence.statePositions();
    const bool isPresent = length >= state.before;
    if (!isPresent && length != state.snapshot)
      return;
    node->snapshot = {.position = isPresent ? state.before : state.snapshot,
                      .place = snapshots_.insert(snapshots_.begin(), node)};
    for (const size_t i : cache_.recurrentLayers())
      cache_.retain(node->tokenPages[i] =
                        sequence.pages(i).tokens[isPresent ? kStateBefore : kStateSnapshot]);
  }
  node->snapshot->lastUse = insertions_;
  snapshots_.splice(snapshots_.begin(), snapshots_, node->snapshot->place);
}

void PrefixCache::dropSnapshot(Node &node) {
  if (!node.snapshot)
    return;
  for (const size_t i : cache_.recurrentLayers())
    cache_.release(std::exchange(node.tokenPages[i], kNoPage));
  snapshots_.erase(node.snapshot->place);
  node.snapshot.reset();
}

void PrefixCache::insert(const Sequence &sequence, const Text &text,
                         std::span<const int64_t> resumePoints) {
  const auto keep = [&](PageId &slot, PageId page) {
    if (slot == kNoPage)
      cache_.retain(slot = page);
  };
  const std::span<const KvCache::Layer> layers = cache_.layers();
  if (text.tokens.empty())
    return;
  const auto root = roots_.try_emplace(std::string(text.salt)).first;
  Children *siblings = &root->second;
  auto place = nodes_.begin();
  ++insertions_;
  for (int64_t page = 0; page * kPageEntries < std::ssize(text.tokens); ++page) {
    const auto node = touch(root, *siblings, pageOf(text.tokens, page), place);
    siblings = &node->children;
    place = std::next(node);
    node->lastUse = insertions_;
    const int64_t length = page * kPageEntries + std::ssize(node->tokens);
    if (!cache_.recurrentLayers().empty() &&
        std::ranges::count(resumePoints, length) +
                std::ranges::count(sequence.snapshotPoints(), length) >
            0)
      keepStates(node, sequence, length);
    for (size_t i = 0; i < layers.size(); ++i) {
      if (layers[i].shape.isRecurrent())
        continue;
      const LayerPages &pages = sequence.pages(i);
      if (node->tokenPages[i] == kNoPage && isWorthKeeping(layers[i], page, resumePoints))
        keep(node->tokenPages[i], pages.tokens[page]);
      if (const int64_t block = layers[i].shape.summaryBlock; block > 0)
        keep(node->summaryPages[i], pages.summaries[page / block]);
    }
  }
}

void PrefixCache::erase(Nodes::iterator leaf) {
  dropSnapshot(*leaf);
  for (const std::vector<PageId> *pages : {&leaf->tokenPages, &leaf->summaryPages})
    for (const PageId page : *pages)
      cache_.release(page);
  leaf->siblings->erase(leaf->tokens);
  if (leaf->root->second.empty())
    roots_.erase(leaf->root);
  if (!leaf->isWhole())
    ends_.erase(leaf->end);
  nodes_.erase(leaf);
}

bool PrefixCache::evictOldest() {
  if (nodes_.empty())
    return false;
  Node *stalest = snapshots_.empty() ? nullptr : &*snapshots_.back();
  if (stalest != nullptr && stalest->snapshot && stalest->snapshot->lastUse < nodes_.back().lastUse)
    dropSnapshot(*stalest);
  else
    erase(std::prev(nodes_.end()));
  return true;
}

void PrefixCache::trim() {
  while (ends_.size() > kSpareEnds + (nodes_.size() - ends_.size()))
    erase(ends_.back());
  while (cache_.bytesInUse() - cache_.activeBytes() > idleLimitBytes_ && evictOldest()) {
  }
}

} // namespace attnrt
