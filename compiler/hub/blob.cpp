#include "compiler/hub/blob.h"

#include "runtime/support/descriptor.h"
#include "runtime/support/errors.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>

#include <vector>

namespace attnc::hub {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Result;
using attnrt::Status;

namespace {

class PartialFile final : public Body {
public:
  PartialFile(fs::path path, const RemoteFile &file, const std::function<void(int64_t)> &progress)
      : path_(std::move(path)), file_(file), progress_(progress) {}

  Status open() {
    descriptor_ =
        attnrt::Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    size_ = descriptor_ ? lseek(*descriptor_, 0, SEEK_END) : -1;
    if (size_ < 0)
      return failure();
    return size_ > file_.bytes ? clear() : Status();
  }

  int64_t kept() const override { return size_; }
  bool mayBeWhole() const override { return size_ == file_.bytes; }

  Status clear() override {
    size_ = 0;
    return ftruncate(*descriptor_, 0) == 0 ? Status() : failure();
  }

  Status append(std::string_view bytes) override {
    if (std::ssize(bytes) > file_.bytes - size_) {
      ATTN_TRY(clear());
      return fail("the hub sent more than the {} bytes that it listed", file_.bytes);
    }
    while (!bytes.empty()) {
      const ssize_t count = pwrite(*descriptor_, bytes.data(), bytes.size(), size_);
      if (count < 0)
        return failure();
      bytes.remove_prefix(count);
      size_ += count;
    }
    progress_(size_);
    return {};
  }

  /// Of what is in the file now, whoever wrote it.
  Result<std::string> hash() const {
    const bool ofGit = file_.hash.size() == kSha1Digits;
    const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX *)> state(EVP_MD_CTX_new(),
                                                                    EVP_MD_CTX_free);
    if (!state || EVP_DigestInit(state.get(), ofGit ? EVP_sha1() : EVP_sha256()) != 1)
      return fail("OpenSSL cannot compute {}", ofGit ? "SHA-1" : "SHA-256");
    if (ofGit) {
      const std::string prefix = fmt::format("blob {}", file_.bytes);
      EVP_DigestUpdate(state.get(), prefix.c_str(), prefix.size() + 1);
    }
    std::vector<unsigned char> buffer(size_t{256} << 10);
    for (int64_t done = 0, count = 1; count > 0; done += count) {
      count = pread(*descriptor_, buffer.data(), buffer.size(), done);
      if (count < 0)
        return fail("{}: cannot read the file: {}", path_.string(), attnrt::systemError());
      EVP_DigestUpdate(state.get(), buffer.data(), count);
    }
    unsigned bytes = 0;
    EVP_DigestFinal(state.get(), buffer.data(), &bytes);
    buffer.resize(bytes);
    return fmt::format("{:02x}", fmt::join(buffer, ""));
  }

  Status commit(const fs::path &blob) const {
    return fsync(*descriptor_) == 0 && rename(path_.c_str(), blob.c_str()) == 0 ? Status()
                                                                                : failure();
  }

  ~PartialFile() override {
    if (descriptor_ && size_ == 0)
      unlink(path_.c_str());
  }

private:
  attnrt::Error failure() const {
    return fail("{}: cannot write the file: {}; make room, or name another folder in HF_HUB_CACHE",
                path_.string(), attnrt::systemError());
  }

  const fs::path path_;
  const RemoteFile &file_;
  const std::function<void(int64_t)> &progress_;
  attnrt::Descriptor descriptor_;
  int64_t size_ = 0;
};

} // namespace

fs::path partialOf(const fs::path &blob) { return blob.string() + ".incomplete"; }

Status downloadBlob(const fs::path &blob, const RemoteFile &file,
                    const std::function<Status(Body &)> &fetch,
                    const std::function<void(int64_t)> &progress) {
  PartialFile partial(partialOf(blob), file, progress);
  ATTN_TRY(partial.open());
  // What an earlier run left may be what is wrong, so that deserves a second try.
  for (int tries = partial.kept() > 0 ? 2 : 1;;) {
    if (!partial.mayBeWhole())
      ATTN_TRY(fetch(partial));
    ATTN_ASSIGN(const std::string hash, partial.hash());
    if (hash == file.hash)
      return partial.commit(blob);
    ATTN_TRY(partial.clear());
    if (--tries == 0)
      return fail("its checksum is {}, and the hub listed {}; it was deleted, so try again", hash,
                  file.hash);
  }
}

} // namespace attnc::hub
