#include "compiler/support/file_lock.h"

#include "compiler/support/console.h"
#include "runtime/support/errors.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace attnc {

attnrt::Result<attnrt::Descriptor> lockFile(const std::filesystem::path &path,
                                            std::string_view doing) {
  while (true) {
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    if (error)
      return attnrt::fail("{}: cannot create the folder: {}", path.parent_path().string(),
                          error.message());
    attnrt::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (!file)
      return attnrt::fail("{}: cannot create the file: {}", path.string(), attnrt::systemError());
    // Where the file system has no locks, work is at worst done twice: results appear whole.
    if (flock(*file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      report("note", fmt::format("waiting for another process, which is {}", doing));
      flock(*file, LOCK_EX);
    }
    struct stat held = {};
    struct stat named = {};
    if (fstat(*file, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino)
      return file;
  }
}

} // namespace attnc
