#pragma once

#include "attnrt/result.h"
#include "runtime/backend/backend.h"

#include <memory>

namespace attnc {

/// The runtime's CPU kernels and their threads, lent to the compiler. One thread uses it at a time.
class Cores {
public:
  static attnrt::Result<Cores> create(int threads);

  /// For a model's program. The two functions below may be called between its launches.
  attnrt::Backend &backend() const { return *backends_[0]; }

  /// Runs one kernel that needs no step, on the caller's tensors.
  attnrt::Status run(const attnrt::Kernel &kernel) const;

  /// Calls task(i) for every i below `count`, and returns the error of the first that failed.
  attnrt::Status forEach(int64_t count, const std::function<attnrt::Status(int64_t)> &task) const;

private:
  std::vector<std::unique_ptr<attnrt::Backend>> backends_;
};

/// `data[rows][stride]`, of which the first `columns` count.
inline attnrt::Tensor rowsAt(float *data, int64_t rows, int64_t columns, int64_t stride) {
  return {.data = data, .rank = 2, .shape = {rows, columns}, .strides = {stride, 1}};
}

} // namespace attnc
