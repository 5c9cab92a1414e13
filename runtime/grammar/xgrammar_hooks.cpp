// What xgrammar leaves to its user: its messages, and the front ends that are not built.

#include "cpp/json_schema_converter.h"
#include "cpp/lark_converter.h"
#include "cpp/structural_tag.h"

#include <stdexcept>

// NOLINTBEGIN(readability-identifier-naming,performance-unnecessary-value-param): its declarations.
namespace xgrammar {
namespace {

[[noreturn]] void notBuilt() { throw std::logic_error("xgrammar was built to read only EBNF"); }

} // namespace

void LogFatalImpl(const std::string &, int, const std::string &message) {
  throw std::runtime_error(message);
}

void LogMessageImpl(const std::string &, int, int, const std::string &) {}

Grammar JSONSchemaToGrammar(const std::string &, bool, std::optional<int>,
                            std::optional<std::pair<std::string, std::string>>, bool,
                            std::optional<int>, bool, JSONFormat, std::vector<std::string>) {
  notBuilt();
}

Grammar LarkToGrammar(const std::string &, const std::optional<TokenizerInfo> &,
                      const std::vector<NamedGrammar> &) {
  notBuilt();
}

Result<Grammar, StructuralTagError> StructuralTagToGrammar(const std::string &,
                                                           const std::optional<TokenizerInfo> &) {
  notBuilt();
}

} // namespace xgrammar
// NOLINTEND(readability-identifier-naming,performance-unnecessary-value-param)
