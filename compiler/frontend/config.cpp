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

} // namespace

attnrt::Result<ModelSpec> readModelSpec(const JsonField &file, SpecOptions options,
                                        const Warn &warn) {
  ATTN_ASSIGN(const Family family, findFamily(file));
  options.relabelled |= checkArchitecture(file, family, warn);
  ModelConfig config(file, family.defaults, options, warn);
  ModelSpec model = family.describe(config);
  model.modelType = family.modelType;
  extendContext(model);
  checkForeignKeys(config);
  ATTN_TRY(file.status());
  ATTN_TRY(readMoba(file, options.checkpointFolder, model, warn));
  return model;
}

} // namespace attnc
