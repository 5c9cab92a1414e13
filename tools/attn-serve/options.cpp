#include "tools/attn-serve/options.h"

#include "runtime/api/ranks.h"
#include "tools/common/flags.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <span>

namespace attnrt::serve {
namespace {

constexpr const char *kKeyVariable = "ATTN_SERVE_API_KEY";

constexpr const char *kExamples = R"(Examples:
  attn-serve HuggingFaceTB/SmolLM2-135M-Instruct
  ATTN_SERVE_API_KEY=secret attn-serve plan.bin --host 0.0.0.0 --port 8000 --cache-memory 4
  curl localhost:8080/v1/chat/completions -d '{"messages": [{"role": "user", "content": "Hi"}]}'

SIGTERM or Ctrl-C stops it once the requests in progress are answered; a second one, at once.
Exit status: 0 stopped, 1 bad input or cannot listen, 2 wrong usage.)";

/// An empty key is refused, since it usually comes from a variable that was not set.
std::string checkedKey(const char *source, const std::string &key) {
  if (key.empty() || !std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; }))
    tool::refuse(
        fmt::format("{}: expected a key of visible ASCII characters, without spaces", source));
  return key;
}

bool isAuthority(std::string_view text) {
  return !text.empty() && text.find_first_of("/?#@*, ") == std::string_view::npos;
}

/// As a browser spells it: in lower case, without a path or the scheme's own port.
std::string checkedOrigin(const std::string &text) {
  std::string origin = toLowerCase(text);
  if (origin.ends_with('/'))
    origin.pop_back();
  const size_t scheme = origin.find("://");
  if (origin != "*" && (scheme == std::string::npos || !isAuthority(origin.substr(scheme + 3))))
    tool::refuse(fmt::format(
        "--allow-origin: expected * or an origin such as http://localhost:3000, found {}",
        quote(text)));
  if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80"))
    origin.resize(origin.rfind(':'));
  return origin;
}

std::string checkedHost(const std::string &text) {
  if (!isAuthority(text))
    tool::refuse(
        fmt::format("--allow-host: expected a name such as llm.example, found {}", quote(text)));
  return hostName(text);
}

std::string defaultName(const std::filesystem::path &model) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (!fs::exists(model, ignored))
    return model;
  const fs::path path = fs::absolute(model, ignored).lexically_normal();
  if (!path.has_filename() || path.filename() == "config.json")
    return path.parent_path().filename();
  return fs::is_directory(path, ignored) ? path.filename() : path.stem();
}

class CommandLine final : public tool::Flags {
public:
  CommandLine();
  Options take() { return std::move(options_); }

private:
  void check() override;
  void addText(const char *flag, const char *type, std::string &target, const char *help);

  Options options_;
};

CommandLine::CommandLine()
    : Flags("Serves a plan that attnc compiled, with OpenAI's and Anthropic's HTTP APIs and a chat "
            "page.",
            kExamples) {
  addPlan(options_.plan);
  startGroup("Server");
  addText("--host", "ADDRESS", options_.host, "Where to listen (default 127.0.0.1)");
  addNumber("--port", options_.port, 0, 65535, "Default 8080; 0 takes any that is free");
  addValue("--api-key", "KEY",
           fmt::format("The key that clients must send (default: ${})", kKeyVariable),
           [&](const std::string &key) { options_.access.key = checkedKey("--api-key", key); });
  addValue("--allow-origin", "ORIGIN",
           "Let the web pages of an origin, or * for any, use the server; may be repeated",
           [&](const std::string &text) { options_.access.origins.insert(checkedOrigin(text)); });
  addValue("--allow-host", "NAME",
           "A name that clients use for a keyless server on loopback; may be repeated",
           [&](const std::string &text) { options_.access.hosts.insert(checkedHost(text)); });
  addText("--model-name", "NAME", options_.modelName,
          "The model's id (default: its name on the hub, or that of its folder or plan)");
  addNumber<int64_t>("--max-requests", options_.maxRequests, 1, 8192,
                     "The most that run or wait at once; more get 429 (default 256)");
  addNumber("--drain-seconds", options_.drainSeconds, 0.0, 86400.0,
            "How long requests may go on after SIGTERM (default 30)");
  addRequestFlags(options_.requests, /*shapesReplies=*/false);
  addEngineFlags(options_.engine);
}

void CommandLine::addText(const char *flag, const char *type, std::string &target,
                          const char *help) {
  addValue(flag, type, help, [flag, &target](const std::string &text) {
    if (text.empty())
      tool::refuse(fmt::format("{}: expected a value, found an empty argument", flag));
    target = text;
  });
}

void CommandLine::check() {
  if (const char *key = std::getenv(kKeyVariable); key != nullptr && options_.access.key.empty())
    options_.access.key = checkedKey(kKeyVariable, key);
  if (options_.modelName.empty())
    options_.modelName = defaultName(options_.plan);
}

/// Every user of the machine can read a process's arguments, as `ps` does.
void hideKey(std::span<const char *const> arguments) {
  constexpr std::string_view kFlag = "--api-key", kJoined = "--api-key=";
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    const std::string_view key = word.starts_with(kJoined)   ? word.substr(kJoined.size())
                                 : arguments[i - 1] == kFlag ? word
                                                             : "";
    if (!key.empty() && Ranks::current() != nullptr)
      tool::warn(fmt::format("mpirun's arguments show the key to every user; use mpirun -x {}",
                             kKeyVariable));
    std::fill_n(const_cast<char *>(key.data()), key.size(), '*');
  }
}

} // namespace

std::variant<Options, tool::ExitStatus> parseOptions(int argc, const char *const *argv) {
  CommandLine commandLine;
  if (const std::optional<tool::ExitStatus> status = commandLine.parse(argc, argv))
    return *status;
  hideKey({argv, static_cast<size_t>(argc)});
  if (const std::optional<tool::ExitStatus> status = commandLine.prepareModels())
    return *status;
  return commandLine.take();
}

} // namespace attnrt::serve
