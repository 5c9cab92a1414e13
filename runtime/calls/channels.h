#pragma once

#include <string_view>

/// OpenAI's Harmony format, in which an answer is some messages, each on a channel:
///
///                        <|channel|>analysis<|message|>REASONING<|end|>
///     <|start|>assistant<|channel|>final<|message|>TEXT
///
/// A call is a message to a tool, whose header names that before the channel or after it:
///
///     <|start|>assistant<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>JSON
namespace attnrt::channels {

inline constexpr std::string_view kStart = "<|start|>";
inline constexpr std::string_view kChannel = "<|channel|>";
inline constexpr std::string_view kConstrain = "<|constrain|>";
inline constexpr std::string_view kMessage = "<|message|>";
inline constexpr std::string_view kEnd = "<|end|>";
inline constexpr std::string_view kMarkers[] = {kStart, kChannel, kConstrain, kMessage, kEnd};

inline constexpr std::string_view kRecipient = " to=functions.";
inline constexpr std::string_view kReasoningChannel = "<|channel|>analysis";

} // namespace attnrt::channels
