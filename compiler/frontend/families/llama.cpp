#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describe(ModelConfig &config) { return withWindows(config, readLlamaDecoder(config)); }

} // namespace

std::vector<Family> families::llama() {
  return {{"llama", "Llama", describe}, {"sparsellama", "SparseLlama", describe}};
}

} // namespace attnc
