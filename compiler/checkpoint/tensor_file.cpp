#include "compiler/checkpoint/tensor_file.h"

#include "runtime/support/errors.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace attnc {

using attnrt::fail;
using attnrt::Status;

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

attnrt::Result<OpenFile> openTensorFile(const std::filesystem::path &path,
                                        std::string_view format) {
  const auto file = std::make_shared<TensorFile>(TensorFile{path.string()});
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  file->descriptor = attnrt::Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file->descriptor || fstat(*file->descriptor, &status) != 0)
    return fail("{}: cannot read the file: {}", file->path, attnrt::systemError());
  if (!S_ISREG(status.st_mode))
    return fail("{}: this is not a regular file; expected {}", file->path, format);
  std::string start(std::min<int64_t>(status.st_size, 32), '\0');
  ATTN_TRY(file->read(0, std::as_writable_bytes(std::span(start))));
  if (start.find("version https://git-lfs") != std::string::npos)
    return fail("{}: this is a Git LFS pointer, not the weights; run `git lfs pull`", file->path);
  return OpenFile{file, status.st_size, std::move(start)};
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

} // namespace attnc
