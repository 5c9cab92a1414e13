#pragma once

#include "compiler/hub/snapshot.h"

namespace attnc::hub {

/// The path in Hugging Face's cache of one of a repository's GGUF files, with its other parts
/// beside it. `tag` is the file's name, or the type in that, such as Q4_K_M. The network is used
/// only if the cache has no such file.
attnrt::Result<std::filesystem::path> obtainGguf(const Request &request, const std::string &tag);

} // namespace attnc::hub
