#include "compiler/frontend/config.h"

#include "compiler/frontend/keys/keys.h"
#include "runtime/support/errors.h"

namespace attnc {
namespace {

attnrt::Result<Family> findFamily(const JsonField &file) {
  const JsonField type = file["model_type"];
  const std::vector<JsonField> architectures = file["architectures"].items();
  std::vector<std::string_view> supported;
  for (const auto familiesOfFile : families::kFiles)
    for (const Family &family : familiesOfFile()) {
      if (type ? type.text() == family.modelType
               : !architectures.empty() &&
                     architectures[0].is(fmt::format("{}ForCausalLM", family.architecture)))
        return family;
      supported.push_back(family.modelType);
    }
  type.reject(fmt::format("expected the config.json of a model of a supported type: {}",
                          fmt::join(supported, ", ")));
  return file.status().error();
}

/// Many embedding models have a decoder's tensors, and code of their own that drops its mask.
void checkIsCausal(const JsonField &file, bool hasOtherClass) {
  if (const JsonField flag = file["use_bidirectional_attention"]; flag.boolean(false))
    flag.reject("bidirectional attention is not supported");
  const auto doubt = [](const JsonField &field, std::string_view key) {
    field.reject(fmt::format("an embedding model's own code may attend bidirectionally, which is "
                             "not supported. If its attention is causal, add --set {}=null",
                             key));
  };
  if (file["auto_map"].isObject() && file["auto_map"]["AutoModel"])
    doubt(file["auto_map"]["AutoModel"], "auto_map");
  if (hasOtherClass)
    doubt(file["architectures"].items().front(), "architectures");
}

} // namespace

attnrt::Result<ModelSpec> readModelSpec(const JsonField &file, SpecOptions options,
                                        const Warn &warn) {
  ATTN_ASSIGN(const Family family, findFamily(file));
  const bool hasOtherClass = checkArchitecture(file, family, warn);
  options.relabelled |= hasOtherClass;
  if (options.embeds)
    checkIsCausal(file, hasOtherClass);
  ModelConfig config(file, family.defaults, options, warn);
  ModelSpec model = family.describe(config);
  model.modelType = family.modelType;
  model.embeds = options.embeds;
  extendContext(model);
  checkForeignKeys(config);
  ATTN_TRY(file.status());
  ATTN_TRY(readMoba(file, options.checkpointFolder, model, warn));
  ATTN_TRY(readSketch(file, model));
  return model;
}

} // namespace attnc
