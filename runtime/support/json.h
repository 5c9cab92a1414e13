#pragma once

#include "attnrt/result.h"

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

// The one way JSON enters the project. Include <nlohmann/json.hpp> to look inside a value, and test
// a value's type before taking it: that library's accessors throw.
namespace attnrt {

/// Keeps the order of keys, which chat templates print. An object is a vector: `find` and `[]` scan
/// it, and adding a key moves its members. To search a large one, use JsonField.
using Json = nlohmann::ordered_json;

struct JsonLimits {
  int64_t maxBytes = int64_t{16} << 20;
  int maxDepth = 64;
  /// Scalars, arrays and objects together; this is what bounds the parsed value's memory.
  int64_t maxValues = int64_t{4} << 20;
  /// An integer past 64 bits becomes its digits, as a binary value, and not the nearest float.
  bool keepLongIntegers = false;
};

/// Parses one JSON value, after any byte-order mark. Errors read "NAME:LINE:COLUMN: what", where
/// `firstLine` is the number of the text's first line in its file. Of two equal keys, the first
/// gives the place and the last the value, as in Python.
Result<Json> parseJson(std::string_view text, std::string_view name, const JsonLimits &limits = {},
                       int64_t firstLine = 1);

/// Reads a file of UTF-8, or of UTF-16 with a byte-order mark. NaN and Infinity become strings.
Result<Json> readJsonFile(const std::filesystem::path &path, const JsonLimits &limits = {});

/// Compact JSON, with U+FFFD for bytes that are not UTF-8.
std::string toText(const Json &value);

/// A value in a few words, for "expected X, found Y": `3.5`, `"text"`, `an array`.
std::string describeJson(const Json &value);

} // namespace attnrt
