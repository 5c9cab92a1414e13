#pragma once

#include "attnrt/result.h"
#include "runtime/format/container.h"

#include <cstddef>
#include <span>
#include <string_view>

namespace attnrt {

/// What to do about a damaged plan.
inline constexpr std::string_view kRecompile = "copy it again, or compile it again with attnc";

/// The header of a plan of `fileBytes`, whose sections lie inside it. `file` has its first bytes.
/// For a file that is not a plan, the error says what it seems to be.
Result<format::FileHeader> readFileHeader(std::span<const std::byte> file, uint64_t fileBytes);

} // namespace attnrt
