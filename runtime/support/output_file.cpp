#include "runtime/support/output_file.h"

#include "runtime/support/errors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cstdio>

namespace attnrt {

namespace fs = std::filesystem;

namespace {

constexpr mode_t kNewFileMode = 0666;

/// The only way for an unprivileged process to link a file that has no name.
std::string procPath(const Descriptor &file) { return fmt::format("/proc/self/fd/{}", *file); }

} // namespace

OutputFile::OutputFile(fs::path path, const char *flag, Sync sync)
    : path_(std::move(path)), flag_(flag), sync_(sync) {}

Error OutputFile::failure() const {
  const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  return fail("{}: cannot write the file: {}; {}name another place with {}", path_.string(),
              systemError(), full ? "make room, or " : "", flag_);
}

fs::path OutputFile::folder() const {
  return target_.has_parent_path() ? target_.parent_path() : ".";
}

Result<OutputFile> OutputFile::create(const fs::path &path, const char *flag, Sync sync) {
  OutputFile file(path, flag, sync);
  struct stat earlier = {};
  const bool replaces = stat(path.c_str(), &earlier) == 0;
  if (replaces ? !S_ISREG(earlier.st_mode) : errno != ENOENT) {
    file.descriptor_ = Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file.descriptor_ ? Result<OutputFile>(std::move(file)) : file.failure();
  }

  std::error_code error;
  file.target_ = replaces ? fs::canonical(path, error) : path;
  if (error)
    file.target_ = path;
  const fs::path folder = file.folder();
  file.descriptor_ =
      Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode));
  if (!file.descriptor_ || access(procPath(file.descriptor_).c_str(), F_OK) != 0) {
    file.temporary_ = std::make_unique<TemporaryName>(folder);
    file.descriptor_ = Descriptor(
        open(file.temporary_->path(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode));
  }
  if (!file.descriptor_)
    return file.failure();
  if (replaces)
    fchmod(*file.descriptor_, earlier.st_mode & ACCESSPERMS);
  return file;
}

Status OutputFile::reserve(int64_t bytes) {
  if (lseek(*descriptor_, 0, SEEK_CUR) < 0)
    return fail("{}: a plan cannot be written to a pipe or a terminal; name a file with {}",
                path_.string(), flag_);
  if (target_.empty())
    return {};
  // Asked for too much, fallocate would first take all that there is from everyone else.
  if (struct statvfs disk = {}; fstatvfs(*descriptor_, &disk) == 0 && disk.f_blocks > 0 &&
                                std::cmp_greater(bytes, disk.f_bavail * disk.f_frsize))
    return fail("{}: no space left: the file needs {} MB and the disk has {} MB; make room, or "
                "name another place with {}",
                path_.string(), bytes / 1'000'000 + 1, disk.f_bavail * disk.f_frsize / 1'000'000,
                flag_);
  if (fallocate(*descriptor_, 0, 0, bytes) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
    return failure();
  return {};
}

Status OutputFile::append(std::span<const std::byte> bytes) {
  const int64_t start = size_;
  while (!bytes.empty()) {
    const ssize_t count = write(*descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      return failure();
    bytes = bytes.subspan(count);
    size_ += count;
  }
  // Only a hint: what it fails to write, fsync reports.
  if (sync_ == Sync::Yes)
    sync_file_range(*descriptor_, start, size_ - start, SYNC_FILE_RANGE_WRITE);
  return {};
}

Status OutputFile::overwrite(int64_t offset, std::span<const std::byte> bytes) {
  if (lseek(*descriptor_, offset, SEEK_SET) < 0)
    return failure();
  const int64_t end = std::exchange(size_, offset);
  ATTN_TRY(append(bytes));
  size_ = end;
  if (lseek(*descriptor_, end, SEEK_SET) < 0)
    return failure();
  return {};
}

Status OutputFile::commit() {
  if (target_.empty())
    return {};
  if (sync_ == Sync::Yes && fsync(*descriptor_) != 0)
    return failure();
  const auto linkAs = [&](const char *name) {
    return linkat(AT_FDCWD, procPath(descriptor_).c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  };
  // A link cannot replace a file, so a nameless one may need a temporary name first.
  if (!temporary_ && !linkAs(target_.c_str())) {
    temporary_ = std::make_unique<TemporaryName>(folder());
    if (!linkAs(temporary_->path()))
      return failure();
  }
  if (temporary_ && std::rename(temporary_->path(), target_.c_str()) != 0)
    return failure();
  temporary_.reset();
  if (sync_ == Sync::No)
    return {};
  if (const Descriptor parent(open(folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); parent)
    fsync(*parent);
  return {};
}

} // namespace attnrt
