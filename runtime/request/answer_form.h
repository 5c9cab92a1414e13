#pragma once

#include "attnrt/task.h"
#include "runtime/calls/call_format.h"
#include "runtime/grammar/constraint.h"

namespace attnrt {

/// Gives a task its constraint and its syntax, as far as the options call for them. `style` is the
/// chat template's, and empty for a plain prompt.
Status shapeAnswer(Task &task, const RequestOptions &options, const AnswerStyle &style,
                   const Model &model, const grammar::Compiler &compiler);

} // namespace attnrt
