#pragma once

#include "runtime/chat/dialogue.h"
#include "runtime/chat/habits.h"

// Rewrites what a template would fail on or leave out, and nothing else.
namespace attnrt::chat {

Status fit(Dialogue &dialogue, const Habits &habits);

/// The part of `fit` for tools, calls and their results.
void fitCalls(Dialogue &dialogue, const Habits &habits);

/// Any content as one string: parts on lines of their own, and data as JSON.
std::string textOf(const Json &content);
/// Adds a paragraph to a message.
void appendText(Turn &turn, std::string_view text);

} // namespace attnrt::chat
