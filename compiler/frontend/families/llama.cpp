#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

ModelSpec describe(ModelConfig &config) {
  Attention attention = readAttention(config);
  attention.setBiases(config["attention_bias"].boolean(false));
  GatedMlp mlp = readMlp(config);
  mlp.setBiases(config["mlp_bias"].boolean(false));
  return withWindows(config, readDecoder(config, attention, mlp));
}

} // namespace

std::vector<Family> families::llama() { return {{"llama", "Llama", describe}}; }

} // namespace attnc
