#pragma once

#include "runtime/plan/program.h"

namespace attnrt {

/// That a rank can follow rank 0: it takes that one's steps, page tables and sums on trust.
Status checkAgreement(std::span<const Program> own, std::span<const Program> first);

} // namespace attnrt
