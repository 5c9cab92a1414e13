#pragma once

#include "runtime/support/json_field.h"
#include "runtime/text/pattern.h"

#include <filesystem>
#include <string>
#include <vector>

namespace attnc {

/// What an adapter_config.json says of the adapter's tensors. Modules have PEFT's names.
class AdapterConfig {
public:
  /// Refuses by name any setting that changes the result in another way.
  static attnrt::Result<AdapterConfig> read(const std::filesystem::path &folder);

  struct Scaling {
    int64_t rank;
    double factor;
  };
  attnrt::Result<Scaling> scalingOf(std::string_view module) const;

  bool isDora() const { return dora_; }
  bool targetsParameter(std::string_view parameter) const;
  /// Whether the tensor is of a module that was copied to be trained, and so is tied to no other.
  bool hasOwnCopyOf(std::string_view tensor) const;

private:
  /// The first pattern that matches a module gives its value.
  struct ByModule {
    double fallback = 0;
    std::vector<std::pair<attnrt::text::Pattern, double>> exceptions;

    attnrt::Result<double> of(std::string_view module) const;
  };

  ByModule rank_;
  ByModule alpha_;
  bool rankStabilised_ = false;
  bool dora_ = false;
  std::vector<std::string> parameters_;
  std::vector<std::string> copiedModules_;
};

} // namespace attnc
