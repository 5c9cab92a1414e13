#pragma once

#include "runtime/support/output_file.h"

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace attnrt::tool {

/// An f32 array in NumPy's format, whose first dimension grows as values are appended. An earlier
/// file of its name survives a run that does not finish it.
class NpyFile {
public:
  /// `rowShape` is every dimension but the first. None is 0. `flag` is as for OutputFile.
  static Result<std::unique_ptr<NpyFile>> create(const std::string &path, const char *flag,
                                                 std::vector<int64_t> rowShape);

  Status append(std::span<const float> values);
  /// Call once, after a whole number of rows.
  Status finish();

private:
  NpyFile(OutputFile file, std::vector<int64_t> rowShape)
      : file_(std::move(file)), rowShape_(std::move(rowShape)) {}
  std::string header() const;

  OutputFile file_;
  std::vector<int64_t> rowShape_;
  int64_t values_ = 0;
};

} // namespace attnrt::tool
