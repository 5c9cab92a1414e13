// The runtime's calls that allocate, copy and fill.

#include "test/cuda/emulator/context.h"
#include "test/cuda/emulator/emulator.h"
#include "test/cuda/emulator/fault.h"
#include "test/cuda/emulator/memory.h"

#include <cstring>
#include <vector>

namespace attnrt::emulator {
namespace {

enum class Space : uint8_t { Pageable, Pinned, Device };

/// Faults unless the bytes are pageable, or within one allocation.
Space spaceOf(const void *address, size_t bytes) {
  if (const Allocation *allocation = findAllocation(address, bytes))
    return allocation->pinned ? Space::Pinned : Space::Device;
  if (isDeviceAddress(address) || findAllocation(address, 1) != nullptr)
    fault("a copy or fill accesses {}", describeStray(address, bytes));
  return Space::Pageable;
}

struct Copy {
  std::byte *to;
  size_t toPitch;
  const std::byte *from;
  size_t fromPitch;
  size_t width;
  size_t height;

  Space source() const { return spaceOf(from, fromPitch * (height - 1) + width); }
  Space destination() const { return spaceOf(to, toPitch * (height - 1) + width); }

  void operator()() const {
    for (size_t row = 0; row < height; ++row) {
      if (to + row * toPitch < from + row * fromPitch + width &&
          from + row * fromPitch < to + row * toPitch + width)
        fault("a copy's source and destination overlap");
      std::memcpy(to + row * toPitch, from + row * fromPitch, width);
    }
  }
};

// CUDA Runtime API, "API synchronization behavior": a synchronous copy stages pageable memory
// before it returns, and may reach the device later. An asynchronous one only "might" wait.
cudaError_t submit(Copy copy, cudaMemcpyKind kind, cudaStream_t stream, bool synchronous) {
  const Call call;
  if (const cudaError_t status = call.admit())
    return status;
  if (copy.width == 0 || copy.height == 0)
    return cudaSuccess;
  if (copy.width > copy.toPitch || copy.width > copy.fromPitch)
    return refuse(cudaErrorInvalidPitchValue, "a copy's rows are wider than its pitch");
  const Space from = copy.source(), to = copy.destination();
  constexpr cudaMemcpyKind kKinds[2][2] = {{cudaMemcpyHostToHost, cudaMemcpyHostToDevice},
                                           {cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice}};
  if (kind != cudaMemcpyDefault && kind != kKinds[from == Space::Device][to == Space::Device])
    return refuse(cudaErrorInvalidValue, "a copy's direction does not match its pointers");
  if (isCapturing(stream) && (from == Space::Pageable || to == Space::Pageable))
    fault("a captured copy uses pageable host memory");

  std::vector<std::byte> staged;
  if (synchronous && from == Space::Pageable) {
    staged.resize(copy.width * copy.height);
    Copy{staged.data(), copy.width, copy.from, copy.fromPitch, copy.width, copy.height}();
    copy.fromPitch = copy.width;
  }
  const cudaError_t status = enqueue(stream, [=, staged = std::move(staged)]() mutable {
    copy.from = staged.empty() ? copy.from : staged.data();
    if (copy.source() != from || copy.destination() != to)
      fault("a copy uses pinned memory that has been freed");
    copy();
    if (from == Space::Device && to != Space::Device)
      counters().fetchedBytes += static_cast<int64_t>(copy.width * copy.height);
  });
  const bool waits = synchronous ? to != Space::Device || from == Space::Pinned
                                 : to != Space::Device && from != Space::Device;
  return status == cudaSuccess && waits ? synchronise(stream) : status;
}

Copy rows(void *to, size_t toPitch, const void *from, size_t fromPitch, size_t width,
          size_t height) {
  return {static_cast<std::byte *>(to),
          toPitch,
          static_cast<const std::byte *>(from),
          fromPitch,
          width,
          height};
}

cudaError_t allocateChecked(void **pointer, size_t bytes, bool pinned) {
  const Call call;
  if (const cudaError_t status = call.admit())
    return status;
  if (const cudaError_t status = checkUnsafeCall())
    return status;
  if (!pinned && bytes > static_cast<size_t>(settings().memoryBytes - bytesInUse(currentDevice())))
    return refuse(cudaErrorMemoryAllocation);
  *pointer = bytes == 0 ? nullptr : allocate(bytes, pinned, currentDevice());
  return cudaSuccess;
}

cudaError_t releaseChecked(void *pointer, bool pinned) {
  const Call call;
  if (pointer == nullptr)
    return cudaSuccess;
  if (const cudaError_t status = checkUnsafeCall())
    return status;
  Allocation *allocation = findAllocation(pointer, 1);
  if (allocation == nullptr || allocation->data != pointer || allocation->pinned != pinned)
    fault("{} is freed, but is not such an allocation", pointer);
  finishAllWork();
  release(*allocation);
  return cudaSuccess;
}

} // namespace
} // namespace attnrt::emulator

using namespace attnrt::emulator;

cudaError_t cudaMalloc(void **devPtr, size_t size) { return allocateChecked(devPtr, size, false); }
cudaError_t cudaMallocHost(void **ptr, size_t size) { return allocateChecked(ptr, size, true); }
cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned) {
  return allocateChecked(pHost, size, true);
}
cudaError_t cudaFree(void *devPtr) { return releaseChecked(devPtr, false); }
cudaError_t cudaFreeHost(void *ptr) { return releaseChecked(ptr, true); }

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned) {
  const Call call;
  if (spaceOf(pHost, 1) != Space::Pinned)
    return refuse(cudaErrorInvalidValue, "only pinned memory has a device pointer");
  *pDevice = pHost;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  const Call call;
  *total = settings().memoryBytes;
  *free = settings().memoryBytes - bytesInUse(currentDevice());
  return call.admit();
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, cudaMemcpyKind kind) {
  return submit(rows(dst, count, src, count, count, 1), kind, nullptr, true);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return submit(rows(dst, count, src, count, count, 1), kind, stream, false);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return submit(rows(dst, dpitch, src, spitch, width, height), kind, stream, false);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
  const Call call;
  if (const cudaError_t status = call.admit())
    return status;
  if (count == 0)
    return cudaSuccess;
  if (spaceOf(devPtr, count) == Space::Pageable)
    return refuse(cudaErrorInvalidValue, "a fill of pageable host memory");
  return enqueue(stream, [=] {
    spaceOf(devPtr, count);
    std::memset(devPtr, value, count);
  });
}
