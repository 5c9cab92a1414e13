#pragma once

#include "attnrt/result.h"

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace attnc {

/// "269.0 MB"
std::string formatBytes(uint64_t bytes);

/// Fails if the text did not arrive, as on a full disk.
attnrt::Status print(std::FILE *stream, std::string_view text);

/// Escapes control characters, so that names from the input cannot bring them to a terminal.
std::string printable(std::string_view text);

/// In quotes, unless a shell takes it for one word without them.
std::string shellWord(std::string_view text);

/// Writes "attnc: `kind`: `message`" to standard error, in the place of any bar.
void report(std::string_view kind, std::string_view message);

/// A bar on standard error if that is a terminal, erased when the object ends.
class ProgressBar {
public:
  enum class Unit : bool { None, Bytes };

  explicit ProgressBar(const char *label, Unit unit = Unit::Bytes);
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar();

  void update(int64_t done, int64_t total);

private:
  using Clock = std::chrono::steady_clock;

  const char *label_;
  Unit unit_;
  bool visible_;
  /// What was done before the start says nothing of the rate.
  int64_t firstDone_ = -1;
  Clock::time_point start_ = Clock::now();
  Clock::time_point nextDraw_ = start_;
};

} // namespace attnc
