#include "compiler/checkpoint/packed_tensors.h"

#include "compiler/checkpoint/mxfp4.h"
#include "compiler/checkpoint/packed_integers.h"
#include "runtime/plan/limits.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace attnc {

using attnrt::ceilDiv;
using attnrt::fail;
using attnrt::Result;
using attnrt::Status;
using attnrt::format::kSmallBlockColumns;
using Method = PackedFormat::Method;

namespace {

/// In an expected shape.
constexpr int64_t kAny = -1;

/// Of the dtypes of codes, scales and indices. Others are 0.
int64_t elementBytesOf(std::string_view dtype) {
  if (dtype == "U8" || dtype == "I8" || dtype == "F8_E8M0")
    return 1;
  if (dtype == "F16" || dtype == "BF16")
    return 2;
  return dtype == "I32" || dtype == "F32" ? 4 : dtype == "I64" ? 8 : 0;
}

using Dtypes = std::initializer_list<std::string_view>;
using Shape = std::initializer_list<int64_t>;

Status check(const StoredTensor &tensor, Dtypes dtypes, Shape shape) {
  if (std::ranges::count(dtypes, tensor.dtype) == 0)
    return fail("{}: tensor '{}' has dtype {}; expected {}. Check the config's quantization_config",
                tensor.file->path, tensor.name, tensor.dtype, fmt::join(dtypes, " or "));
  const auto fits = [](int64_t size, int64_t expected) {
    return expected == kAny ? size > 0 && size <= attnrt::limits::kDimension : size == expected;
  };
  if (!std::ranges::equal(tensor.shape, shape, fits)) {
    std::vector<std::string> sizes;
    for (const int64_t size : shape)
      sizes.push_back(size == kAny ? "any" : std::to_string(size));
    return fail("{}: tensor '{}' has shape [{}]; expected [{}]. Check the config's "
                "quantization_config",
                tensor.file->path, tensor.name, fmt::join(tensor.shape, ", "),
                fmt::join(sizes, ", "));
  }
  int64_t bytes = elementBytesOf(tensor.dtype);
  bool overflows = false;
  for (const int64_t size : tensor.shape)
    overflows |= __builtin_mul_overflow(bytes, size, &bytes);
  if (overflows || bytes != tensor.bytes)
    return fail("{}: tensor '{}' has {} bytes, which is not the size of its dtype and shape",
                tensor.file->path, tensor.name, tensor.bytes);
  return {};
}

/// Takes the tensors whose names begin alike out of the map, and puts their matrices in.
class Module {
public:
  Module(TensorMap &tensors, std::string prefix, const StoredTensor &codes)
      : tensors_(tensors), prefix_(std::move(prefix)), codes_(codes) {}

  bool has(const char *suffix) const { return tensors_.contains(prefix_ + suffix); }

  Result<StoredTensor> take(const char *suffix, Dtypes dtypes, Shape shape) {
    auto node = tensors_.extract(prefix_ + suffix);
    if (!node)
      return fail("{}: tensor '{}{}' is missing; '{}' needs it, so check that the checkpoint is "
                  "complete",
                  codes_.file->path, prefix_, suffix, codes_.name);
    ATTN_TRY(check(node.mapped(), dtypes, shape));
    return std::move(node.mapped());
  }

  Status add(const std::string &name, int64_t rows, std::shared_ptr<const RowSource> source) {
    StoredTensor matrix = codes_;
    matrix.shape = {rows, source->columns()};
    matrix.source = std::move(source);
    if (!tensors_.emplace(name, std::move(matrix)).second)
      return fail("{}: the tensors '{}' and '{}' are the same matrix; keep one", codes_.file->path,
                  name, codes_.name);
    return {};
  }

  Status add(PackedIntegers matrix) {
    // A matrix may have other groups than the config's, if they divide its rows.
    int64_t &width = matrix.format.groupColumns;
    if (matrix.groups == 1)
      width = 0;
    else if (width == 0 || ceilDiv(matrix.columns, width) != matrix.groups)
      width = ceilDiv(matrix.columns, matrix.groups);
    if (width > 0 && ceilDiv(matrix.columns, width) != matrix.groups)
      return fail("{}: tensor '{}' has {} groups, which {} columns do not make", codes_.file->path,
                  matrix.scales.name, matrix.groups, matrix.columns);
    const int64_t rows = matrix.rows;
    return add(prefix_ + ".weight", rows, rowsOf(std::move(matrix)));
  }

