#pragma once

#include <cstdint>
#include <string>

namespace attnrt {

/// Bytes that this process can still take without swapping or passing its container's limit.
/// `root` is the folder that holds proc/ and sys/.
int64_t availableMemory(const std::string &root = "");

/// A limit for the KV cache that leaves room for the weights and for a step's buffers.
int64_t defaultCacheLimit(int64_t weightBytes);

} // namespace attnrt
