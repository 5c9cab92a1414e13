#include "runtime/locate/locate.h"

#include "runtime/format/container.h"
#include "runtime/locate/own_folder.h"
#include "runtime/support/descriptor.h"
#include "runtime/support/errors.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>

namespace attnrt {
namespace {

namespace fs = std::filesystem;

bool isAlphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool hasCheckpointExtension(const fs::path &file) {
  constexpr std::array kExtensions = {".gguf", ".json", ".mlir", ".safetensors"};
  return std::ranges::find(kExtensions, file.extension()) != kExtensions.end();
}

/// A plan, a config and a GGUF file may each have any name, so their first bytes decide.
bool isCheckpointFile(const fs::path &file) {
  std::array<char, 64> buffer = {};
  const Descriptor descriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!descriptor || read(*descriptor, buffer.data(), buffer.size()) < 0 ||
      std::equal(format::kMagic.begin(), format::kMagic.end(), buffer.begin()))
    return false;
  const std::string_view start(buffer.data(), buffer.size());
  const size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return hasCheckpointExtension(file) || start.starts_with("GGUF") ||
         (first != std::string_view::npos && start[first] == '{');
}

} // namespace

bool isPlainName(std::string_view text) {
  const auto isAllowed = [](char c) {
    return isAlphanumeric(c) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return !text.empty() && isAlphanumeric(text.front()) && std::ranges::all_of(text, isAllowed) &&
         text.find("..") == std::string_view::npos && !text.ends_with('/');
}

bool looksLikeModelName(std::string_view text) {
  return isPlainName(text) && std::ranges::count(text, '/') <= 1 && !hasCheckpointExtension(text) &&
         !text.ends_with(".bin") && !text.ends_with(".plan") && !text.ends_with('.');
}

std::optional<GgufName> parseGgufName(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos)
    return std::nullopt;
  const GgufName name = {std::string(text.substr(0, colon)), std::string(text.substr(colon + 1))};
  const bool valid = looksLikeModelName(name.repository) &&
                     name.repository.find('/') != std::string::npos && isPlainName(name.tag);
  return valid ? std::optional(name) : std::nullopt;
}

bool needsCompiling(const std::string &model) {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(model, ignored)))
    return looksLikeModelName(model) || parseGgufName(model);
  return fs::is_directory(model, ignored) ||
         (fs::is_regular_file(model, ignored) && isCheckpointFile(model));
}

Result<std::vector<std::string>> compilerCommand() {
  std::vector<fs::path> folders = {ownFolder()};
  if (const char *path = std::getenv("PATH"))
    for (const auto folder : std::views::split(std::string_view(path), ':'))
      folders.emplace_back(std::string_view(folder.begin(), folder.end()));
  // Never from the current folder, which may be a checkpoint that someone else made.
  for (const fs::path &folder : folders)
    if (const fs::path file = folder / "attnc";
        folder.is_absolute() && access(file.c_str(), X_OK) == 0)
      if (std::error_code ignored; fs::is_regular_file(file, ignored))
        return std::vector{file.string(), std::string(kChildFlag)};
  return fail("there is no attnc in {} or on PATH: a build without MLIR 22 leaves it out, so "
              "install one that has it, or give a plan that was compiled elsewhere",
              folders.front().string());
}

} // namespace attnrt
