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

struct TextSource {
  const std::string &plan;
  /// Without one, the model writes its own.
  const std::optional<std::string> &text;
  /// For errors: the text's file, the flag that asks for it, and how that names a file.
  std::string_view name;
  std::string_view flag;
  std::string_view argument;
};

/// Either of the above, with enough tokens to measure on.
attnrt::Result<std::vector<Passage>> obtainPassages(const TextSource &source, int64_t tokens,
                                                    int threads,
                                                    const std::function<void(int64_t)> &wrote);

} // namespace attnc
