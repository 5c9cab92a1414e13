#include "runtime/grammar/time_limit.h"

#include <cstdint>
#include <ctime>

namespace attnrt::grammar {
namespace {

constexpr uint32_t kChecksPerReading = 256;

thread_local const TimeLimit *current = nullptr;
thread_local uint32_t checks = 0;

/// Not the time of day, so that a busy machine refuses nothing that an idle one takes.
double threadSeconds() {
  timespec now = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

} // namespace

TimeLimit::TimeLimit(double seconds) : deadline_(threadSeconds() + seconds) { current = this; }
TimeLimit::~TimeLimit() { current = nullptr; }

double TimeLimit::secondsLeft() const { return deadline_ - threadSeconds(); }

void checkTime() {
  if (++checks % kChecksPerReading == 0 && current != nullptr && current->secondsLeft() < 0)
    throw OutOfTime();
}

} // namespace attnrt::grammar
