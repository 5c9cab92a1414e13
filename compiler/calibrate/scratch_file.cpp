#include "compiler/calibrate/scratch_file.h"

#include "runtime/support/errors.h"
#include "runtime/support/output_file.h"

#include <fcntl.h>
#include <sys/mman.h>

namespace attnc {

using namespace attnrt;

Result<ScratchFile> ScratchFile::create(const std::filesystem::path &folder, const char *flag,
                                        int64_t bytes) {
  const TemporaryName name(folder);
  ATTN_ASSIGN(OutputFile reserved, OutputFile::create(name.path(), flag, OutputFile::Sync::No));
  ATTN_TRY(reserved.reserve(bytes));
  ATTN_TRY(reserved.commit());
  const Descriptor file(open(name.path(), O_RDWR | O_CLOEXEC));
  void *data = file && ftruncate(*file, bytes) == 0
                   ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0)
                   : MAP_FAILED;
  if (data == MAP_FAILED)
    return fail("{}: cannot map a scratch file: {}; name another place with {}", folder.string(),
                systemError(), flag);
  ScratchFile scratch;
  scratch.mapping_ = {static_cast<std::byte *>(data), Unmap{static_cast<size_t>(bytes)}};
  return scratch;
}

void ScratchFile::putAway() const { madvise(data(), mapping_.get_deleter().bytes, MADV_DONTNEED); }

void ScratchFile::Unmap::operator()(std::byte *data) const { munmap(data, bytes); }

} // namespace attnc
