#include "tools/attn-rt/npy_file.h"

#include "runtime/support/errors.h"

#include <fmt/format.h>

#include <filesystem>

namespace attnrt::tool {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

/// Version 1.0, with a header of 118 more bytes: room for any shape, so it is rewritten in place.
constexpr std::string_view kPreamble = "\x93NUMPY\x01\x00\x76\x00"sv;
constexpr int kDictionaryBytes = 0x76;

} // namespace

Result<std::unique_ptr<NpyFile>> NpyFile::create(const std::string &path, const char *flag,
                                                 std::vector<int64_t> rowShape) {
  std::error_code error;
  if (const fs::file_status status = fs::status(path, error);
      fs::is_fifo(status) || fs::is_socket(status))
    return fail("{}: a .npy file cannot be written to a pipe, since its header comes last; give "
                "the name of a file",
                path);
  ATTN_ASSIGN(OutputFile file, OutputFile::create(path, flag, OutputFile::Sync::No));
  std::unique_ptr<NpyFile> npy(new NpyFile(std::move(file), std::move(rowShape)));
  const std::string header = npy->header();
  ATTN_TRY(npy->file_.append(std::as_bytes(std::span(header))));
  return npy;
}

Status NpyFile::append(std::span<const float> values) {
  values_ += std::ssize(values);
  return file_.append(std::as_bytes(values));
}

Status NpyFile::finish() {
  const std::string text = header();
  ATTN_TRY(file_.overwrite(0, std::as_bytes(std::span(text))));
  return file_.commit();
}

std::string NpyFile::header() const {
  int64_t rows = values_;
  for (const int64_t extent : rowShape_)
    rows /= extent;
  const std::string dictionary =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}", rows,
                  fmt::join(rowShape_, ", "));
  return fmt::format("{}{:<{}}\n", kPreamble, dictionary, kDictionaryBytes - 1);
}

} // namespace attnrt::tool
