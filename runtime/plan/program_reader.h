#pragma once

#include "runtime/plan/plan.h"

namespace attnrt {

/// Checks and resolves the cache layers, slots, views and launches of one entry of a well-formed
/// FlatBuffer. What is left to check depends on the step: see Program::evaluate().
Result<Program> readProgram(const fb::Plan &root, const PlanInfo &info, size_t entry);

/// Reads every entry, and checks that they pass on hidden states of one size, which it records.
Result<std::vector<Program>> readPrograms(const fb::Plan &root, PlanInfo &info);

} // namespace attnrt
