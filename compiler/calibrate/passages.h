#pragma once

#include "attnrt/model.h"
#include "compiler/calibrate/layer_walk.h"

// The text that a model is measured on.
namespace attnc {

/// About `tokens` from all over `text`, or all of it if it has fewer. Each passage starts as the
/// tokenizer starts a text.
attnrt::Result<std::vector<Passage>> cutPassages(const attnrt::Model &model, std::string_view text,
                                                 int64_t tokens);

/// About `tokens` that the model writes itself, the same for any number of threads: prose, code and
/// answers, in several languages. `wrote` is told of each few.
attnrt::Result<std::vector<Passage>> writePassages(const attnrt::Model &model, int64_t tokens,
                                                   int threads,
                                                   const std::function<void(int64_t)> &wrote);

} // namespace attnc
