#include "compiler/checkpoint/expert_names.h"

#include <charconv>

namespace attnc {

std::string canonicalName(std::string_view name) {
  constexpr std::string_view kMixtralModule = ".block_sparse_moe.";
  std::string canonical(name);
  if (const size_t start = name.find(kMixtralModule); start != std::string_view::npos)
    canonical.replace(start, kMixtralModule.size(), ".mlp.");
  return canonical;
}

std::optional<FusedPlace> fusedPlaceOf(std::string_view name) {
  constexpr std::string_view kModule = ".experts.";
  const size_t start = name.find(kModule);
  if (start == std::string_view::npos)
    return std::nullopt;
  const std::string module(name.substr(0, start + kModule.size()));
  const char *end = name.data() + name.size();
  uint32_t expert = 0;
  const auto [afterIndex, error] = std::from_chars(name.data() + module.size(), end, expert);
  if (error != std::errc())
    return std::nullopt;

  const std::string_view rest(afterIndex, end);
  const bool isBias = rest.ends_with(".bias");
  if (!isBias && !rest.ends_with(".weight"))
    return std::nullopt;
  const std::string_view matrix = rest.substr(0, rest.rfind('.'));
  const std::string suffix = isBias ? "_bias" : "";
  if (matrix == ".gate_proj" || matrix == ".w1")
    return FusedPlace{module + "gate_up_proj" + suffix, expert, 0, 2, isBias};
  if (matrix == ".up_proj" || matrix == ".w3")
    return FusedPlace{module + "gate_up_proj" + suffix, expert, 1, 2, isBias};
  if (matrix == ".down_proj" || matrix == ".w2")
    return FusedPlace{module + "down_proj" + suffix, expert, 0, 1, isBias};
  return std::nullopt;
}

FusedLayout layoutOf(const FusedPlace &place, const std::function<bool(std::string_view)> &has) {
  const std::string module = place.tensor.substr(0, place.tensor.rfind('.'));
  if (place.isBias || has(module + ".gate_up_proj_bias"))
    return FusedLayout::Alternating;
  return module.ends_with(".feed_forward.experts") ? FusedLayout::Turned : FusedLayout::Plain;
}

} // namespace attnc
