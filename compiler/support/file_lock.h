#pragma once

#include "attnrt/result.h"
#include "runtime/support/descriptor.h"

#include <filesystem>

namespace attnc {

/// Takes a lock that lasts as long as the descriptor, and makes the file and its folders if they
/// are absent. If it must wait, it says that another process is `doing` something. The holder may
/// remove the file.
attnrt::Result<attnrt::Descriptor> lockFile(const std::filesystem::path &path,
                                            std::string_view doing);

} // namespace attnc
