#pragma once

#include "runtime/text/schema.h"

#include <functional>
#include <string>
#include <vector>

namespace attnrt::text {

/// A piece of a passage, never empty. Those of the last step are what BPE merges within.
struct Word {
  std::string_view text;
  /// See Passage::headBytes.
  size_t headBytes = 0;
};

/// A word lasts only for the call.
using WordSink = std::function<Status(Word)>;

/// Each word goes through all the steps before the next is cut, so that a caller can stop early and
/// no list of words is ever held.
class PreTokenizer {
public:
  /// `steps` may be null, and must outlive the pre-tokenizer.
  static Result<PreTokenizer> load(const Steps *steps);

  Status apply(Word passage, const WordSink &sink) const;

private:
  std::vector<std::function<Status(Word, const WordSink &)>> steps_;
};

} // namespace attnrt::text
