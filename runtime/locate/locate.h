#pragma once

#include "attnrt/result.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A front end that is given a checkpoint, not a plan, runs attnc. That keeps MLIR and the network
// out of the runtime.
namespace attnrt {

/// As attnc's first argument: it ends when its parent does, and the text of an error is its
/// standard output, for the parent to report. Status 3 then means that the model is nowhere.
inline constexpr std::string_view kChildFlag = "--as-child";

/// Letters, digits and `-_./`, which stay inside a folder when they are a path in it.
bool isPlainName(std::string_view text);

/// Whether it has the form of a model's name on the hub, and not that of a file.
bool looksLikeModelName(std::string_view text);

/// One of a repository's GGUF files, as in org/name:Q4_K_M.
struct GgufName {
  std::string repository;
  std::string tag;
};
std::optional<GgufName> parseGgufName(std::string_view text);

/// Whether this is something for attnc: a folder, a config, GGUF, IR, or a name that is no path.
/// Anything else is taken for a plan, so that the loader explains one that is damaged or missing.
bool needsCompiling(const std::string &model);

/// The first words of a command that runs attnc as a child: the attnc beside this code, or else the
/// one on PATH.
Result<std::vector<std::string>> compilerCommand();

} // namespace attnrt
