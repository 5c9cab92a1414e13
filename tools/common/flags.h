#pragma once

#include "attnrt/engine.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"
#include "tools/common/console.h"
#include "tools/common/request_flags.h"

#include <charconv>
#include <functional>
#include <memory>
#include <optional>
#include <string>

// NOLINTNEXTLINE(readability-identifier-naming): CLI11's own, whose headers are slow to compile.
namespace CLI {
class App;
class Option;
} // namespace CLI

namespace attnrt {
struct RequestOption;
}

namespace attnrt::tool {

/// Ends Flags::parse with a usage error.
[[noreturn]] void refuse(const std::string &message);

/// Stricter than CLI11's conversions, which read 010 as octal and wrap negative seeds.
template <class Number>
Number parseNumber(std::string_view flag, std::string_view text, Number least, Number most) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool inRange = value >= least && value <= most; // false for NaN
  if (error != std::errc() || end != text.data() + text.size() || !inRange)
    refuse(fmt::format("{}: expected {} from {} to {}, found {}", flag,
                       std::is_integral_v<Number> ? "a whole number" : "a number", least, most,
                       quote(text)));
  return value;
}

/// Numbers separated by commas, or a JSON array of them.
std::vector<int32_t> parseList(std::string_view flag, std::string_view text, int32_t least,
                               int32_t most);

/// A tool's command line. What the flags write to must outlive it.
class Flags {
public:
  Flags(const char *description, const char *examples);
  virtual ~Flags();

  /// Gives an exit status once it has printed the help, the version or a usage error.
  std::optional<ExitStatus> parse(int argc, const char *const *argv);

  /// After `parse`: puts a plan in the place of each checkpoint or model's name, which may take a
  /// download. Under mpirun, every rank but 0 then does its work. Gives an exit status once it has
  /// printed an error, or that work has ended.
  std::optional<ExitStatus> prepareModels();

protected:
  using Setter = std::function<void(const std::string &)>;
  static constexpr const char *kEngineGroup = "Engine";
  static constexpr const char *kGenerationGroup =
      "Generation (sampling defaults to the checkpoint's)";
  static constexpr const char *kChatGroup = "Chat";

  /// Called once every flag has been read.
  virtual void check() = 0;
  virtual std::string help();

  /// The heading of the flags added from now on.
  void startGroup(const char *heading);
  void addPlan(std::string &path);
  /// A further plan, which is compiled with attnc's defaults if it is not one yet.
  void addReferencePlan(const char *flag, std::string &path, const char *help);
  CLI::Option *addValue(const std::string &names, const char *type, const std::string &help,
                        const Setter &set);
  CLI::Option *addPath(const char *flag, const char *type, std::string &target, const char *help);
  void addSwitch(const char *flag, bool &target, const char *help);
  void addEngineFlags(EngineOptions &engine);
  /// Leaves the group of chat flags open. A server's clients shape their replies themselves.
  void addRequestFlags(RequestFlags &flags, bool shapesReplies);

  template <class Number, class Target>
  void addNumber(const std::string &names, Target &target, Number least, Number most,
                 const std::string &help) {
    const std::string flag = names.substr(names.find("--"));
    addValue(
        names, std::is_integral_v<Number> ? "N" : "X", help,
        [=, &target](const std::string &text) { target = parseNumber(flag, text, least, most); });
  }

  const std::unique_ptr<CLI::App> app_;

private:
  void addRequestFlag(RequestFlags &flags, const RequestOption &option);
  CLI::Option *addGibibytes(const char *flag, int64_t &bytes, const char *help);
  std::optional<ExitStatus> compileModels();
  void addCompilerFlags();
  void checkCompilerFlags() const;

  std::string *plan_ = nullptr;
  std::string *referencePlan_ = nullptr;
  EngineOptions *engine_ = nullptr;
  /// For attnc: the first for the plan and its draft, the second for the plan alone.
  std::vector<std::string> typeFlags_;
  std::vector<std::string> revisionFlags_;
};

} // namespace attnrt::tool
