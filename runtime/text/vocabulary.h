#pragma once

#include "runtime/text/schema.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace attnrt::text {

/// The model's tokens, read in place. Each lookup checks the entries that it follows, so that
/// loading need not visit them all.
class Vocabulary {
public:
  /// How far from its hash a token may lie.
  static constexpr uint32_t kMaxProbes = 256;

  static uint32_t hash(std::string_view spelling) {
    uint64_t state = 0xCBF29CE484222325;
    for (const unsigned char byte : spelling)
      state = (state ^ byte) * 0x100000001B3;
    return static_cast<uint32_t>(state ^ state >> 32);
  }

  static Result<Vocabulary> load(const fb::Vocabulary &tables) {
    Vocabulary vocabulary;
    const std::span<const uint8_t> bytes = view(tables.bytes());
    vocabulary.bytes_ = {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
    vocabulary.starts_ = view(tables.starts());
    vocabulary.slots_ = view(tables.slots());
    if (vocabulary.starts_.empty() || vocabulary.idLimit() > kMaxIds ||
        !std::has_single_bit(vocabulary.slots_.size()))
      return damaged("the vocabulary has an impossible size");
    return vocabulary;
  }

  int32_t idLimit() const { return static_cast<int32_t>(starts_.size() - 1); }

  /// Empty if there is no such token.
  std::string_view spelling(int32_t id) const {
    if (id < 0 || id >= idLimit() || starts_[id] > starts_[id + 1] ||
        starts_[id + 1] > bytes_.size())
      return {};
    return {bytes_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }

  size_t longestSpelling() const {
    size_t longest = 0;
    for (int32_t id = 0; id < idLimit(); ++id)
      longest = std::max(longest, spelling(id).size());
    return longest;
  }

  std::optional<int32_t> find(std::string_view text) const {
    const uint32_t home = hash(text);
    for (uint32_t probe = 0; probe < kMaxProbes && !text.empty(); ++probe) {
      const int32_t id = slots_[(home + probe) & (slots_.size() - 1)];
      if (id < 0)
        break;
      if (spelling(id) == text)
        return id;
    }
    return std::nullopt;
  }

private:
  std::string_view bytes_;
  std::span<const uint32_t> starts_;
  std::span<const int32_t> slots_;
};

} // namespace attnrt::text
