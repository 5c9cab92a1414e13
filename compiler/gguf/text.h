#pragma once

#include "compiler/gguf/container.h"
#include "compiler/support/warnings.h"
#include "runtime/format/plan_generated.h"

namespace attnc::gguf {

/// The file's tokenizer, chat templates, stop ids and sampling defaults.
attnrt::Result<attnrt::fb::TextT> readText(const Contents &contents, int64_t vocabSize,
                                           const Warn &warn);

} // namespace attnc::gguf
