#pragma once

#include "runtime/format/types.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// GGUF's tensor types. A row of a quantised one is a run of blocks.
namespace attnc::gguf {

inline constexpr int kGroupColumns = 16;

/// The one form that every block is unpacked to. A column's value is scale * level + offset, where
/// its type gives the level of its code.
struct Group {
  float scale = 0;
  float offset = 0;
  std::array<uint8_t, kGroupColumns> codes;
};

struct TensorType {
  uint32_t id = 0;
  std::string_view name;
  /// Of a block; 0 if the type is not read.
  int columns = 0;
  int bytes = 0;
  /// What a plan stores it as. An unrotated type has the same codes and levels, and two groups make
  /// one of its blocks.
  std::optional<attnrt::WeightType> packing;
  /// Writes a block's groups. Null unless the type is quantised.
  void (*unpack)(const uint8_t *block, Group *groups) = nullptr;
  /// For a type that becomes q8, whose levels are its codes less this.
  int zero = 0;
};

/// Null if GGUF has no such type.
const TensorType *findType(uint32_t id);
const TensorType *findType(std::string_view name);

/// Those that are read, for a message.
std::string listTypes();

} // namespace attnc::gguf