  const std::string &prefix() const { return prefix_; }

private:
  TensorMap &tensors_;
  std::string prefix_;
  StoredTensor codes_;
};

Status joinAwqOrGptq(Module &module, const PackedFormat &format) {
  PackedIntegers matrix = {.format = format};
  ATTN_ASSIGN(matrix.scales, module.take(".scales", {"F16", "BF16", "F32"}, {kAny, kAny}));
  matrix.groups = matrix.scales.shape[0];
  matrix.rows = matrix.scales.shape[1];
  const bool awq = format.method == Method::Awq;
  ATTN_ASSIGN(matrix.zeroPoints, module.take(".qzeros", {"I32"}, {matrix.groups, kAny}));
  const int64_t words = matrix.zeroPoints->shape[1];
  if (matrix.rows != 8 * words && (awq || matrix.rows != 4 * words))
    return fail("{}: tensor '{}' has {} words for {} rows; expected codes of {} bits",
                matrix.scales.file->path, matrix.zeroPoints->name, words, matrix.rows,
                awq ? "4" : "4 or 8");
  const int64_t perWord = matrix.rows / words;
  matrix.format.bits = static_cast<int>(32 / perWord);
  ATTN_ASSIGN(matrix.codes, module.take(".qweight", {"I32"}, {kAny, awq ? words : matrix.rows}));
  matrix.columns = matrix.codes.shape[0] * (awq ? 1 : perWord);
  if (format.scattered || module.has(".g_idx")) {
    ATTN_ASSIGN(matrix.groupOfColumn, module.take(".g_idx", {"I32"}, {matrix.columns}));
  }
  return module.add(std::move(matrix));
}

Result<int64_t> readColumnCount(Module &module) {
  ATTN_ASSIGN(const StoredTensor shape, module.take(".weight_shape", {"I64", "I32"}, {2}));
  const int64_t size = elementBytesOf(shape.dtype);
  int64_t columns = 0;
  ATTN_TRY(shape.file->read(shape.offset + size,
                            std::as_writable_bytes(std::span(&columns, 1)).first(size)));
  if (columns < 1 || columns > attnrt::limits::kDimension)
    return fail("{}: tensor '{}' gives {} columns, so the checkpoint is damaged", shape.file->path,
                shape.name, columns);
  return columns;
}

Status joinCompressed(Module &module, const PackedFormat &format) {
  PackedIntegers matrix = {.format = format};
  ATTN_ASSIGN(matrix.codes, module.take(".weight_packed", {"I32"}, {kAny, kAny}));
  matrix.rows = matrix.codes.shape[0];
  ATTN_ASSIGN(matrix.columns, readColumnCount(module));
  const int64_t perWord = matrix.codes.shape[1] == ceilDiv(matrix.columns, 4) ? 4 : 8;
  matrix.format.bits = static_cast<int>(32 / perWord);
  ATTN_TRY(check(matrix.codes, {"I32"}, {matrix.rows, ceilDiv(matrix.columns, perWord)}));
  ATTN_ASSIGN(matrix.scales,
              module.take(".weight_scale", {"F16", "BF16", "F32"}, {matrix.rows, kAny}));
  matrix.groups = matrix.scales.shape[1];
  matrix.format.symmetric = format.symmetric && !module.has(".weight_zero_point");
  if (!matrix.format.symmetric) {
    ATTN_ASSIGN(matrix.zeroPoints, module.take(".weight_zero_point", {"I32"},
                                               {ceilDiv(matrix.rows, perWord), matrix.groups}));
  }
  matrix.format.scattered = format.scattered || module.has(".weight_g_idx");
  if (matrix.format.scattered) {
    ATTN_ASSIGN(matrix.groupOfColumn, module.take(".weight_g_idx", {"I32"}, {matrix.columns}));
  }
  return module.add(std::move(matrix));
}

Status joinMxfp4(Module &module, const char *codes, const char *exponents) {
  Mxfp4Matrix matrix;
  ATTN_ASSIGN(matrix.exponents, module.take(exponents, {"U8", "F8_E8M0"}, {kAny, kAny}));
  const int64_t rows = matrix.exponents.shape[0];
  matrix.columns = matrix.exponents.shape[1] * kSmallBlockColumns;
  ATTN_ASSIGN(matrix.codes, module.take(codes, {"U8", "I8"}, {rows, matrix.columns / 2}));
  return module.add(module.prefix() + ".weight", rows, rowsOf(std::move(matrix)));
}

/// All experts in [experts, rows, blocks, 16]. With two matrices, their rows alternate.
Status joinMxfp4Experts(Module &module, const std::string &experts,
                        std::initializer_list<std::string_view> names) {
  Mxfp4Matrix matrix = {.rowStride = std::ssize(names)};
  ATTN_ASSIGN(matrix.exponents, module.take("_scales", {"U8", "F8_E8M0"}, {kAny, kAny, kAny}));
  const std::vector<int64_t> shape = matrix.exponents.shape;
  ATTN_ASSIGN(matrix.codes, module.take("_blocks", {"U8"},
                                        {shape[0], attnrt::roundUp(shape[1], matrix.rowStride),
                                         shape[2], kSmallBlockColumns / 2}));
  ATTN_TRY(check(matrix.exponents, {matrix.exponents.dtype},
                 {shape[0], matrix.codes.shape[1], shape[2]}));
  if (shape[0] > attnrt::limits::kExperts)
    return fail("{}: tensor '{}' has more experts than the limit of {}", matrix.codes.file->path,
                matrix.codes.name, attnrt::limits::kExperts);
  matrix.columns = shape[2] * kSmallBlockColumns;
  for (int64_t expert = 0; expert < shape[0]; ++expert) {
    matrix.firstRow = expert * shape[1];
    for (const std::string_view name : names) {
      ATTN_TRY(module.add(fmt::format("{}{}.{}.weight", experts, expert, name),
                          shape[1] / matrix.rowStride, rowsOf(matrix)));
      ++matrix.firstRow;
    }
  }
  return {};
}

/// Does nothing unless `name` has a matrix's codes.
Status join(TensorMap &tensors, const std::string &name, const PackedFormat &format) {
  const auto found = tensors.find(name);
  if (found == tensors.end() || found->second.source)
    return {};
  const StoredTensor &codes = found->second;
  std::optional<Module> module;
  const auto endsWith = [&](std::string_view suffix, std::string_view stem = {}) {
    if (name.ends_with(std::string(stem).append(suffix)))
      module.emplace(tensors, name.substr(0, name.size() - suffix.size()), codes);
    return module.has_value();
  };
  const auto experts = [&] { return name.substr(0, name.rfind('.') + 1); };

  if (endsWith("_blocks", ".experts.gate_up_proj"))
    return joinMxfp4Experts(*module, experts(), {"gate_proj", "up_proj"});
  if (endsWith("_blocks", ".experts.down_proj"))
    return joinMxfp4Experts(*module, experts(), {"down_proj"});
  if (format.method == Method::Mxfp4 && codes.dtype == "I8" && endsWith(".weight"))
    return joinMxfp4(*module, ".weight", ".scale");
  if (endsWith(".weight_packed")) {
    if (format.method == Method::Mxfp4)
      return joinMxfp4(*module, ".weight_packed", ".weight_scale");
    if (format.method == Method::CompressedTensors)
      return joinCompressed(*module, format);
  } else if (endsWith(".qweight") &&
             (format.method == Method::Awq || format.method == Method::Gptq)) {
    return joinAwqOrGptq(*module, format);
  }
  if (module)
    return fail(
        "{}: tensor '{}' is quantised, but the config's quantization_config does not say how",
        codes.file->path, codes.name);
  return {};
}

Result<bool> isAllZero(const StoredTensor &tensor) {
  std::vector<std::byte> bytes(tensor.bytes);
  ATTN_TRY(tensor.file->read(tensor.offset, bytes));
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

} // namespace

Result<std::vector<std::string>> joinPackedTensors(TensorMap &tensors, const PackedFormat &format) {
  std::vector<std::string> codes;
  std::vector<std::string> zeroBiases;
  for (const auto &[name, tensor] : tensors) {
    if (!tensor.type) {
      codes.push_back(name);
    } else if (format.method == Method::Gptq && name.ends_with(".bias")) {
      ATTN_ASSIGN(const bool zero, isAllZero(tensor));
      if (zero)
        zeroBiases.push_back(name);
    }
  }
  for (const std::string &name : codes)
    ATTN_TRY(join(tensors, name, format));
  return zeroBiases;
}

} // namespace attnc
