#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace attnrt {

/// Learns how long a decoding pass takes with any number of rows.
///
/// The time is a level, which drifts with the contexts' lengths and the machine's load, times a
/// factor for each span of rows. Both are medians, since other processes interrupt some passes.
class PassCost {
public:
  /// It first assumes that reading the weights takes as long as the arithmetic of this many rows.
  explicit PassCost(double balancedRows) : balancedRows_(balancedRows) {}

  /// Whether it has lately measured enough passes of about this many rows to compare others with.
  bool knows(int64_t rows) const { return isSettled(spanOf(rows)); }
  /// It grows with the rows. The span after a measured one seems cheap, so that it is tried.
  double seconds(int64_t rows) const;

  void record(int64_t rows, double seconds);
  /// The next pass is of other sequences, and so says nothing in comparison with the last.
  void forgetLevel() { level_ = {}; }

private:
  /// Where the spans end. The first are single rows, since kernels work in tiles of a few.
  static constexpr auto kEnds = [] {
    std::array<int, 58> ends = {1};
    for (size_t i = 1; i < ends.size(); ++i)
      ends[i] = ends[i - 1] < 48 ? ends[i - 1] + 1 : ends[i - 1] * 3 / 2;
    return ends;
  }();

  /// The latest few of a series.
  class Samples {
  public:
    void add(double value) { values_[count_++ % values_.size()] = value; }
    size_t count() const { return count_; }
    double median() const;

  private:
    std::array<double, 7> values_ = {};
    size_t count_ = 0;
  };

  struct Span {
    /// Of the time against the assumed one, and against the level then.
    Samples factors;
    int64_t lastPass = 0;
  };

  static size_t spanOf(int64_t rows);
  double assumed(int64_t rows) const { return balancedRows_ + static_cast<double>(rows); }
  /// At a level of 1. A span that was never measured lies between its neighbours.
  double costAtEnd(size_t span) const;
  bool isSettled(size_t span) const;
  void tabulate();

  double balancedRows_;
  Samples level_;
  std::array<Span, kEnds.size()> spans_ = {};
  std::array<double, kEnds.size()> secondsAtEnds_ = {};
  size_t lastSpan_ = 0;
  int64_t passes_ = 0;
};

} // namespace attnrt
