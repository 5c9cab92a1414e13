#include "compiler/checkpoint/packed_format.h"

#include "runtime/format/panels.h"

#include <fmt/format.h>

namespace attnc {

using attnrt::JsonField;
using attnrt::WeightType;
using Method = PackedFormat::Method;

namespace {

void refuse(const JsonField &field, std::string_view supported) {
  field.reject(fmt::format("only {} can be read. Use the model's original f32, f16 or bf16 "
                           "safetensors; --weight-type quantises them",
                           supported));
}

int readBits(const JsonField &field) {
  const int64_t bits = field.integer({1, 64}, 4);
  if (bits != 4 && bits != 8)
    refuse(field, "codes of 4 or 8 bits");
  return bits == 8 ? 8 : 4;
}

int64_t readGroupColumns(const JsonField &field, int64_t fallback) {
  return attnrt::greater(field.integer({-1, INT32_MAX}, fallback), 0);
}

PackedFormat readAwq(const JsonField &settings) {
  for (const JsonField &layout : {settings["version"], settings["format"]})
    if (layout && !layout.is("gemm") && !layout.is("GEMM"))
      refuse(layout, "AWQ's gemm layout");
  if (settings["backend"].is("llm-awq"))
    refuse(settings["backend"], "AWQ's gemm layout");
  if (readBits(settings["bits"]) != 4)
    refuse(settings["bits"], "AWQ of 4 bits");
  return {.method = Method::Awq, .groupColumns = readGroupColumns(settings["group_size"], 128)};
}

PackedFormat readGptq(const JsonField &settings) {
  const JsonField layout = settings[settings["checkpoint_format"] ? "checkpoint_format" : "format"];
  if (layout && !layout.is("gptq") && !layout.is("gptq_v2"))
    refuse(layout, "the layouts gptq and gptq_v2");
  if (settings["is_marlin_format"].boolean(false))
    refuse(settings["is_marlin_format"], "the layouts gptq and gptq_v2");
  if (settings["rotation"])
    refuse(settings["rotation"], "weights that are not rotated");
  const int64_t groupColumns = readGroupColumns(settings["group_size"], 128);
  return {.method = Method::Gptq,
          .bits = readBits(settings["bits"]),
          .groupColumns = groupColumns,
          .symmetric = settings["sym"].boolean(true),
          .scattered = settings["desc_act"].boolean(false) && groupColumns > 0 &&
                       !settings["static_groups"].boolean(false),
          .zeroPointsLessOne = !layout.is("gptq_v2")};
}

PackedFormat readCompressedTensors(const JsonField &settings) {
  if (const JsonField transforms = settings["transform_config"];
      transforms && !transforms.equals("{}"))
    refuse(transforms, "weights that are not transformed");
  if (const JsonField sparsity = settings["sparsity_config"]["format"];
      sparsity && !sparsity.is("dense"))
    refuse(sparsity, "dense weights");
  if (settings["format"].is("mxfp4-pack-quantized"))
    return {.method = Method::Mxfp4};
  if (!settings["format"].is("pack-quantized"))
    refuse(settings["format"], "the formats pack-quantized and mxfp4-pack-quantized");

  // Each matrix's own tensors show how it differs from the first group's.
  const JsonField groups = settings["config_groups"];
  const std::vector<std::string> names = groups.keys();
  if (names.empty()) {
    groups.reject("expected an object that says how the weights are quantised");
    return {};
  }
  for (const std::string &name : names) {
    const JsonField weights = groups.entry(name)["weights"];
    readBits(weights["num_bits"]);
    if (weights["type"].text("int") != "int")
      refuse(weights["type"], "integer codes");
    if (const JsonField strategy = weights["strategy"];
        strategy && !strategy.is("group") && !strategy.is("channel"))
      refuse(strategy, "scales for each group or channel");
  }
  const JsonField weights = groups.entry(names.front())["weights"];
  return {.method = Method::CompressedTensors,
          .bits = readBits(weights["num_bits"]),
          .groupColumns = readGroupColumns(weights["group_size"], 0),
          .symmetric = weights["symmetric"].boolean(true),
          .scattered = weights["actorder"].is("group") || weights["actorder"].is("dynamic")};
}

} // namespace

WeightType PackedFormat::type() const {
  if (method == Method::Mxfp4)
    return WeightType::Fp4;
  if (bits != 4 || scattered || groupColumns % attnrt::format::kSmallBlockColumns != 0)
    return WeightType::Q8;
  return symmetric ? WeightType::Int4 : WeightType::Uint4;
}

std::optional<WeightType> PackedFormat::likelyType(std::string_view tensor) const {
  const std::string_view module = method == Method::Mxfp4 ? ".experts." : ".layers.";
  if (method == Method::None || tensor.find(module) == std::string_view::npos)
    return std::nullopt;
  return type();
}

PackedFormat readPackedFormat(const JsonField &config) {
  const JsonField settings = config["quantization_config"];
  if (!settings)
    return {};
  const JsonField method = settings["quant_method"];
  if (method.is("awq"))
    return readAwq(settings);
  if (method.is("gptq"))
    return readGptq(settings);
  if (method.is("compressed-tensors"))
    return readCompressedTensors(settings);
  if (method.is("mxfp4") || (method.is("fp8") && config["expert_dtype"].is("fp4")))
    return {.method = Method::Mxfp4};
  if (!method.is("fp8"))
    refuse(method ? method : settings, "the methods fp8, mxfp4, awq, gptq and compressed-tensors");
  return {};
}

} // namespace attnc
