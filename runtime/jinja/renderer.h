#pragma once

#include "runtime/jinja/syntax.h"

namespace attnrt::jinja {

/// Runs an analysed template. It needs a Budget.
Value render(const Block &root, const Dict &variables);

} // namespace attnrt::jinja
