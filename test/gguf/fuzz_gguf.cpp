#include "compiler/checkpoint/row_source.h"
#include "compiler/gguf/model.h"
#include "compiler/gguf/text.h"
#include "compiler/weights/tensor.h"

#include <sys/mman.h>

#include <cstdlib>

namespace {

using attnrt::WeightType;

void readRows(const attnc::StoredTensor &stored, WeightType type) {
  const attnc::TensorPtr tensor = attnc::storedTensor(stored);
  std::vector<std::byte> out(tensor->rows() * tensor->rowBytes(type));
  const attnrt::Status read = tensor->read(0, tensor->rows(), type, out.data());
  // No view may lead outside the file.
  if (!read && read.error().message.find("cannot read") != std::string::npos)
    std::abort();
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const attnrt::Descriptor file(memfd_create("input", MFD_CLOEXEC));
  if (std::cmp_not_equal(write(*file, data, size), size))
    std::abort();
  const attnc::Warn ignore = [](const std::string & /*message*/) {};
  const auto model = attnc::gguf::readModel("/proc/self/fd/" + std::to_string(*file), {}, ignore);
  if (!model)
    return 0;
  (void)attnc::gguf::readText(model->contents, model->config["vocab_size"].integer({1, INT32_MAX}),
                              ignore);
  for (const auto &[name, stored] : model->tensors) {
    if (stored.type || stored.source)
      readRows(stored, WeightType::F32);
    if (stored.source && attnrt::format::isUnrotated(stored.source->type()))
      readRows(stored, stored.source->type());
  }
  return 0;
}
