#pragma once

#include "attnrt/engine.h"
#include "tools/common/console.h"
#include "tools/common/request_flags.h"

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace attnrt::tool {

enum class Command : uint8_t {
  Generate,
  Converse,
  Batch,
  Embed,
  Evaluate,
  Bench,
  Tokenize,
  Inspect
};

inline constexpr const char *kStandardInput = "/dev/stdin";

/// One of these is set, if the command takes a prompt.
struct PromptSource {
  std::optional<std::string> text;
  std::optional<std::string> file;
  std::optional<std::vector<int32_t>> tokens;
};

struct BenchOptions {
  std::vector<int32_t> prefill = {512};
  std::vector<int32_t> decode = {64};
  std::vector<int32_t> depths = {0};
  std::vector<int32_t> batches = {1};
  int repeat = 5;
};

struct EmbedOptions {
  /// 0 for the model's.
  int dimensions = 0;
  std::optional<std::string> promptName;
  bool truncate = false;
};

/// Paths are empty where their flag is absent.
struct Options {
  Command command = Command::Generate;
  std::string plan;
  PromptSource prompt;
  /// A prompt's text is a user's message.
  bool chat = false;
  RequestFlags request;
  EngineOptions engine;

  bool json = false;
  std::string logitsFile;
  std::string promptLogitsFile;
  bool profile = false;
  std::string dumpFolder;

  std::string batchFile;
  std::string referencePlan;
  EmbedOptions embed;
  BenchOptions bench;
  bool info = false;
  bool check = false;
};

/// Every model in the options is a plan, compiled now if need be. Gives an exit status instead once
/// it has printed the help, the version or an error.
std::variant<Options, ExitStatus> parseOptions(int argc, const char *const *argv);

} // namespace attnrt::tool
