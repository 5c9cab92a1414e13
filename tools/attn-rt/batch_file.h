#pragma once

#include "attnrt/result.h"

#include <string>
#include <string_view>
#include <vector>

namespace attnrt::tool {

struct BatchLine {
  int64_t number = 0; // from 1, blank lines included
  std::string_view text;
};

Result<std::string> readBatchFile(const std::string &path);

/// The lines that are not blank. `name` is the file's, for errors.
Result<std::vector<BatchLine>> splitBatch(std::string_view text, const std::string &name);

} // namespace attnrt::tool
