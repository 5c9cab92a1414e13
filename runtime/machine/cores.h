#pragma once

#include <span>
#include <string>
#include <vector>

namespace attnrt {

/// The logical processors of this thread's affinity mask.
std::vector<int> allowedProcessors();

/// The physical cores among `processors`, or the control groups' quota if that is less; at least 1.
/// `root` is the folder that holds proc/ and sys/.
int usableCores(std::span<const int> processors, const std::string &root = "");

} // namespace attnrt
