#pragma once

#include "runtime/support/utf8.h"

#include <array>
#include <cstdint>

// Byte-level BPE spells each byte as a visible character: itself if it is one in Latin-1, and
// otherwise the next free one from U+0100.
namespace attnrt::text {

inline constexpr auto kCharacterOfByte = [] {
  std::array<char32_t, 256> characters = {};
  char32_t next = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = visible ? byte : next++;
  }
  return characters;
}();

/// -1 for a character outside the alphabet.
inline constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, kCharacterOfByte[0xAD] + 1> bytes = {};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte)
    bytes[kCharacterOfByte[byte]] = static_cast<int16_t>(byte);
  return bytes;
}();

inline std::string spellInByteAlphabet(std::string_view bytes) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (const unsigned char byte : bytes)
    appendUtf8(text, kCharacterOfByte[byte]);
  return text;
}

} // namespace attnrt::text
