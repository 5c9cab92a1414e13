#pragma once

#include "runtime/calls/answer_parser.h"
#include "runtime/grammar/rules.h"
#include "runtime/support/json.h"

// The grammar of reasoning and calls: the texts that AnswerParser reads.
namespace attnrt::grammar {

struct Tool {
  std::string name;
  /// The schema of its arguments.
  const Json *parameters = nullptr;
  bool isStrict = false;
  /// Where the request has the schema, for errors.
  std::string path;
};

/// What comes before the answer proper. Empty if nothing does.
std::string reasoningGrammar(const AnswerSyntax &syntax);
/// What then comes before a text that has a grammar of its own. Likewise.
std::string beforeTextGrammar(const AnswerSyntax &syntax);

/// Where calls start, for these tools.
std::vector<AnswerSyntax::Trigger> triggersFor(const AnswerStyle &style,
                                               const std::vector<Tool> &tools);

/// Text with none of the triggers.
std::string noCallGrammar(const AnswerSyntax &syntax,
                          const std::vector<AnswerSyntax::Trigger> &triggers);

/// Calls of these tools, after any text unless they come alone; in that case there is at least one.
/// Fills in the syntax's argument types. Throws a Refusal.
std::string callGrammar(AnswerSyntax &syntax, const std::vector<Tool> &tools, bool allowsSeveral);

} // namespace attnrt::grammar
