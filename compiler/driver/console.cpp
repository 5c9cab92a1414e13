#include "compiler/driver/console.h"

#include "runtime/support/descriptor.h"
#include "runtime/support/errors.h"

namespace attnc {
namespace {

constexpr const char *kEraseLine = "\r\033[K";

} // namespace

std::string formatBytes(uint64_t bytes) {
  if (bytes < 1000)
    return fmt::format("{} bytes", bytes);
  auto value = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGTPE";
  while (value >= 999.95) {
    value /= 1000;
    prefixes.remove_prefix(1);
  }
  return fmt::format("{:.1f} {}B", value, prefixes.front());
}

attnrt::Status print(std::FILE *stream, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0)
    return attnrt::fail("cannot write the output: {}", attnrt::systemError());
  return {};
}

void report(std::string_view kind, std::string_view message) {
  std::string line = fmt::format("attnc: {}: ", kind);
  for (const char character : message) {
    const auto byte = static_cast<unsigned char>(character);
    line += byte < ' ' || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, character);
  }
  std::fputs((line + '\n').c_str(), stderr);
}

ProgressBar::ProgressBar() : visible_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (visible_)
    std::fputs(kEraseLine, stderr);
}

void ProgressBar::update(int64_t doneBytes, int64_t totalBytes) {
  const Clock::time_point now = Clock::now();
  if (!visible_ || now < nextDraw_)
    return;
  nextDraw_ = now + std::chrono::milliseconds(100);
  constexpr size_t kWidth = 30;
  const double share = static_cast<double>(doneBytes) / static_cast<double>(totalBytes);
  const double secondsLeft = std::chrono::duration<double>(now - start_).count() * (1 / share - 1);
  const std::string line = fmt::format("{}[{:<{}}] {:3.0f}% of {}, {:.0f} s left", kEraseLine,
                                       std::string(static_cast<size_t>(share * kWidth), '#'),
                                       kWidth, 100 * share, formatBytes(totalBytes), secondsLeft);
  std::fputs(line.c_str(), stderr);
}

} // namespace attnc
