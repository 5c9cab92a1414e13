#pragma once

#include "compiler/checkpoint/safetensors.h"
#include "runtime/support/json.h"

// The GGUF container: keys with values, and a table of tensors. Nothing here knows of models.
namespace attnc::gguf {

/// Whether it is a file with GGUF's extension or its first bytes.
bool isGguf(const std::filesystem::path &path);

/// The files of a split model, by the name of any of them; otherwise just this one.
std::vector<std::filesystem::path> listParts(const std::filesystem::path &path);

struct Contents {
  /// Of the first part.
  std::string path;
  /// One flat object, whose keys have dots.
  std::shared_ptr<const attnrt::Json> metadata;
  /// Of all parts. A shape ends with the columns, and a dtype names a TensorType that is read.
  TensorMap tensors;
};

/// Reads the headers of a file and of its other parts, and checks them against the files' sizes.
attnrt::Result<Contents> readContents(const std::filesystem::path &path);

} // namespace attnc::gguf
