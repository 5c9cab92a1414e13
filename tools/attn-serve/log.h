#pragma once

#include <memory>
#include <string_view>
#include <thread>

namespace attnrt::serve {

/// Standard error, written on a thread of its own so that no request waits for it. While nothing
/// reads it, lines beyond a limit are counted and dropped. Any thread may write.
class Log {
public:
  Log();
  Log(const Log &) = delete;
  Log &operator=(const Log &) = delete;
  /// Waits briefly for the last lines to be written.
  ~Log();

  /// One line after the tool's name, whatever bytes the message holds.
  void write(std::string_view message);

private:
  struct Backlog;

  std::shared_ptr<Backlog> backlog_; // a blocked thread outlives the log
  std::thread thread_;
};

} // namespace attnrt::serve
