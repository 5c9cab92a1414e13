#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

/// Cuts streamed text before its first stop string, wherever the pieces' borders fall.
class StopStrings {
public:
  /// None of `stops` is empty.
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// Takes the next piece, and appends to `out` the text that no stop string can claim any more.
  /// Returns whether one has appeared; it is dropped, with whatever follows it.
  bool push(std::string_view piece, std::string &out);

  /// Appends the text held back, once no more will come.
  void flush(std::string &out);

private:
  std::vector<std::string> stops_;
  std::string held_; // the start of a stop string
};

} // namespace attnrt
