#pragma once

#include "compiler/checkpoint/safetensors.h"

#include <string_view>

// What the readers of all files of tensors do alike.
namespace attnc {

struct OpenFile {
  std::shared_ptr<const TensorFile> file;
  int64_t bytes = 0;
  /// Its first few, which tell what it is.
  std::string start;
};

/// `format` is what the file should be, for a message.
attnrt::Result<OpenFile> openTensorFile(const std::filesystem::path &path, std::string_view format);

/// For the tensors of one file.
attnrt::Status checkDisjoint(const TensorMap &tensors);

} // namespace attnc
