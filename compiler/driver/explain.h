#pragma once

#include "compiler/emit/emit.h"
#include "passes/remarks.h"

#include <span>
#include <string>

namespace attnc {

/// The report of --explain: for each run of layers that are alike, what the passes said of them and
/// what their weights and cache take; then the totals.
std::string explain(const Program &program, std::span<const PassRemark> remarks);

/// What each rank of a sharded plan holds, and what they exchange.
std::string explainRanks(std::span<const Program> ranks);

} // namespace attnc
