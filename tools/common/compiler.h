#pragma once

#include "tools/common/console.h"

#include <string>
#include <variant>
#include <vector>

namespace attnrt::tool {

/// Has attnc compile a model, unless its plan is kept already, and gives the plan's path. Gives an
/// exit status instead once it has reported an error.
std::variant<std::string, ExitStatus> compileOnce(const std::string &model,
                                                  const std::vector<std::string> &flags);

} // namespace attnrt::tool
