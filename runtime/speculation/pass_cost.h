#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace attnrt {

/// Learns how long a decoding pass takes with any number of rows.
///
/// The logarithm of the time is a level, which drifts with the contexts' lengths and the machine's
/// load, plus a rise for each span of rows up to that number. A Kalman filter follows them all. The
/// rises return slowly to what was assumed, so a number of rows that once looked slow is tried
/// again.
class PassCost {
public:
  /// It first assumes that reading the weights takes as long as the arithmetic of this many rows.
  explicit PassCost(double balancedRows);

  /// Whether it has measured any pass, which seconds() needs.
  bool isMeasured() const { return measured_; }
  /// It grows with the rows.
  double seconds(int64_t rows) const;

  void record(int64_t rows, double seconds);
  /// The next pass is of other sequences, and so says nothing in comparison with the last.
  void forgetLevel();

private:
  /// Where the spans end. They are short at first, since kernels work in tiles of a few rows.
  static constexpr std::array kEnds = {1,  2,  3,  4,  5,   6,   7,    8,    9,  10,
                                       11, 12, 13, 14, 15,  16,  20,   24,   28, 32,
                                       40, 48, 64, 96, 128, 256, 1024, 65536};
  /// The level, then the rise up to each further end.
  using Vector = std::array<double, kEnds.size()>;
  using Matrix = std::array<Vector, kEnds.size()>;

  /// How much of each entry a pass of this many rows takes.
  static Vector sharesOf(int64_t rows);
  void age();
  void tabulate();

  Vector assumed_ = {};
  Matrix assumedCovariance_ = {};
  Vector estimate_ = {};
  Matrix covariance_ = {};
  double noiseVariance_;
  Vector secondsAtEnds_ = {};
  bool measured_ = false;
  bool knowsLevel_ = false;
};

} // namespace attnrt
