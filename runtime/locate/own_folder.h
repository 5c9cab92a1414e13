#pragma once

#include <filesystem>

namespace attnrt {

/// The folder of the program, library or Python module that this code is in; empty if unknown.
std::filesystem::path ownFolder();

} // namespace attnrt
