#pragma once

#include "attnrt/task.h"
#include "runtime/support/json_field.h"

#include <span>
#include <string_view>
#include <variant>

// Every option of a request, once. JSON, flags, C and Python all go through this table.
namespace attnrt {

enum class OptionKind : uint8_t {
  /// generation_config.json may give its default.
  Checkpoint,
  Generation,
  /// Shapes the reply, so a server has no flag for it.
  Reply,
  /// Only for messages.
  Chat,
  /// Only for a server's clients; it has no flag.
  Protocol
};

enum class OptionType : uint8_t {
  Switch,
  Integer,
  Number,
  Text,
  Texts,
  Ids,
  Object,
  TextOrObject,
  Array
};

/// For the JSON of a request from the program's own user.
inline constexpr JsonLimits kRequestLimits = {
    .maxBytes = int64_t{512} << 20, .maxValues = int64_t{32} << 20, .keepLongIntegers = true};

using OptionRange = JsonField::Range<double>;

/// An end of a range, as far as 64 bits reach.
inline int64_t wholeBound(double bound) {
  return bound >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(bound);
}

/// What an option's reader is given.
struct OptionValue {
  const JsonField &field; // of the option's type
  OptionRange range;

  int64_t integer() const { return field.integer({wholeBound(range.min), wholeBound(range.max)}); }
  float number() const { return static_cast<float>(field.number(range)); }
};

struct RequestOption {
  using Reader = void (*)(const OptionValue &, RequestOptions &);

  /// In JSON and Python. Its flag has hyphens for underscores.
  std::string_view name;
  OptionKind kind;
  OptionType type;
  /// The field that it sets, whose initialiser is its default, or else what reads it.
  std::variant<float Sampling::*, int32_t Sampling::*, Reader> target;
  std::string_view help;
  /// Of a number, or of each that it holds.
  OptionRange range = {};
  /// For a server's clients, where OpenAI's is narrower.
  std::optional<OptionRange> clientRange;
  /// Other programs' names for it.
  std::initializer_list<std::string_view> aliases;
  /// Its flags, if the name does not give them. One that begins with ! turns a switch off.
  std::string_view flags;
  /// It does nothing to a greedy choice.
  bool needsTemperature = false;
  /// Its flag names a file that holds the text.
  bool flagNamesFile = false;
};

/// In the order in which they are read.
std::span<const RequestOption> requestOptions();
/// By its name or an alias. Null if there is none.
const RequestOption *findOption(std::string_view name);

/// Reads the options that `object` has. Mistakes are recorded in its document.
void readOptions(const JsonField &object, RequestOptions &options, bool fromClient = false);

/// The settings that a checkpoint may give, by name; and the other way round.
Json checkpointOptions(const Sampling &sampling);
Sampling readCheckpointOptions(const JsonField &object);
/// Names the first setting that is out of its range.
Status checkRanges(const Sampling &sampling);

} // namespace attnrt
