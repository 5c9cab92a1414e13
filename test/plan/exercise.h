#pragma once

#include <cstddef>
#include <span>
#include <vector>

// What the mutation test and the fuzzer share.
namespace attnrt::test {

/// Valid FlatBuffers to mutate. Between them they have every kind of attention, and every kernel
/// that runs in one process.
std::vector<std::vector<std::byte>> seedPrograms();

enum class Outcome { Refused, StepFailed, Ran };

/// Makes a plan with valid checksums of any bytes, and if it opens, runs a few steps of it.
Outcome exerciseProgram(std::span<const std::byte> program);

} // namespace attnrt::test
