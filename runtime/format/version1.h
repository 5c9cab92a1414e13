#pragma once

#include <charconv>
#include <optional>
#include <string_view>

// The migration from format 1, whose plans and IR told a layer only by a name.
namespace attnrt::format::version1 {

struct NameInLayer {
  int layer = 0;
  std::string_view part;
};

/// 3 and "mlp.down_proj" for "model.layers.3.mlp.down_proj".
inline std::optional<NameInLayer> findLayer(std::string_view name) {
  constexpr std::string_view kMark = "layers.";
  const size_t mark = name.find(kMark);
  if (mark == std::string_view::npos)
    return std::nullopt;
  name.remove_prefix(mark + kMark.size());
  int layer = -1;
  const char *end = std::from_chars(name.data(), name.data() + name.size(), layer).ptr;
  name.remove_prefix(end - name.data());
  if (layer < 0)
    return std::nullopt;
  return NameInLayer{layer, name.substr(name.starts_with('.') ? 1 : 0)};
}

} // namespace attnrt::format::version1
