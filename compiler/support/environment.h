#pragma once

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

namespace attnc {

/// A variable that is empty counts as absent.
inline std::optional<std::string> environment(const char *name) {
  const char *value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

inline std::filesystem::path homeFolder() {
  if (const std::optional<std::string> home = environment("HOME"))
    return *home;
  const passwd *user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : "/";
}

/// With `~/` expanded, which a .env file or a unit file leaves as it is.
inline std::optional<std::filesystem::path> pathFromEnvironment(const char *name) {
  const std::optional<std::string> path = environment(name);
  if (path && path->starts_with("~/"))
    return homeFolder() / path->substr(2);
  return path;
}

inline std::filesystem::path userCacheFolder() {
  return pathFromEnvironment("XDG_CACHE_HOME").value_or(homeFolder() / ".cache");
}

} // namespace attnc
