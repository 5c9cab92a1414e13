#include "compiler/checkpoint/fp8.h"

namespace attnc {

using attnrt::JsonField;

std::optional<BlockShape> readFp8Blocks(const JsonField &config) {
  const JsonField quantisation = config["quantization_config"];
  if (!quantisation["quant_method"].is("fp8"))
    return std::nullopt;
  if (quantisation["fmt"].text("e4m3") != "e4m3")
    quantisation["fmt"].reject("only e4m3 is supported");

  const JsonField size = quantisation["weight_block_size"];
  if (!size.exists())
    return BlockShape{};
  if (!size) // A null gives each matrix one scale.
    return BlockShape{INT32_MAX, INT32_MAX};
  const std::vector<JsonField> sizes = size.items();
  if (sizes.size() != 2) {
    size.reject("expected the rows and columns that share a scale, such as [128, 128], or null");
    return BlockShape{};
  }
  return BlockShape{sizes[0].integer({1, INT32_MAX}), sizes[1].integer({1, INT32_MAX})};
}

} // namespace attnc
