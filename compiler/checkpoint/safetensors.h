#pragma once

#include "attnrt/result.h"
#include "runtime/format/types.h"
#include "runtime/support/descriptor.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace attnc {

/// An open file. It is read rather than mapped, so that resident memory does not grow with it.
struct TensorFile {
  std::string path;
  attnrt::Descriptor descriptor;

  /// Safe to call from several threads.
  attnrt::Status read(int64_t offset, std::span<std::byte> out) const;
};

struct BlockScales;
class RowSource;

/// Where a tensor's row-major elements are. They lie within the file.
struct StoredTensor {
  std::shared_ptr<const TensorFile> file;
  std::string name;
  /// As the file spells it.
  std::string dtype;
  /// Empty unless f32, f16 or bf16. For those and for types of one byte, `bytes` agrees with the
  /// shape.
  std::optional<attnrt::WeightType> type;
  std::vector<int64_t> shape;
  int64_t offset = 0;
  int64_t bytes = 0;
  /// Of an FP8 matrix from Checkpoint::use.
  std::shared_ptr<const BlockScales> scales;
  /// If present, has the rows of `shape`, and `type` is empty.
  std::shared_ptr<const RowSource> source;
};

using TensorMap = std::map<std::string, StoredTensor, std::less<>>;

/// Opens a safetensors file and checks its header against its size.
attnrt::Result<TensorMap> readSafetensors(const std::filesystem::path &path);

} // namespace attnc
