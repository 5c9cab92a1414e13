// The runtime's calls for devices, errors and launches.

#include "test/cuda/emulator/block.h"
#include "test/cuda/emulator/context.h"
#include "test/cuda/emulator/emulator.h"
#include "test/cuda/emulator/fault.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

namespace attnrt::emulator {
namespace {

constexpr size_t kSharedBytesWithoutOptIn = 48 << 10;
constexpr unsigned kMaxBlockZ = 64;
constexpr unsigned kMaxGridX = INT32_MAX;
constexpr unsigned kMaxGridYZ = 65535;
constexpr size_t kMaxParameterBytes = 4096;

thread_local cudaError_t lastError = cudaSuccess;
thread_local int device = 0;
std::map<std::pair<const void *, int>, size_t> sharedBytesAllowed; // by kernel and device

template <class T>
void readVariable(const char *name, T &value) {
  const char *text = std::getenv(name);
  if (text == nullptr)
    return;
  const char *end = text + std::strlen(text);
  if (const auto result = std::from_chars(text, end, value);
      result.ec != std::errc() || result.ptr != end)
    fault("{} is '{}', not a whole number", name, text);
}

Settings settingsFromEnvironment() {
  Settings settings;
  int driver = 1;
  readVariable("ATTNC_EMULATOR_DRIVER", driver);
  settings.hasDriver = driver != 0;
  readVariable("ATTNC_EMULATOR_DEVICES", settings.devices);
  readVariable("ATTNC_EMULATOR_ARCHITECTURE", settings.architecture);
  readVariable("ATTNC_EMULATOR_MULTIPROCESSORS", settings.multiprocessors);
  readVariable("ATTNC_EMULATOR_MEMORY", settings.memoryBytes);
  readVariable("ATTNC_EMULATOR_SEED", settings.seed);
  readVariable("ATTNC_EMULATOR_FAILING_CALL", settings.failingCall);
  return settings;
}

[[gnu::destructor]] void writeCounters() {
  const char *path = std::getenv("ATTNC_EMULATOR_COUNTERS");
  std::FILE *file = path != nullptr ? std::fopen(path, "w") : nullptr;
  if (file == nullptr)
    return;
  const Counters &n = counters();
  fmt::print(file,
             R"({{"allocations": {}, "synchronisations": {}, "kernel_launches": {}, "gemms": {}, )"
             R"("graph_instantiations": {}, "graph_launches": {}, "device_bytes": {}, )"
             R"("peak_device_bytes": {}, "calls": {}, "fetched_bytes": {}}})",
             n.allocations, n.synchronisations, n.kernelLaunches, n.gemms, n.graphInstantiations,
             n.graphLaunches, n.deviceBytes, n.peakDeviceBytes, n.calls, n.fetchedBytes);
  std::fclose(file);
}

cudaError_t checkDevice(const Call &call, int index) {
  if (const cudaError_t status = call.admit())
    return status;
  return index < 0 || index >= settings().devices ? refuse(cudaErrorInvalidDevice) : cudaSuccess;
}

cudaError_t checkKernel(const Call &call) {
  if (const cudaError_t status = call.admit())
    return status;
  return settings().architecture < 80 ? refuse(cudaErrorNoKernelImageForDevice) : cudaSuccess;
}

cudaError_t checkLimits(const Launch &launch) {
  const dim3 grid = launch.grid, size = launch.block;
  const uint64_t threads = uint64_t{size.x} * size.y * size.z;
  if (threads == 0 || threads > kMaxBlockThreads || size.z > kMaxBlockZ)
    return refuse(cudaErrorInvalidConfiguration, "a block is empty or too large");
  if (grid.x - 1 >= kMaxGridX || grid.y - 1 >= kMaxGridYZ || grid.z - 1 >= kMaxGridYZ)
    return refuse(cudaErrorInvalidConfiguration, "a grid is empty or too large");
  if (std::cmp_greater(threads, launch.kernel->maxThreads))
    return refuse(cudaErrorInvalidValue, "a block exceeds the kernel's launch bound");
  if (launch.kernel->parameterBytes > kMaxParameterBytes)
    return refuse(cudaErrorInvalidValue, "a kernel's parameters are too large");
  const auto allowed = sharedBytesAllowed.find({launch.kernel, device});
  if (launch.sharedBytes > std::min(sharedBytesLimit(), allowed != sharedBytesAllowed.end()
                                                            ? allowed->second
                                                            : kSharedBytesWithoutOptIn))
    return refuse(cudaErrorInvalidValue, "a launch asks for more shared memory than it may have");
  return cudaSuccess;
}

struct ErrorText {
  cudaError_t status;
  const char *name;
  const char *text;
};

ErrorText textOf(cudaError_t status) {
  static constexpr ErrorText kTexts[] = {
      {cudaSuccess, "cudaSuccess", "no error"},
      {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
      {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
      {cudaErrorInvalidConfiguration, "cudaErrorInvalidConfiguration", "invalid configuration"},
      {cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver", "the driver is insufficient"},
      {cudaErrorNoDevice, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
      {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
      {cudaErrorIllegalAddress, "cudaErrorIllegalAddress", "an illegal memory access"},
      {cudaErrorUnknown, "cudaErrorUnknown", "unknown error"},
      {cudaErrorNoKernelImageForDevice, "cudaErrorNoKernelImageForDevice", "no kernel image"}};
  for (const ErrorText &entry : kTexts)
    if (entry.status == status)
      return entry;
  return {status, "cudaError", "a misuse that the emulator has described"};
}

} // namespace

Settings &settings() {
  static Settings settings = settingsFromEnvironment();
  return settings;
}

Counters &counters() {
  static Counters counters;
  return counters;
}

Call::Call()
    : lock_([]() -> auto & {
        static std::recursive_mutex mutex;
        return mutex;
      }()) {}

cudaError_t Call::admit() const {
  if (!settings().hasDriver)
    return refuse(cudaErrorInsufficientDriver);
  if (settings().devices == 0)
    return refuse(cudaErrorNoDevice);
  ++counters().calls;
  if (settings().fatalCall > 0 && counters().calls >= settings().fatalCall)
    return refuse(cudaErrorIllegalAddress);
  return counters().calls == settings().failingCall ? refuse(cudaErrorUnknown) : cudaSuccess;
}

cudaError_t refuse(cudaError_t status, const char *mistake) {
  if (mistake != nullptr)
    fmt::print(stderr, "CUDA emulator: {}\n", mistake);
  return lastError = status;
}

int currentDevice() { return device; }

// CUDA C++ Programming Guide, "Technical Specifications per Compute Capability".
size_t sharedBytesLimit() {
  switch (settings().architecture) {
  case 80:
  case 87:
    return 163 << 10;
  case 90:
  case 100:
    return 227 << 10;
  default:
    return settings().architecture < 80 ? 64 << 10 : 99 << 10;
  }
}

} // namespace attnrt::emulator

using namespace attnrt::emulator;

cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }
const char *cudaGetErrorName(cudaError_t error) { return textOf(error).name; }
const char *cudaGetErrorString(cudaError_t error) { return textOf(error).text; }

cudaError_t cudaDriverGetVersion(int *driverVersion) {
  *driverVersion = settings().hasDriver ? CUDART_VERSION : 0;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
  *runtimeVersion = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
  if (const cudaError_t status = Call().admit())
    return status;
  *count = settings().devices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int *index) {
  *index = device;
  return Call().admit();
}

cudaError_t cudaSetDevice(int index) {
  if (const cudaError_t status = checkDevice(Call(), index))
    return status;
  device = index;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int index) {
  if (const cudaError_t status = checkDevice(Call(), index))
    return status;
  *prop = {};
  fmt::format("Emulated sm_{}", settings().architecture).copy(prop->name, sizeof prop->name - 1);
  prop->major = settings().architecture / 10;
  prop->minor = settings().architecture % 10;
  prop->totalGlobalMem = settings().memoryBytes;
  prop->multiProcessorCount = settings().multiprocessors;
  prop->warpSize = kLanes;
  prop->maxThreadsPerBlock = kMaxBlockThreads;
  prop->sharedMemPerBlock = kSharedBytesWithoutOptIn;
  prop->sharedMemPerBlockOptin = sharedBytesLimit();
  prop->sharedMemPerMultiprocessor = sharedBytesLimit() + 1024;
  prop->canMapHostMemory = prop->unifiedAddressing = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int index) {
  if (const cudaError_t status = checkDevice(Call(), index))
    return status;
  if (attr == cudaDevAttrMaxSharedMemoryPerBlockOptin)
    *value = static_cast<int>(sharedBytesLimit());
  else if (attr == cudaDevAttrMultiProcessorCount)
    *value = settings().multiprocessors;
  else
    fault("device attribute {} is not emulated", static_cast<int>(attr));
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, cudaFuncAttribute attr, int value) {
  const Call call;
  if (const cudaError_t status = checkKernel(call))
    return status;
  if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize)
    fault("function attribute {} is not emulated", static_cast<int>(attr));
  if (value < 0 || std::cmp_greater(value, sharedBytesLimit()))
    return refuse(cudaErrorInvalidValue, "the device does not have that much shared memory");
  sharedBytesAllowed[{func, device}] = value;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream) {
  const Call call;
  Launch launch = {static_cast<const KernelInfo *>(func), gridDim, blockDim, sharedMem, device};
  if (const cudaError_t status = checkKernel(call))
    return status;
  if (const cudaError_t status = checkLimits(launch))
    return status;
  if (deviceOf(stream) != device)
    return refuse(cudaErrorInvalidResourceHandle, "the stream is not the current device's");
  const auto *parameter = static_cast<const std::byte *>(args[0]);
  launch.parameter.assign(parameter, parameter + launch.kernel->parameterBytes);
  counters().kernelLaunches += isCapturing(stream) ? 0 : 1;
  return enqueue(stream, [launch = std::move(launch)] { runGrid(launch); });
}
