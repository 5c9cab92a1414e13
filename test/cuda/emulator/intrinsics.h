// What a kernel compiled as C++ calls. Operands travel by value, so that the kernel's arrays can
// stay in registers.

#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <source_location>

namespace attnrt::emulator {

struct KernelInfo {
  void (*run)(const void *parameter);
  const char *mangledName;
  size_t parameterBytes;
  int maxThreads;
};

using Words = uint32_t __attribute__((vector_size(16)));
using Floats = float __attribute__((vector_size(16)));

// To a thread these are constants.
[[gnu::const]] uint3 threadIndex();
[[gnu::const]] uint3 blockIndex();
[[gnu::const]] uint3 blockSize();
[[gnu::const]] uint3 gridSize();
[[gnu::const]] std::byte *sharedMemory();

/// Returns how many threads gave `true`.
int syncBlock(bool predicate, std::source_location site);
void syncWarp(unsigned mask);

enum class Shuffle : uint8_t { Index, Up, Down, Xor };
uint64_t shuffle(Shuffle mode, unsigned mask, uint64_t value, int operand, int width);
unsigned ballot(unsigned mask, bool predicate);
unsigned matchAny(unsigned mask, uint64_t value);
enum class Reduction : uint8_t { Add, Min };
int64_t reduce(Reduction reduction, unsigned mask, int64_t value);

enum class HalfType : uint8_t { F16, Bf16 };
[[gnu::const]] uint32_t pack2(HalfType type, float low, float high);
[[gnu::const]] float widen(HalfType type, uint16_t bits);
[[gnu::const]] uint32_t fma2(HalfType type, uint32_t a, uint32_t b, uint32_t c);
Floats mma(HalfType type, Floats c, Words a, uint32_t b0, uint32_t b1);
Words loadMatrices(int count, bool transposed, const void *row);

Words loadStreaming(const void *global);
void copyAsync16(void *shared, const void *global, bool valid);
void commitCopies();
void waitForCopies(int pending);

void fence();
void noteReadOnly(const void *global, size_t bytes);
void noteAtomic(const void *address, size_t bytes);
[[noreturn]] void misaligned(const void *address, size_t alignment);

} // namespace attnrt::emulator
