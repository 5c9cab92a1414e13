#pragma once

#include "runtime/text/compile_fields.h"

namespace attnrt::text {

using StepList = std::vector<std::unique_ptr<fb::StepT>>;

template <class Operation>
void addStep(StepList &steps, Operation operation) {
  steps.push_back(std::make_unique<fb::StepT>());
  steps.back()->operation.Set(std::move(operation));
}

/// Reads the normaliser, pre-tokenizer, post-processor and decoder of a tokenizer.json, and lowers
/// them to the few steps that the runtime has.
Status compileSteps(const JsonField &root, fb::TokenizerT &tokenizer);

} // namespace attnrt::text
