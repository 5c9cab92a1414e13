#pragma once

#include "runtime/text/compile_fields.h"

namespace attnrt::text {

/// Reads the normaliser, pre-tokenizer, post-processor and decoder of a tokenizer.json, and lowers
/// them to the few steps that the runtime has.
Status compileSteps(const JsonField &root, fb::TokenizerT &tokenizer);

} // namespace attnrt::text
