#pragma once

#include "runtime/jinja/value.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// Python's str methods on valid UTF-8, in linear time and within the budget.
namespace attnrt::jinja {

int64_t countCharacters(std::string_view text);
/// Where that character starts, or the text's size if there are fewer.
size_t offsetOfCharacter(std::string_view text, int64_t index);
void forEachCharacter(std::string_view text, const std::function<void(char32_t)> &visit);

/// Byte offsets, or npos.
size_t findFirst(std::string_view text, std::string_view part);
size_t findLast(std::string_view text, std::string_view part);

bool isSpace(char32_t character);

enum class Side : uint8_t { Left, Right, Both };

/// Strips white space, or any of `characters`.
std::string_view strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters = {});

/// A piece points into the text.
using PieceVisitor = std::function<void(std::string_view)>;

/// Splits at runs of white space, or at `separator`, which is not empty; at most `limit` times
/// unless that is negative. Pieces come from the given side first.
void split(std::string_view text, std::optional<std::string_view> separator, int64_t limit,
           Side side, const PieceVisitor &visit);
void splitLines(std::string_view text, bool keepEnds, const PieceVisitor &visit);

Value replace(const Value &text, std::string_view from, const Value &to, int64_t limit = -1);

/// Marked safe. What is so already stays as it is.
Value escapeHtml(const Value &text);

} // namespace attnrt::jinja
