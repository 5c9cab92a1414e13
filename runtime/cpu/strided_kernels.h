#pragma once

#include "runtime/cpu/workers.h"

// The kernels that mostly move data, and so need no code per instruction set.
namespace attnrt::cpu {

void run(const kernel::Embed &embed, const Step &step, const Workers &workers);
void run(const kernel::Copy &copy, const Step &step, const Workers &workers);
void run(const kernel::SelectRows &select, const Step &step, const Workers &workers);
void run(const kernel::RopeTable &table, const Step &step, const Workers &workers);
void run(const kernel::ScaleByPosition &scale, const Step &step, const Workers &workers);
void run(const kernel::Mask &mask, const Step &step, const Workers &workers);
void run(const kernel::HeadLinear &linear, const Step &step, const Workers &workers);
/// Packs its operands for VectorKernels::multiplyTile.
void run(const kernel::Gemm &gemm, const Step &step, const Workers &workers);

} // namespace attnrt::cpu
