#include "compiler/support/console.h"

#include "runtime/support/descriptor.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cctype>

namespace attnc {
namespace {

constexpr const char *kEraseLine = "\r\033[K";

bool barIsShown = false;

void eraseBar() {
  if (std::exchange(barIsShown, false))
    std::fputs(kEraseLine, stderr);
}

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

std::string printable(std::string_view text) {
  std::string line;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    line += byte < ' ' || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, character);
  }
  return line;
}

std::string shellWord(std::string_view text) {
  const auto isPlain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("+,-./:=@_").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, isPlain))
    return std::string(text);
  std::string word = "'";
  for (const char character : text)
    word += character == '\'' ? "'\\''" : std::string(1, character);
  return word + "'";
}

void report(std::string_view kind, std::string_view message) {
  eraseBar();
  std::fputs(fmt::format("attnc: {}: {}\n", kind, printable(message)).c_str(), stderr);
}

ProgressBar::ProgressBar(const char *label, Unit unit)
    : label_(label), unit_(unit), visible_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() { eraseBar(); }

void ProgressBar::update(int64_t done, int64_t total) {
  const Clock::time_point now = Clock::now();
  if (firstDone_ < 0) {
    firstDone_ = done;
    start_ = now;
  }
  if (!visible_ || now < nextDraw_ || total == 0)
    return;
  nextDraw_ = now + std::chrono::milliseconds(100);
  constexpr size_t kWidth = 30;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  std::string line =
      fmt::format("{}{} [{:<{}}] {:3.0f}%", kEraseLine, label_,
                  std::string(static_cast<size_t>(share * kWidth), '#'), kWidth, 100 * share);
  if (unit_ == Unit::Bytes)
    line += " of " + formatBytes(total);
  if (done > firstDone_) {
    const double left = std::chrono::duration<double>(now - start_).count() *
                        static_cast<double>(total - done) / static_cast<double>(done - firstDone_);
    line += left < 120 ? fmt::format(", {:.0f} s left", left)
                       : fmt::format(", {:.0f} min left", left / 60);
  }
  std::fputs(line.c_str(), stderr);
  barIsShown = true;
}

} // namespace attnc
