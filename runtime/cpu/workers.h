#pragma once

#include "runtime/backend/weight_watcher.h"
#include "runtime/cpu/tasks.h"
#include "runtime/cpu/thread_pool.h"

namespace attnrt::cpu {

/// What carries out a launch's tasks.
struct Workers {
  ThreadPool &pool;
  const VectorKernels &kernels;
  WeightWatcher *const &watcher; // the backend's, which may be null

  /// To be called after a task's products with these pairs of panels, by one task for each pair.
  void justRead(const Matrix &matrix, Range pairs) const {
    if (watcher == nullptr)
      return;
    const auto startOf = [&](int64_t pair) {
      const int64_t rows = lesser(pair * kPairRows, matrix.rows);
      return matrix.data + format::matrixBytes(matrix.type, rows, matrix.columns);
    };
    watcher->justRead({startOf(pairs.begin), startOf(pairs.end)});
  }

  /// Part `index` of `size` items cut into parts of `step`.
  static Range part(int64_t index, int64_t step, int64_t size) {
    return {index * step, lesser((index + 1) * step, size)};
  }

  /// Calls body(rows) for parts of `count` rows of `length` elements, each worth handing over.
  template <class Body>
  void forRows(int64_t count, int64_t length, const Body &body) const {
    constexpr int64_t kTaskElements = 8192;
    const int64_t step = ceilDiv(kTaskElements, greater(length, 1));
    pool.run(ceilDiv(count, step), [&](int64_t task, int) { body(part(task, step, count)); });
  }
};

} // namespace attnrt::cpu
