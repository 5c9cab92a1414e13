#pragma once

#include "compiler/support/warnings.h"
#include "test/support/outcome.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace attnc::test {

template <class T>
std::string bytesOf(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)};
}

inline std::string safetensors(const std::string &header, const std::string &data) {
  return bytesOf<uint64_t>({header.size()}) + header + data;
}

struct Entry {
  std::string name;
  std::string shape; // as JSON
  std::string data;
  std::string dtype = "F32";
};

inline std::string safetensors(const std::vector<Entry> &entries) {
  std::string header = R"({"__metadata__": {"format": "pt"})";
  std::string data;
  for (const Entry &entry : entries) {
    header += ", \"" + entry.name + R"(": {"dtype": ")" + entry.dtype + R"(", "shape": )" +
              entry.shape + R"(, "data_offsets": [)" + std::to_string(data.size()) + ", " +
              std::to_string(data.size() + entry.data.size()) + "]}";
    data += entry.data;
  }
  return safetensors(header + "}", data);
}

inline testing::AssertionResult mentions(const std::string &text, std::string_view part) {
  if (text.find(part) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected \"" << part << "\" in \"" << text << '"';
}

using attnrt::test::failsWith;
using attnrt::test::valueOf;

/// Gives each test an empty folder, with a space in its name, and collects warnings.
class FolderTest : public testing::Test {
protected:
  FolderTest() {
    std::string name = testing::TempDir() + "attnc test XXXXXX";
    if (mkdtemp(name.data()) == nullptr)
      throw std::runtime_error("cannot make " + name);
    folder = name;
  }
  ~FolderTest() override {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::filesystem::path save(const std::string &name, const std::string &contents) const {
    std::ofstream(folder / name, std::ios::binary) << contents;
    return folder / name;
  }

  std::filesystem::path folder;
  std::string warnings;
  Warn warn = [this](const std::string &message) { warnings += message + "\n"; };
};

} // namespace attnc::test
