#pragma once

#include "compiler/driver/inputs.h"

// The plans that are kept for the user. A model with its flags has one folder there, and in it one
// plan, named by a hash of the compiler and of the checkpoint's files.
namespace attnc {

inline constexpr const char *kPlanCacheVariable = "ATTNC_PLAN_CACHE";

/// The plan's path. Unless it is there and current, `compile` writes it, in one process at a time.
attnrt::Result<std::filesystem::path>
keepPlan(const CompileOptions &options, const Inputs &inputs,
         const std::function<attnrt::Status(const std::filesystem::path &)> &compile);

/// Prints a line for each: its size, what it was compiled from, and its path.
attnrt::Status listPlans();

/// Deletes those of a model, or all if `model` is empty.
attnrt::Status clearPlans(const std::filesystem::path &model);

} // namespace attnc
