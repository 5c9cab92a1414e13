#pragma once

#include "attnrt/engine.h"

#include <array>
#include <map>
#include <mutex>
#include <string>

namespace attnrt::serve {

/// What the server has done since it started. Any thread may call any method.
class Metrics {
public:
  void noteResponse(int status);
  void noteCompletion(const Completion &completion);

  /// In Prometheus's text format, with the engine's own.
  std::string render(const Engine &engine) const;

private:
  struct Histogram {
    static constexpr std::array kBounds = {0.01, 0.025, 0.05, 0.1,  0.25, 0.5,  1.0,
                                           2.5,  5.0,   10.0, 30.0, 60.0, 300.0};
    std::array<int64_t, kBounds.size()> atMost = {};
    int64_t count = 0;
    double sum = 0;

    void add(double seconds);
    std::string render(std::string_view name, std::string_view help) const;
  };

  mutable std::mutex mutex_;
  std::map<int, int64_t> responses_;
  std::map<FinishReason, int64_t> completions_;
  int64_t promptTokens_ = 0;
  int64_t generatedTokens_ = 0;
  Histogram firstToken_;
  Histogram duration_;
};

} // namespace attnrt::serve
