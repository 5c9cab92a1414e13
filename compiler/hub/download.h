#pragma once

#include "compiler/hub/api.h"
#include "compiler/hub/cache.h"

#include <functional>
#include <set>
#include <vector>

namespace attnc::hub {

/// Brings files of one commit into the cache.
class Download {
public:
  Download(Api api, Listing listing, const CachedModel &cached)
      : api_(std::move(api)), listing_(std::move(listing)), cached_(cached) {}

  /// Asks the hub for the revision's files. `cached` must outlive the download.
  static attnrt::Result<Download> start(const std::string &name, const std::string &revision,
                                        const CachedModel &cached);

  const Listing &listing() const { return listing_; }

  /// Each of the files is then in the snapshot, or known to be absent from the commit.
  attnrt::Status bring(const std::set<std::string> &files);

  /// What has been sent so far.
  int64_t receivedBytes() const { return receivedBytes_; }

private:
  attnrt::Status checkEntry(const std::string &name, const RemoteFile &file) const;
  attnrt::Status checkRoom(const std::vector<std::string> &names) const;
  attnrt::Status bringFile(const std::string &name, const std::function<void(int64_t)> &progress);

  Api api_;
  const Listing listing_;
  const CachedModel &cached_;
  int64_t receivedBytes_ = 0;
};

} // namespace attnc::hub
