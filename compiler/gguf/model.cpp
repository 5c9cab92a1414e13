#include "compiler/gguf/model.h"

#include "compiler/gguf/translation.h"
#include "runtime/support/errors.h"

#include <nlohmann/json.hpp>

namespace attnc::gguf {

attnrt::Result<Model> readModel(const std::filesystem::path &path,
                                const std::vector<attnrt::Override> &overrides, const Warn &warn) {
  ATTN_ASSIGN(Contents contents, readContents(path));
  const JsonField metadata(*contents.metadata, contents.path);
  if (const JsonField type = metadata["general.type"]; type && !type.is("model"))
    type.reject("expected a language model, not an adapter, a projector or an importance matrix");
  const JsonField architecture = metadata["general.architecture"];
  ATTN_ASSIGN(const Describe describe, findArchitecture(architecture));

  Json keys = Json::object();
  Translation translation(contents, metadata, architecture.text(), keys);
  describe(translation);
  ATTN_ASSIGN(TensorMap tensors, translation.finish(warn));
  ATTN_ASSIGN(JsonField config,
              JsonField::own(std::move(keys), contents.path + " (as config.json)", overrides));
  return Model{std::move(contents), std::move(config), std::move(tensors)};
}

} // namespace attnc::gguf
