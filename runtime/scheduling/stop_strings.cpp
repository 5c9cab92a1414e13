#include "runtime/scheduling/stop_strings.h"

#include <algorithm>

namespace attnrt {

bool StopStrings::push(std::string_view piece, std::string &out) {
  held_ += piece;

  size_t match = std::string::npos;
  for (const std::string &stop : stops_)
    match = std::min(match, held_.find(stop));
  if (match != std::string::npos) {
    held_.resize(match);
    flush(out);
    return true;
  }

  const auto beginsStop = [&](std::string_view text) {
    return std::any_of(stops_.begin(), stops_.end(),
                       [&](const std::string &stop) { return stop.starts_with(text); });
  };
  size_t safe = 0;
  while (safe < held_.size() && !beginsStop(std::string_view(held_).substr(safe)))
    ++safe;
  out.append(held_, 0, safe);
  held_.erase(0, safe);
  return false;
}

void StopStrings::flush(std::string &out) {
  out += held_;
  held_.clear();
}

} // namespace attnrt
