#include "compiler/gguf/container.h"

#include "compiler/checkpoint/tensor_file.h"
#include "compiler/gguf/blocks.h"
#include "compiler/support/paths.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/json_field.h"
#include "runtime/support/utf8.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <set>

namespace attnc::gguf {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Json;
using attnrt::JsonField;
using attnrt::quote;
using attnrt::Result;
using attnrt::Status;

namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kDamaged = "so the file is damaged; download it again";

constexpr int64_t kMaxHeaderBytes = int64_t{128} << 20;
constexpr uint64_t kMaxKeys = 4096;
/// The largest vocabularies have 1.3 million: tokens, their kinds and scores, and merges.
constexpr uint64_t kMaxValues = 4 << 20;
constexpr uint64_t kMaxTensors = 65536;
constexpr uint64_t kMaxNameBytes = 256;
constexpr uint32_t kMaxDimensions = 4;
constexpr int64_t kMaxParts = 999;

enum class ValueType : uint32_t {
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  F32,
  Bool,
  Text,
  Array,
  U64,
  I64,
  F64
};

/// Reads a header in order. The first mistake is kept, and from then on everything reads as 0.
class Cursor {
public:
  explicit Cursor(const OpenFile &opened) : file_(*opened.file), fileBytes_(opened.bytes) {}

  const Status &status() const { return status_; }
  int64_t position() const { return start_ + static_cast<int64_t>(used_); }
  /// Says what is being read, for messages.
  void enter(std::string place) { place_ = std::move(place); }

  void reject(std::string_view finding) {
    if (status_)
      status_ = fail("{}: {} {}", file_.path, place_, finding);
  }

  /// Valid until the next call.
  std::string_view bytes(uint64_t count) {
    if (count > buffer_.size() - used_)
      refill(count);
    if (!status_)
      return {};
    used_ += count;
    return std::string_view(buffer_).substr(used_ - count, count);
  }

  template <class T>
  T number() {
    T value = 0;
    if (const std::string_view stored = bytes(sizeof value); !stored.empty())
      std::memcpy(&value, stored.data(), stored.size());
    return value;
  }

  uint64_t count(std::string_view things, uint64_t most) {
    const auto value = number<uint64_t>();
    if (value > most)
      reject(fmt::format("has {} {}, more than the limit of {}; the file is probably damaged",
                         value, things, most));
    return status_ ? value : 0;
  }

  std::string text(uint64_t most) { return std::string(bytes(count("bytes", most))); }

private:
  void refill(uint64_t count) {
    constexpr int64_t kStep = 64 << 10;
    start_ = position();
    used_ = 0;
    buffer_.clear();
    if (std::cmp_greater(count, fileBytes_ - start_))
      reject("goes past the end of the file, which is cut short; download it again");
    if (std::cmp_greater(count, kMaxHeaderBytes - start_))
      reject(fmt::format("goes past the limit of {} bytes for a header", kMaxHeaderBytes));
    if (!status_)
      return;
    buffer_.resize(std::min(std::max<int64_t>(count, kStep), fileBytes_ - start_));
    status_ = file_.read(start_, std::as_writable_bytes(std::span(buffer_)));
  }

