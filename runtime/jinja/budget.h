#pragma once

#include "runtime/jinja/limits.h"

#include <cstddef>
#include <cstdint>

namespace attnrt::jinja {

/// While one exists, the work and memory of its thread's values count against it, so that no
/// operation has to be handed it. Without one, as for a template's literals, nothing is counted.
/// Values made under a budget must not outlive it.
class Budget {
public:
  explicit Budget(const Limits &limits);
  Budget(const Budget &) = delete;
  ~Budget();

  static void spend(size_t steps);
  /// For text that is copied, compared or searched; and for text read a character at a time.
  static void spendOnBytes(size_t bytes) { spend(1 + bytes / 32); }
  static void spendOnCharacters(size_t bytes) { spend(1 + bytes / 4); }
  static void checkTextSize(size_t bytes);

private:
  friend class Allocation;
  friend class Nesting;

  Limits limits_;
  int64_t steps_ = 0;
  int64_t memoryBytes_ = 0;
  int depth_ = 0;
};

/// Memory that counts against the budget until this is destroyed.
class Allocation {
public:
  Allocation();
  Allocation(const Allocation &) = delete;
  ~Allocation();

  void grow(size_t bytes);

private:
  Budget *budget_;
  int64_t bytes_ = 0;
};

/// One step, and one level of recursion until this is destroyed. It needs a budget.
class Nesting {
public:
  Nesting();
  Nesting(const Nesting &) = delete;
  ~Nesting();
};

} // namespace attnrt::jinja
