#pragma once

#include "attnrt/engine.h"
#include "attnrt/result.h"

#include <cstdint>
#include <string>
#include <string_view>

// Results go to standard output, and everything else to standard error. Nothing is buffered.
namespace attnrt::tool {

enum ExitStatus : int { kDone = 0, kFailed = 1, kWrongUsage = 2 };

/// Each tool defines it.
extern const char *const kToolName;

/// A tool's main: prepares the standard streams, and reports what `run` throws.
int runTool(int (*run)(int, const char *const *), int argc, const char *const *argv);

/// Whether mpirun has started this process as a rank other than 0, which alone speaks.
bool isFollower();

Status writeResult(std::string_view text);
void writeNote(std::string_view text);

/// One line each, whatever bytes the message holds.
void warn(std::string_view message);
void reportError(std::string_view message);
/// Of random weights, and of a context beyond the model's.
void warnOfDoubtfulUse(const ModelInfo &model, const EngineOptions &options);

/// Draws a bar, on a terminal only. Any other output erases it, as does `done` reaching `total`.
void showProgress(std::string_view label, int64_t done, int64_t total);

/// Escapes control characters and bytes that are not UTF-8, which a terminal might act on.
std::string printable(std::string_view text);

/// Such as "1.50 MiB".
std::string formatBytes(int64_t bytes);

} // namespace attnrt::tool
