#include "tools/attn-rt/tensor_dump.h"

#include "runtime/support/errors.h"
#include "tools/attn-rt/files.h"
#include "tools/attn-rt/npy_file.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

namespace attnrt::tool {
namespace {

namespace fs = std::filesystem;

/// A plan may call a launch anything, "../../x" included.
std::string asFileName(std::string_view name) {
  constexpr size_t kLongest = 120;
  std::string safe(name.substr(0, kLongest));
  const auto unsafe = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::replace_if(safe.begin(), safe.end(), unsafe, '_');
  return safe;
}

void appendInOrder(std::vector<float> &values, const TensorView &view) {
  if (view.shape.empty())
    return values.push_back(*view.data);
  for (int64_t i = 0; i < view.shape[0]; ++i)
    appendInOrder(
        values, {view.data + i * view.strides[0], view.shape.subspan(1), view.strides.subspan(1)});
}

} // namespace

Status TensorDump::createFolder() const {
  std::error_code error;
  fs::create_directories(options_.dumpFolder, error);
  if (error)
    return fail("{}: cannot create the folder: {}", options_.dumpFolder, error.message());
  return {};
}

Status TensorDump::save(const KernelEvent &event) {
  step_ += event.index == 0 ? 1 : 0;
  const std::span<const int64_t> shape = event.output.shape;
  if (shape.empty() || std::ranges::count(shape, 0) > 0)
    return {};
  const fs::path path =
      fs::path(options_.dumpFolder) /
      fmt::format("{:04}_{:04}_{}.npy", step_, event.index, asFileName(event.name));
  ATTN_TRY(checkNotAnInput(path, options_));
  ATTN_ASSIGN(const auto file,
              NpyFile::create(path, "--dump-tensors", {shape.begin() + 1, shape.end()}));
  std::vector<float> values;
  appendInOrder(values, event.output);
  ATTN_TRY(file->append(values));
  return file->finish();
}

} // namespace attnrt::tool
