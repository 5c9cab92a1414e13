#pragma once

#include "runtime/support/json_field.h"

#include <filesystem>
#include <set>
#include <string>

// Every file of a checkpoint that compiling may read, whether or not it exists. These are what a
// download brings, and what a kept plan depends on. Names are relative to the checkpoint's folder.
// Some come from its files, so a list grows as those arrive, and such a name may lead anywhere.
namespace attnc {

inline constexpr const char *kConfigFile = "config.json";
inline constexpr const char *kWeightsFile = "model.safetensors";
inline constexpr const char *kShardIndexFile = "model.safetensors.index.json";
inline constexpr const char *kAdapterConfigFile = "adapter_config.json";
inline constexpr const char *kAdapterWeightsFile = "adapter_model.safetensors";

/// Whether it has a PEFT adapter, and no model's weights.
bool isAdapterFolder(const std::filesystem::path &folder);

/// All but the model's weights. An adapter's are among them, since even its IR needs those.
std::set<std::string> listDescriptionFiles(const std::filesystem::path &folder,
                                           const std::filesystem::path &config,
                                           const std::vector<attnrt::Override> &overrides);

std::set<std::string> listWeightFiles(const std::filesystem::path &folder);

} // namespace attnc
