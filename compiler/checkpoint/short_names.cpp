#include "compiler/checkpoint/short_names.h"

#include "compiler/checkpoint/checkpoint.h"

namespace attnc {

bool hasShortNames(const TensorMap &tensors) {
  return tensors.contains("embed.weight") || tensors.contains("model.hc_head.hc_fn") ||
         tensors.contains("hc_head.hc_fn");
}

std::string fromShortName(std::string_view name) {
  constexpr std::string_view kModel = "model.";
  constexpr std::pair<std::string_view, std::string_view> kSaved[] = {
      {"hc_head.hc_", "hc_head_"}, {".attn.norm.", ".attn.kv_norm."}};
  if (name == "head.weight" || name == kOutputTensor)
    return std::string(kOutputTensor);
  if (name == "embed.weight")
    return std::string(kEmbeddingTensor);
  std::string full = std::string(name.starts_with(kModel) ? "" : kModel).append(name);
  for (const auto &[saved, own] : kSaved)
    if (const size_t start = full.find(saved); start != std::string::npos)
      full.replace(start, saved.size(), own);
  return full;
}

} // namespace attnc
