#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace attnc {

/// The keys of --sparse-ffn, which docs/sparse-ffn.md explains.
struct SparsitySettings {
  static constexpr double kUsualRecall = 0.98;
  static constexpr double kUsualKeep = 0.5;

  // For ReLU networks, and then for others.
  std::optional<int64_t> rank;
  std::optional<double> recall;
  std::optional<double> keep;

  std::optional<int64_t> tokens;
  /// A file; empty for text that the model writes.
  std::string text;
};

} // namespace attnc
