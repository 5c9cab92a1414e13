#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace attnrt {

/// The fixed texts around a model's calls. Two calls read:
///
///     opening NAME afterName ARGUMENTS between NAME afterName ARGUMENTS closing
struct CallFormat {
  /// For arguments that are not a JSON object. Each reads:
  ///
  ///     beforeKey KEY beforeText TEXT afterValue    or    beforeKey KEY beforeJson JSON afterValue
  struct Tags {
    std::string beforeKey;
    std::string beforeText;
    std::string beforeJson;
    std::string afterValue;

    /// What no text may hold: afterValue without its last spaces.
    std::string_view endOfValue() const;
  };

  std::string opening;
  /// If it is empty, the name ends at a `{` or a `<`.
  std::string afterName;
  /// Empty if a turn has only one call.
  std::string between;
  std::string closing;
  std::optional<Tags> tags;
  /// If not empty, the arguments are an object without spaces or escapes. Its keys are bare, and
  /// its strings stand between two of these.
  std::string quote;
  /// A colon and a number stand between NAME and afterName.
  bool isNumbered = false;
  /// A model that is only told of the format may start with the first call's object.
  bool mayStartBare = false;

  /// The tag that the opening starts with. Empty if it is bare JSON.
  std::string_view marker() const;
  /// With placeholders, for a system message.
  std::string example() const;

  /// For templates that show no call: one in each pair of tags, or an array in one pair.
  static CallFormat taggedObjects();
  static CallFormat taggedArray();
  /// As a template writes it for channels. Their model may write the header in other ways.
  static CallFormat addressed();
};

struct ReasoningTags {
  std::string opening;
  std::string closing;
};

/// What a chat template's model writes beside plain text.
struct AnswerStyle {
  std::optional<ReasoningTags> reasoning;
  /// Nothing if the template shows calls in a way that is not understood.
  std::optional<CallFormat> calls;
  /// See channels.h.
  bool inChannels = false;
};

/// All of it but the calls, from a template's source.
AnswerStyle findAnswerStyle(std::string_view source);

/// What a template made of one conversation, with different answers at its end.
struct CallProbe {
  static constexpr std::string_view kText = "qztext";
  static constexpr std::string_view kName = "qzname";
  static constexpr std::string_view kId = "qzid00001";
  static constexpr std::string_view kArguments = R"({"qzfirst": "qzvalue", "qzsecond": 90210})";

  /// With the answer kText.
  std::string plain;
  /// With calls of those parts: two if it takes several, since some templates close only those.
  /// Where ids have to name their tools, they are numbered from 0.
  std::string calling;
  size_t calls = 2;
};

std::optional<CallFormat> readCallFormat(const CallProbe &probe);

} // namespace attnrt
