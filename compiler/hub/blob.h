#pragma once

#include "compiler/hub/api.h"

#include <functional>

namespace attnc::hub {

/// Where a blob's first bytes wait for the rest.
std::filesystem::path partialOf(const std::filesystem::path &blob);

/// Writes `blob`, which appears only once it has the file's size and hash. An unfinished one is
/// continued. `progress` gets the bytes that are there. The caller holds the blob's lock.
attnrt::Status downloadBlob(const std::filesystem::path &blob, const RemoteFile &file,
                            const std::function<attnrt::Status(Body &)> &fetch,
                            const std::function<void(int64_t)> &progress);

} // namespace attnc::hub
