#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/cuda/products/matrix_layout.h"
#include "runtime/cuda/queue.h"

// The kernels that multiply by weights. Their operands are in device memory, and tensors need no
// more than a float's alignment. scratchBytes() is also enough for any fewer rows.
namespace attnrt::cuda::products {

/// Dequantised weights and unfinished sums are held a strip of rows at a time. Strips this large
/// keep cuBLAS at its full rate; run() makes do with what there is.
inline constexpr int64_t kStripBytes = int64_t{256} << 20;

/// `tokens` are on the device.
void run(const kernel::Embed &embed, const int32_t *tokens, Queue &queue);

int64_t scratchBytes(const kernel::Linear &linear, int64_t stripBytes);
void run(const kernel::Linear &linear, Queue &queue);

/// The tensors may have any strides but the last. With a stride of 0, heads share their input.
int64_t scratchBytes(const kernel::HeadLinear &linear, int64_t stripBytes = kStripBytes / 4);
void run(const kernel::HeadLinear &linear, Queue &queue);

void run(const kernel::Route &route, Queue &queue);

int64_t scratchBytes(const kernel::Experts &experts);
void run(const kernel::Experts &experts, Queue &queue);

int64_t scratchBytes(const kernel::SparseFfn &ffn, int64_t stripBytes);
void run(const kernel::SparseFfn &ffn, Queue &queue);

/// Turns float panels in device memory into the layout of matrix_layout.h.
void rearrange(const Matrix &panels, std::byte *to, Queue &queue);

} // namespace attnrt::cuda::products
