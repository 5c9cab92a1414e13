#include "compiler/checkpoint/safetensors.h"
#include "compiler/weights/tensor.h"

#include <sys/mman.h>

#include <cstdlib>

namespace {

void readEverything(std::string_view contents) {
  const attnrt::Descriptor file(memfd_create("input", MFD_CLOEXEC));
  if (write(*file, contents.data(), contents.size()) != std::ssize(contents))
    std::abort();
  const auto tensors = attnc::readSafetensors("/proc/self/fd/" + std::to_string(*file));
  if (!tensors)
    return;
  for (const auto &[name, stored] : *tensors) {
    if (stored.offset < 0 || stored.bytes < 0 ||
        stored.offset + stored.bytes > std::ssize(contents))
      std::abort();
    // A model's shapes have a dimension and no 0, so the compiler reads no other tensor.
    if (!stored.type || stored.shape.empty() || stored.bytes == 0)
      continue;
    const attnc::TensorPtr tensor = attnc::storedTensor(stored);
    std::vector<std::byte> out(tensor->rows() * tensor->rowBytes(attnrt::WeightType::F16));
    (void)tensor->read(0, tensor->rows(), attnrt::WeightType::F16, out.data());
  }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string_view input(reinterpret_cast<const char *>(data), size);
  readEverything(input);
  // Few mutations of a header keep its length right, so the input also serves as a bare header.
  if (const size_t end = input.rfind("}}"); end != std::string_view::npos && end >= 8) {
    const uint64_t length = end + 2 - 8;
    readEverything(std::string(reinterpret_cast<const char *>(&length), 8).append(input.substr(8)));
  }
  return 0;
}
