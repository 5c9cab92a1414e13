#include "tools/attn-serve/log.h"

#include "tools/common/console.h"

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>
#include <utility>

namespace attnrt::serve {
namespace {

constexpr size_t kMaxBacklogBytes = 256 << 10;
constexpr std::chrono::seconds kFlushTime{1};

std::string lineOf(std::string_view message) {
  return fmt::format("{}: {}\n", tool::kToolName, tool::printable(message));
}

} // namespace

struct Log::Backlog {
  std::mutex mutex;
  std::condition_variable changed;
  std::string lines;
  int64_t dropped = 0;
  bool isClosed = false;
  bool isWritten = false;

  void writeUntilClosed() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return isClosed || !lines.empty(); });
      if (lines.empty())
        break;
      std::string text = std::exchange(lines, {});
      if (dropped > 0)
        text +=
            lineOf(fmt::format("warning: {} lines were dropped, since standard error was blocked",
                               std::exchange(dropped, 0)));
      lock.unlock();
      tool::writeNote(text);
      lock.lock();
    }
    isWritten = true;
    changed.notify_all();
  }
};

Log::Log() : backlog_(std::make_shared<Backlog>()), thread_(&Backlog::writeUntilClosed, backlog_) {}

Log::~Log() {
  std::unique_lock lock(backlog_->mutex);
  backlog_->isClosed = true;
  backlog_->changed.notify_all();
  if (backlog_->changed.wait_for(lock, kFlushTime, [&] { return backlog_->isWritten; }))
    thread_.join();
  else
    thread_.detach();
}

void Log::write(std::string_view message) {
  const std::string line = lineOf(message);
  {
    const std::lock_guard lock(backlog_->mutex);
    if (backlog_->lines.size() < kMaxBacklogBytes)
      backlog_->lines += line;
    else
      ++backlog_->dropped;
  }
  backlog_->changed.notify_all();
}

} // namespace attnrt::serve
