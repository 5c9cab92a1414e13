#pragma once

// xgrammar is compiled with this header too, as C++17.
namespace attnrt::grammar {

/// What checkTime throws. xgrammar catches no such thing.
struct OutOfTime {};

/// While one exists, its thread's work on grammars may take only so much processor time.
class TimeLimit {
public:
  explicit TimeLimit(double seconds);
  TimeLimit(const TimeLimit &) = delete;
  ~TimeLimit();

  double secondsLeft() const;

private:
  double deadline_;
};

/// Cheap enough for inner loops.
void checkTime();

} // namespace attnrt::grammar