  const TensorFile &file_;
  int64_t fileBytes_;
  std::string place_ = "the header";
  std::string buffer_;
  /// Of the buffer in the file.
  int64_t start_ = 0;
  size_t used_ = 0;
  Status status_;
};

/// The shortest decimal that rounds to it, which is what the model's config said: 1e-05.
double widen(float value) {
  const std::string digits = fmt::format("{}", value);
  double wide = value;
  std::from_chars(digits.data(), digits.data() + digits.size(), wide);
  return wide;
}

Json readScalar(Cursor &in, ValueType type) {
  switch (type) {
    // clang-format off
  case ValueType::U8:   return in.number<uint8_t>();
  case ValueType::I8:   return in.number<int8_t>();
  case ValueType::U16:  return in.number<uint16_t>();
  case ValueType::I16:  return in.number<int16_t>();
  case ValueType::U32:  return in.number<uint32_t>();
  case ValueType::I32:  return in.number<int32_t>();
  case ValueType::U64:  return in.number<uint64_t>();
  case ValueType::I64:  return in.number<int64_t>();
  case ValueType::F32:  return widen(in.number<float>());
  case ValueType::F64:  return in.number<double>();
  case ValueType::Bool: return in.number<uint8_t>() != 0;
  case ValueType::Text: return in.text(kMaxHeaderBytes);
  // clang-format on
  case ValueType::Array:
    in.reject("is an array of arrays, which is not supported");
    return {};
  }
  in.reject(fmt::format("has the unknown type {}, {}", static_cast<uint32_t>(type), kDamaged));
  return {};
}

Json readMetadata(Cursor &in, uint64_t keys) {
  const auto readType = [&] { return static_cast<ValueType>(in.number<uint32_t>()); };
  Json metadata = Json::object();
  auto &members = metadata.get_ref<Json::object_t &>();
  members.reserve(keys); // Growing would copy the vocabulary.
  std::set<std::string> seen;
  uint64_t values = 0;
  while (members.size() < keys && in.status()) {
    in.enter(fmt::format("the name of key {}", members.size()));
    const std::string key = in.text(kMaxNameBytes);
    in.enter("key " + quote(key));
    if (!seen.insert(key).second)
      in.reject(fmt::format("is there twice, {}", kDamaged));
    const ValueType type = readType();
    if (type != ValueType::Array) {
      members.emplace_back(key, readScalar(in, type));
      continue;
    }
    const ValueType entryType = readType();
    const uint64_t length = in.count("entries", kMaxValues - values);
    values += length;
    Json entries = Json::array();
    while (entries.size() < length && in.status())
      entries.push_back(readScalar(in, entryType));
    members.emplace_back(key, std::move(entries));
  }
  return metadata;
}

/// Its offset is from the start of the data, and not yet checked.
StoredTensor readTensor(Cursor &in, uint64_t index) {
  in.enter(fmt::format("the name of tensor {}", index));
  StoredTensor tensor = {.name = in.text(kMaxNameBytes)};
  in.enter("tensor " + quote(tensor.name));
  const auto dimensions = in.number<uint32_t>();
  if (dimensions == 0 || dimensions > kMaxDimensions)
    in.reject(fmt::format("has {} dimensions, {}", dimensions, kDamaged));
  while (tensor.shape.size() < dimensions && in.status())
    tensor.shape.insert(tensor.shape.begin(), in.number<int64_t>());
  const auto id = in.number<uint32_t>();
  tensor.offset = in.number<int64_t>();

  const TensorType *type = findType(id);
  if (type == nullptr || type->columns == 0)
    in.reject(fmt::format("has the type {}, which is not supported; take another of the model's "
                          "files, such as Q4_K_M or IQ4_XS. The types that are read are {}",
                          type != nullptr ? type->name : std::to_string(id), listTypes()));
  if (type == nullptr || !in.status())
    return tensor;
  tensor.dtype = type->name;
  if (type->unpack == nullptr)
    tensor.type = type->packing;
  int64_t bytes = type->bytes;
  bool fits = tensor.shape.back() % type->columns == 0;
  for (const int64_t size : tensor.shape)
    fits = fits && size > 0 && !__builtin_mul_overflow(bytes, size, &bytes);
  if (!fits)
    in.reject(fmt::format("has the shape [{}], which no tensor of {} can have, {}",
                          fmt::join(tensor.shape, ", "), type->name, kDamaged));
  tensor.bytes = bytes / type->columns;
  return tensor;
}

Status checkSignature(const TensorFile &file, std::string_view start) {
  if (start.starts_with(kMagic))
    return {};
  if (start.starts_with("lmgg") || start.starts_with("fmgg") || start.starts_with("tjgg"))
    return fail("{}: this is a GGML file, from before GGUF; take a newer one", file.path);
  return fail("{}: this is not a GGUF file: it {}; download it again", file.path,
              start.empty() ? "is empty" : "starts with " + quote(start.substr(0, 8)));
}

Result<Contents> readPart(const fs::path &path) {
  ATTN_ASSIGN(const OpenFile opened, openTensorFile(path, "GGUF"));
  const auto &file = opened.file;
  ATTN_TRY(checkSignature(*file, opened.start));
  Cursor in(opened);
  in.bytes(kMagic.size());
  if (const auto version = in.number<uint32_t>(); version == 2 << 24 || version == 3 << 24)
    in.reject("is big-endian; expected a little-endian file");
  else if (version != 2 && version != 3)
    in.reject(fmt::format("is of GGUF's version {}; expected 2 or 3", version));
  const uint64_t count = in.count("tensors", kMaxTensors);
  const uint64_t keys = in.count("keys", kMaxKeys);
  Contents part = {file->path, std::make_shared<Json>(readMetadata(in, keys))};
  while (part.tensors.size() < count && in.status())
    if (const StoredTensor tensor = readTensor(in, part.tensors.size());
        !part.tensors.emplace(tensor.name, tensor).second)
      in.reject(fmt::format("is there twice, {}", kDamaged));
  ATTN_TRY(in.status());

  const JsonField key = JsonField(*part.metadata, file->path)["general.alignment"];
  const int64_t alignment = key.integer({1, 1 << 30}, 32);
  if (!std::has_single_bit<uint64_t>(alignment))
    key.reject("expected a power of two");
  ATTN_TRY(key.status());
  const int64_t data = attnrt::roundUp(in.position(), alignment);
  for (auto &[name, tensor] : part.tensors) {
    if (tensor.offset < 0 || tensor.offset % alignment != 0)
      return fail("{}: tensor {} is not aligned to {} bytes, {}", file->path, quote(name),
                  alignment, kDamaged);
    if (tensor.offset > opened.bytes || tensor.bytes > opened.bytes - data - tensor.offset)
      return fail("{}: tensor {} goes past the end of the file, which is cut short at {} bytes; "
                  "download it again",
                  file->path, quote(name), opened.bytes);
    tensor.offset += data;
    tensor.file = file;
  }
  ATTN_TRY(checkDisjoint(part.tensors));
  return part;
}

/// Checks that it is part `index` of `count`, and returns how many tensors all have together.
Result<int64_t> checkPlace(const Contents &part, int64_t index, int64_t count) {
  const JsonField keys(*part.metadata, part.path);
  for (const auto &[name, expected] : {std::pair("split.no", index), {"split.count", count}})
    if (keys[name].integer({0, kMaxParts}) != expected)
      keys[name].reject(fmt::format("expected {} in a file of this name", expected));
  const int64_t tensors = keys["split.tensors.count"].integer({0, kMaxTensors});
  ATTN_TRY(keys.status());
  return tensors;
}

Result<Contents> readParts(const std::vector<fs::path> &paths) {
  Contents whole;
  int64_t tensors = 0;
  for (int64_t index = 0; index < std::ssize(paths); ++index) {
    if (!isListed(paths[index]))
      return fail("{}: this part of the model is missing; download all {} into one folder",
                  paths[index].string(), paths.size());
    ATTN_ASSIGN(Contents part, readPart(paths[index]));
    ATTN_ASSIGN(const int64_t stated, checkPlace(part, index, std::ssize(paths)));
    if (index == 0) {
      whole = {part.path, part.metadata};
      tensors = stated;
    }
    whole.tensors.merge(part.tensors);
    if (stated != tensors || !part.tensors.empty() || std::ssize(whole.tensors) > tensors)
      return fail("{}: its tensors do not go with those of the parts before it; download all parts "
                  "of one model",
                  part.path);
  }
  if (std::ssize(whole.tensors) != tensors)
    return fail("{}: the parts have {} tensors, but 'split.tensors.count' is {}; download all "
                "parts of one model",
                whole.path, whole.tensors.size(), tensors);
  return whole;
}

} // namespace

