#include "runtime/text/bpe.h"

#include <algorithm>
#include <functional>

namespace attnrt::text {

BpeEncoder::BpeEncoder(const fb::Bpe &model, const Vocabulary &vocabulary,
                       std::span<const int32_t> banned)
    : model_(model), vocabulary_(vocabulary),
      banned_(banned.begin(), std::ranges::lower_bound(banned, vocabulary.idLimit())),
      mergeStarts_(view(model.merge_starts())) {
  if (const auto *merges = model.merges())
    merges_ = {reinterpret_cast<const fb::Merge *>(merges->Data()), merges->size()};
}

Status BpeEncoder::encode(std::string_view word, std::vector<int32_t> &ids, size_t mostIds) {
  if (model_.ignore_merges()) {
    if (const std::optional<int32_t> whole = vocabulary_.find(word); whole && !isBanned(*whole)) {
      ids.push_back(*whole);
      return {};
    }
  }
  if (word.size() > INT32_MAX)
    return fail("the text has a word of more than {} bytes", INT32_MAX);
  const size_t before = ids.size();
  for (size_t window = size_t{1} << 13;; window *= 4) {
    ATTN_ASSIGN(const bool agreed, encodeInWindows(word, window, ids, mostIds));
    if (agreed)
      return {};
    ids.resize(before);
  }
}

/// A run of tokens is what BPE makes of their text exactly if that holds for every two neighbours.
/// So each window begins with a token from near the end of the one before, and must find that token
/// again. If it does not, the windows are too small for these merges, and the result is false.
Result<bool> BpeEncoder::encodeInWindows(std::string_view word, size_t window,
                                         std::vector<int32_t> &ids, size_t mostIds) {
  Rest rest = {word};
  letters_.clear();
  for (int32_t sharedLetters = 0; ids.size() <= mostIds;) {
    ATTN_TRY(spell(rest, window));
    if (letters_.empty())
      break;
    applyMerges();
    const auto count = static_cast<int32_t>(letters_.size());
    const auto endOf = [&](int32_t position) {
      return symbols_[position].next < 0 ? count : symbols_[position].next;
    };
    if (sharedLetters > 0 && endOf(0) != sharedLetters)
      return false;
    const bool last = rest.text.empty();
    const int32_t settled = last ? count : count - count / 8;
    int32_t position = 0;
    for (; position < count && endOf(position) <= settled; position = endOf(position))
      ids.push_back(symbols_[position].id);
    if (last)
      break;
    if (position < count / 2) // Tokens this long leave too little progress.
      return false;
    sharedLetters = endOf(position) - position;
    letters_.erase(letters_.begin(), letters_.begin() + position);
  }
  return true;
}

/// Fills the window with a letter for each character, or for each of its bytes. Without an unknown
/// token, a character that has neither is left out.
Status BpeEncoder::spell(Rest &rest, size_t count) {
  auto &[word, waiting] = rest;
  while (!word.empty() && letters_.size() < count) {
    const std::string_view character = word.substr(0, firstCharacter(word).bytes);
    word.remove_prefix(character.size());
    if (const std::optional<int32_t> id = vocabulary_.find(character)) {
      if (waiting)
        letters_.push_back(*std::exchange(waiting, std::nullopt));
      letters_.push_back(*id);
    } else if (!(model_.byte_fallback() && spellAsBytes(character)) && model_.unknown_token()) {
      if (waiting && !model_.fuse_unknown())
        letters_.push_back(*waiting);
      waiting = vocabulary_.find(view(model_.unknown_token()));
      if (!waiting)
        return fail("the tokenizer has no token for {}, and its unk_token {} is not in its "
                    "vocabulary",
                    quote(character), quote(view(model_.unknown_token())));
    }
  }
  if (waiting && word.empty())
    letters_.push_back(*waiting);
  return {};
}

bool BpeEncoder::spellAsBytes(std::string_view character) {
  const size_t before = letters_.size();
  for (const unsigned char byte : character) {
    const std::optional<int32_t> id = vocabulary_.find(fmt::format("<0x{:02X}>", byte));
    if (!id) {
      letters_.resize(before);
      return false;
    }
    letters_.push_back(*id);
  }
  return true;
}

const fb::Merge *BpeEncoder::findMerge(int32_t left, int32_t right) const {
  if (left < 0 || size_t{1} + left >= mergeStarts_.size())
    return nullptr;
  const uint32_t begin = mergeStarts_[left];
  const uint32_t end = mergeStarts_[left + 1];
  if (begin > end || end > merges_.size())
    return nullptr;
  const auto candidates = merges_.subspan(begin, end - begin);
  const auto merge = std::ranges::lower_bound(candidates, right, {}, &fb::Merge::right);
  return merge != candidates.end() && merge->right() == right && !isBanned(merge->merged())
             ? &*merge
             : nullptr;
}

void BpeEncoder::queueMerge(int32_t position) {
  Symbol &symbol = symbols_[position];
  symbol.merge = symbol.next < 0 ? nullptr : findMerge(symbol.id, symbols_[symbol.next].id);
  if (symbol.merge) {
    queue_.push_back(uint64_t{symbol.merge->rank()} << 32 | position);
    std::ranges::push_heap(queue_, std::greater());
  }
}

void BpeEncoder::applyMerges() {
  symbols_.clear();
  for (const int32_t id : letters_) {
    const auto position = static_cast<int32_t>(symbols_.size());
    symbols_.push_back(
        {.id = id, .previous = position - 1, .next = position + 1, .merge = nullptr});
  }
  symbols_.back().next = -1;
  for (int32_t position = 0; position < std::ssize(symbols_); ++position)
    queueMerge(position);
  while (!queue_.empty()) {
    std::ranges::pop_heap(queue_, std::greater());
    const uint64_t entry = queue_.back();
    queue_.pop_back();
    const auto position = static_cast<int32_t>(entry & UINT32_MAX);
    Symbol &left = symbols_[position];
    if (!left.merge || left.merge->rank() != entry >> 32)
      continue;

    Symbol &right = symbols_[left.next];
    right.merge = nullptr;
    left.id = left.merge->merged();
    left.next = right.next;
    if (left.next >= 0)
      symbols_[left.next].previous = position;
    queueMerge(position);
    if (left.previous >= 0)
      queueMerge(left.previous);
  }
}

} // namespace attnrt::text
