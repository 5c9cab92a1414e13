#include "compiler/checkpoint/safetensors.h"

#include "runtime/format/panels.h"
#include "runtime/support/errors.h"
#include "runtime/support/json.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>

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
  if (start.find("version https://git-lfs") != std::string_view::npos)
    return fail("{}: this is a Git LFS pointer, not the weights; run `git lfs pull`", path);
  // A header's length can spell any few bytes, but then its JSON follows.
  if (start.size() > kLengthBytes && start[kLengthBytes] == '{')
    return {};
  if (start.starts_with("GGUF") || start.starts_with("PK\3\4"))
    return fail("{}: this is a {} file, whatever its name; the weights are needed as safetensors",
                path, start.starts_with("GGUF") ? "GGUF" : "PyTorch");
  return {};
}

Result<std::string> readHeader(const TensorFile &file, int64_t fileBytes) {
  std::string start(std::min<int64_t>(fileBytes, 32), '\0');
  ATTN_TRY(file.read(0, std::as_writable_bytes(std::span(start))));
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
  if (!tensor.type && !tensor.dtype.starts_with("F8_") && tensor.dtype != "U8")
    return true; // It is never read.
  int64_t bytes = tensor.type ? attnrt::format::bitsOf(*tensor.type) / 8 : 1;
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

Status checkDisjoint(const TensorMap &tensors) {
  std::vector<const StoredTensor *> ordered;
  for (const auto &[name, tensor] : tensors)
    if (tensor.bytes > 0)
      ordered.push_back(&tensor);
  std::ranges::sort(ordered, {}, &StoredTensor::offset);
  for (size_t i = 1; i < ordered.size(); ++i)
    if (const StoredTensor &before = *ordered[i - 1];
        before.offset + before.bytes > ordered[i]->offset)
      return fail("{}: tensors '{}' and '{}' overlap, so the file is damaged; download it again",
                  before.file->path, before.name, ordered[i]->name);
  return {};
}

} // namespace

Status TensorFile::read(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(*descriptor, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR)
      continue;
    if (count <= 0)
      return fail("{}: cannot read the file: {}", path,
                  count < 0 ? attnrt::systemError() : "it has become shorter");
    out = out.subspan(count);
    offset += count;
  }
  return {};
}

Result<TensorMap> readSafetensors(const std::filesystem::path &path) {
  const auto file = std::make_shared<TensorFile>(TensorFile{path.string()});
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  file->descriptor = attnrt::Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file->descriptor || fstat(*file->descriptor, &status) != 0)
    return fail("{}: cannot read the file: {}", file->path, attnrt::systemError());
  if (!S_ISREG(status.st_mode))
    return fail("{}: this is not a regular file; expected safetensors", file->path);

  ATTN_ASSIGN(const std::string text, readHeader(*file, status.st_size));
  ATTN_ASSIGN(const Json header, attnrt::parseJson(text, file->path + " (header)", kHeaderLimits));
  if (!header.is_object())
    return fail("{}: the header is {}; expected an object that lists the tensors", file->path,
                attnrt::describeJson(header));

  const int64_t dataOffset = kLengthBytes + std::ssize(text);
  TensorMap tensors;
  for (const auto &[name, entry] : header.get_ref<const Json::object_t &>()) {
    if (name == "__metadata__")
      continue;
    Result<StoredTensor> tensor = readEntry(entry, status.st_size - dataOffset);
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
