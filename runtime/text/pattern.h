#pragma once

#include "attnrt/result.h"

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace attnrt::text {

/// A regular expression in Oniguruma's syntax. Threads may share one.
class Pattern {
public:
  static Result<Pattern> compile(std::string_view source);

  using Visitor = std::function<Status(std::string_view segment, bool matched)>;

  /// Cuts valid UTF-8 into the pattern's matches, which may be empty, and what lies between them.
  Status forEachSegment(std::string_view text, const Visitor &visit) const;

private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

} // namespace attnrt::text
