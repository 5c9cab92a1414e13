#include "compiler/checkpoint/safetensors.h"

#include "compiler/checkpoint/tensor_file.h"
#include "runtime/format/panels.h"
#include "runtime/support/errors.h"
#include "runtime/support/json.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

namespace attnc {

using attnrt::fail;
using attnrt::Json;
using attnrt::Result;
using attnrt::Status;
using attnrt::WeightType;

namespace {

constexpr attnrt::JsonLimits kHeaderLimits = {.maxBytes = int64_t{32} << 20, .maxValues = 1 << 20};
constexpr int64_t kLengthBytes = 8;

std::optional<WeightType> floatType(std::string_view dtype) {
  if (dtype == "F32")
    return WeightType::F32;
  if (dtype == "F16")
    return WeightType::F16;
  return dtype == "BF16" ? std::optional(WeightType::BF16) : std::nullopt;
}

/// Recognises the files that people find where a safetensors file should be.
Status checkSignature(std::string_view start, const std::string &path) {
  // A header's length can spell any few bytes, but then its JSON follows.
  if (start.size() > kLengthBytes && start[kLengthBytes] == '{')
    return {};
  if (start.starts_with("GGUF"))
    return fail("{}: this is a GGUF file, whatever its name; give it as the model", path);
  if (start.starts_with("PK\3\4"))
    return fail("{}: this is a PyTorch file, whatever its name; the weights are needed as "
                "safetensors",
                path);
  return {};
}

Result<std::string> readHeader(const TensorFile &file, int64_t fileBytes, std::string_view start) {
  ATTN_TRY(checkSignature(start, file.path));
  uint64_t length = 0;
  std::memcpy(&length, start.data(), std::min(start.size(), sizeof length));
  if (std::cmp_greater(length, fileBytes - kLengthBytes))
    return fail("{}: the file is cut short or is not safetensors: its {} bytes cannot hold its "
                "header; download it again",
                file.path, fileBytes);
  if (std::cmp_greater(length, kHeaderLimits.maxBytes))
    return fail("{}: the header has {} bytes, more than the limit of {}", file.path, length,
                kHeaderLimits.maxBytes);
  std::string header(length, '\0');
  ATTN_TRY(file.read(kLengthBytes, std::as_writable_bytes(std::span(header))));
  return header;
}

std::optional<std::vector<int64_t>> readSizes(const Json &entry, std::string_view key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array())
    return std::nullopt;
  std::vector<int64_t> sizes;
  for (const Json &size : *list) {
    if (!size.is_number_unsigned() || !std::in_range<int64_t>(size.get<uint64_t>()))
      return std::nullopt;
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

bool sizeAgrees(const StoredTensor &tensor) {
  const int64_t indexBytes = tensor.dtype == "I64" ? 8 : tensor.dtype == "I32" ? 4 : 0;
  if (!tensor.type && !tensor.dtype.starts_with("F8_") && tensor.dtype != "U8" && indexBytes == 0)
    return true; // Whatever reads it checks its size.
  int64_t bytes =
      tensor.type ? attnrt::format::bitsOf(*tensor.type) / 8 : std::max<int64_t>(indexBytes, 1);
  for (const int64_t size : tensor.shape)
    if (__builtin_mul_overflow(bytes, size, &bytes))
      return false;
  return bytes == tensor.bytes;
}

/// The offset is from the end of the header, and errors do not yet name the tensor.
Result<StoredTensor> readEntry(const Json &entry, int64_t dataBytes) {
  const auto dtype = entry.find("dtype");
  const std::optional<std::vector<int64_t>> shape = readSizes(entry, "shape");
  const std::optional<std::vector<int64_t>> offsets = readSizes(entry, "data_offsets");
  if (dtype == entry.end() || !dtype->is_string() || !shape || !offsets || offsets->size() != 2 ||
      offsets->front() > offsets->back())
    return fail("lacks a valid dtype, shape or data_offsets");
  if (offsets->back() > dataBytes)
    return fail("ends {} bytes after the file, which is cut short", offsets->back() - dataBytes);
  StoredTensor tensor = {.dtype = dtype->get<std::string>(),
                         .type = floatType(dtype->get<std::string>()),
                         .shape = *shape,
                         .offset = offsets->front(),
                         .bytes = offsets->back() - offsets->front()};
  if (!sizeAgrees(tensor))
    return fail("has {} bytes, which is not the size of its dtype and shape", tensor.bytes);
  return tensor;
}

} // namespace

Result<TensorMap> readSafetensors(const std::filesystem::path &path) {
  ATTN_ASSIGN(const OpenFile opened, openTensorFile(path, "safetensors"));
  const auto &[file, fileBytes, start] = opened;
  ATTN_ASSIGN(const std::string text, readHeader(*file, fileBytes, start));
  ATTN_ASSIGN(const Json header, attnrt::parseJson(text, file->path + " (header)", kHeaderLimits));
  if (!header.is_object())
    return fail("{}: the header is {}; expected an object that lists the tensors", file->path,
                attnrt::describeJson(header));

  const int64_t dataOffset = kLengthBytes + std::ssize(text);
  TensorMap tensors;
  for (const auto &[name, entry] : header.get_ref<const Json::object_t &>()) {
    if (name == "__metadata__")
      continue;
    Result<StoredTensor> tensor = readEntry(entry, fileBytes - dataOffset);
    if (!tensor)
      return fail("{}: tensor '{}' {}; download the file again", file->path, name,
                  tensor.error().message);
    tensor->file = file;
    tensor->name = name;
    tensor->offset += dataOffset;
    tensors.emplace(name, *std::move(tensor));
  }
  ATTN_TRY(checkDisjoint(tensors));
  return tensors;
}

} // namespace attnc
