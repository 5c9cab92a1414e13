#include "runtime/plan/mapped_file.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace attnrt {
namespace {

constexpr int64_t kHugePageBytes = int64_t{2} << 20;
constexpr int64_t kReadableAfter = 64;
constexpr int64_t kGuardBytes = int64_t{64} << 10;

Error systemError(std::string_view action) {
  return fail("cannot {} the plan: {}", action, std::generic_category().message(errno));
}

bool operator==(const timespec &a, const timespec &b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool mayBeWritten(const struct stat &before, const struct stat &now) {
  // A writer can put the time of modification back, but not that of change. That one also moves
  // with chmod, and when a new plan is renamed over this one.
  const bool isExplained = before.st_mode != now.st_mode || before.st_nlink != now.st_nlink;
  return before.st_size != now.st_size || before.st_mtim != now.st_mtim ||
         (before.st_ctim != now.st_ctim && !isExplained);
}

} // namespace

MappedFile::~MappedFile() {
  guard_.reset();
  if (descriptor_ >= 0)
    close(descriptor_);
  if (reservation_.empty())
    return;
  ASAN_UNPOISON_MEMORY_REGION(bytes_.data() + bytes_.size(), kGuardBytes);
  munmap(reservation_.data(), reservation_.size());
}

Status MappedFile::map(const std::string &path, size_t headBytes) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0)
    return systemError("open");
  if (fstat(descriptor_, &seen_) != 0)
    return systemError("read");
  if (S_ISDIR(seen_.st_mode))
    return fail("this is a folder, not a plan; compile a checkpoint folder with "
                "`attnc FOLDER -o plan.bin`");
  if (!S_ISREG(seen_.st_mode))
    return fail("this is not a regular file; a plan is mapped, so save it to a file first");
  if (seen_.st_size == 0)
    return {};

  const size_t size = seen_.st_size;
  const size_t reserved = size + kHugePageBytes + kGuardBytes;
  void *area = mmap(nullptr, reserved, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED)
    return systemError("map");
  reservation_ = {static_cast<std::byte *>(area), reserved};
  const auto address = reinterpret_cast<intptr_t>(area);
  std::byte *start = reservation_.data() + (roundUp(address, kHugePageBytes) - address);
  bytes_ = {start, size};
  if (mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor_, 0) == MAP_FAILED)
    return systemError("map");
  madvise(start, size, MADV_HUGEPAGE); // only advice: not every file system can
  ASAN_POISON_MEMORY_REGION(start + size + kReadableAfter, kGuardBytes - kReadableAfter);
  guard_.emplace(bytes_);
  head_.resize(std::min(size, headBytes));
  return read(0, head_);
}

Status MappedFile::keepOnly(std::span<const std::byte> part) const {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t begin = part.data() - bytes_.data();
  for (const auto &[first, end] : {std::pair<int64_t, int64_t>{0, roundDown(begin, page)},
                                   {roundUp(begin + std::ssize(part), page), std::ssize(bytes_)}})
    if (first < end && mmap(const_cast<std::byte *>(bytes_.data()) + first, end - first, PROT_READ,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
      return systemError("map");
  return {};
}

Status MappedFile::read(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
    if (count == 0)
      return fail("the plan was truncated while it was being read");
    if (count < 0 && errno != EINTR)
      return systemError("read");
    offset += greater(count, 0);
    out = out.subspan(greater(count, 0));
  }
  return {};
}

bool MappedFile::isRecognisable(const struct stat &now) const {
  // A write sets the file's times before it copies its data. This waits for the file's lock, and so
  // for the data, on the file systems where reading does not.
  lseek(descriptor_, 0, SEEK_DATA);
  std::vector<std::byte> head(head_.size());
  return now.st_size == std::ssize(bytes_) && read(0, head) && head == head_;
}

Result<int64_t> MappedFile::revision() const {
  const std::lock_guard lock(mutex_);
  // This fails for a file that another machine has replaced, and so left as it was.
  if (struct stat now = {}; !changed_ && fstat(descriptor_, &now) == 0) {
    if (mayBeWritten(seen_, now)) {
      ++revision_;
      changed_ = !isRecognisable(now);
    }
    seen_ = now;
  }
  if (changed_ || (guard_->tripped() && revision_ > 0))
    return fail("the plan's file changed while it was in use; load it again, and in future replace "
                "a plan by renaming a new file over it, as attnc and mv do");
  if (guard_->tripped())
    return fail("the system could not read a part of the plan; check its disk, and load it again");
  return revision_;
}

} // namespace attnrt
