#pragma once

#include "attnrt/task.h"

#include <optional>
#include <string>

namespace attnrt::tool {

/// What a command line says of its requests. Flags::addRequestFlags fills it.
struct RequestFlags {
  /// A JSON object of options.
  std::string options = "{}";
  std::string chatTemplateFile;

  /// Reads requests with these as their defaults. `context` is the engine's.
  Result<TaskReader> reader(const Model &model, int64_t context,
                            std::optional<ClientLimits> limits = {}) const;
};

} // namespace attnrt::tool
