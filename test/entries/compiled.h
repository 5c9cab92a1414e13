#pragma once

#include "runtime/support/files.h"
#include "test/api/harness.h"

#include <gtest/gtest.h>

#include <unistd.h>

#include <cstdlib>
#include <string>

namespace attnrt::test {

inline std::string readFixture(const std::string &path) {
  return take(readFile(ATTNC_FIXTURES "/" + path, 1 << 24));
}

/// The plan that attnc makes of a checkpoint among the fixtures.
inline std::vector<std::byte> compiled(const std::string &fixture, const std::string &flags = "") {
  const std::string path = testing::TempDir() + "entries-" + std::to_string(getpid()) + ".bin";
  const std::string command = "'" ATTNC_TOOL "' '" ATTNC_FIXTURES "/" + fixture + "' " + flags +
                              " -o '" + path + "' 2>/dev/null";
  if (std::system(command.c_str()) != 0) // NOLINT(bugprone-command-processor)
    throw std::runtime_error("this failed: " + command);
  const std::string text = take(readFile(path, 1 << 24));
  std::filesystem::remove(path);
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

inline Model open(std::span<const std::byte> bytes) {
  return take(Model::open(PlanFile(bytes).path()));
}

} // namespace attnrt::test
