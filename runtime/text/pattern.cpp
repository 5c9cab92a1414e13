#include "runtime/text/pattern.h"

#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"
#include "runtime/text/pattern_syntax.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

namespace attnrt::text {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T *)>;

std::string describe(int errorCode) {
  std::array<PCRE2_UCHAR, 256> message = {};
  pcre2_get_error_message(errorCode, message.data(), message.size());
  return reinterpret_cast<const char *>(message.data());
}

/// The searches of one text. Their limits grow with its length, so that they stop only a pattern
/// that backtracks out of all proportion.
class Searcher {
public:
  Searcher(const pcre2_code *code, std::string_view text) : code_(code), text_(text) {
    if (context_)
      pcre2_set_match_limit(context_.get(), std::min<size_t>(budget(), UINT32_MAX));
  }

  /// A negative result is one of PCRE2's errors.
  int search(size_t from) {
    if (!data_ || !context_)
      return PCRE2_ERROR_NOMEMORY;
    const int outcome = pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(),
                                    from, PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
    if (outcome != PCRE2_ERROR_JIT_STACKLIMIT || stack_)
      return outcome;
    // Only a repeated group needs more than the default stack. This one is touched as it is used.
    stack_.reset(pcre2_jit_stack_create(budget(), budget(), nullptr));
    if (!stack_)
      return PCRE2_ERROR_NOMEMORY;
    pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
    return search(from);
  }

  size_t begin() const { return pcre2_get_ovector_pointer(data_.get())[0]; }
  size_t end() const { return pcre2_get_ovector_pointer(data_.get())[1]; }

private:
  /// In steps of backtracking for one match, and in bytes of stack.
  size_t budget() const { return 65536 + 128 * text_.size(); }

  const pcre2_code *code_;
  std::string_view text_;
  Owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr),
                                      pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack_{nullptr, pcre2_jit_stack_free};
};

} // namespace

Result<Pattern> Pattern::compile(std::string_view source) {
  ATTN_ASSIGN(std::string translated, translatePattern(source));
  // In Oniguruma, ^ and $ always match at line ends, and only a line feed ends a line.
  translated.insert(0, "(*LF)");
  int errorCode = 0;
  PCRE2_SIZE errorOffset = 0;
  pcre2_code *code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_MULTILINE, &errorCode, &errorOffset, nullptr);
  if (!code)
    return Error{describe(errorCode)};
  Pattern pattern;
  pattern.code_.reset(code, pcre2_code_free);
  // Where the system forbids generated code this fails, and PCRE2 interprets the pattern.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  return pattern;
}

Status Pattern::forEachSegment(std::string_view text, const Visitor &visit) const {
  bool found = false;
  Searcher searcher(code_.get(), text);
  size_t done = 0;
  for (size_t from = 0; !text.empty();) {
    const int outcome = searcher.search(from);
    if (outcome == PCRE2_ERROR_NOMATCH)
      break;
    if (outcome < 0)
      return fail("a pattern of the tokenizer gave up on this text: {}", describe(outcome));
    const size_t begin = searcher.begin();
    const size_t end = searcher.end();
    // An empty match does not count right after another match.
    if (end == done && found) {
      if (from == text.size())
        break;
      from += firstCharacter(text.substr(from)).bytes;
      continue;
    }
    if (begin > done)
      ATTN_TRY(visit(text.substr(done, begin - done), false));
    ATTN_TRY(visit(text.substr(begin, end - begin), true));
    found = true;
    from = done = end;
  }
  return done < text.size() ? visit(text.substr(done), false) : Status();
}

} // namespace attnrt::text