bool isGguf(const fs::path &path) {
  if (std::error_code ignored; fs::is_directory(path, ignored))
    return false;
  if (path.extension() == kExtension)
    return true;
  // Opening a pipe would disturb its writer.
  if (std::error_code ignored; !fs::is_regular_file(path, ignored))
    return false;
  const Result<OpenFile> opened = openTensorFile(path, "GGUF");
  return opened && opened->start.starts_with(kMagic);
}

std::vector<fs::path> listParts(const fs::path &path) {
  const auto suffix = [](int64_t number, int64_t count) {
    return fmt::format("-{:05}-of-{:05}{}", number, count, kExtension);
  };
  const std::string name = path.string();
  const size_t length = suffix(1, 1).size();
  int64_t count = 0;
  if (const char *end = name.data() + name.size(); name.size() >= length)
    std::from_chars(end - kExtension.size() - 5, end, count);
  std::vector<fs::path> parts;
  for (int64_t number = 1; number <= count && count <= kMaxParts; ++number)
    parts.emplace_back(name.substr(0, name.size() - length) + suffix(number, count));
  return std::ranges::count(parts, path) == 1 ? parts : std::vector{path};
}

Result<Contents> readContents(const fs::path &path) {
  if (const std::vector<fs::path> parts = listParts(path); parts.size() > 1)
    return readParts(parts);
  ATTN_ASSIGN(Contents whole, readPart(path));
  const JsonField count = JsonField(*whole.metadata, whole.path)["split.count"];
  if (count.integer({0, kMaxParts}, 1) > 1)
    count.reject("the parts of a split model must keep their names, which end like "
                 "-00001-of-00003.gguf");
  ATTN_TRY(count.status());
  return whole;
}

} // namespace attnc::gguf
