#include "tools/attn-serve/embeddings.h"

#include "attnrt/embedding.h"
#include "runtime/support/json_field.h"

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <nlohmann/json.hpp>

namespace attnrt::serve {
namespace {

constexpr size_t kMaxInputs = 2048; // as in OpenAI's API

/// Of little-endian floats, as they lie in memory.
std::string toBase64(std::span<const float> values) {
  namespace iterators = boost::archive::iterators;
  using Digits = iterators::base64_from_binary<iterators::transform_width<const char *, 6, 8>>;
  const auto *bytes = reinterpret_cast<const char *>(values.data());
  std::string text(Digits(bytes), Digits(bytes + values.size_bytes()));
  text.resize((text.size() + 3) / 4 * 4, '=');
  return text;
}

} // namespace

EmbeddingRequest::EmbeddingRequest(const Json &body, const ServedModel &model)
    : task(orRefuse(readEmbeddingTask(model.reader.model(), body,
                                      {.context = model.context, .inputs = kMaxInputs}))) {
  const JsonField format = JsonField(body, "")["encoding_format"];
  wantsBase64 = format.is("base64");
  if (format && !wantsBase64 && !format.is("float"))
    format.reject(R"(expected "float" or "base64")");
  orRefuse(format.status());
}

std::string EmbeddingRequest::reply(std::span<const Completion> completions,
                                    const ServedModel &model) const {
  const int64_t tokens = tool::Usage(task, completions).promptTokens;
  // One vector at a time is held as Json, which is several times larger.
  constexpr std::string_view kAfterData = "]}";
  std::string text = toText({{"object", "list"},
                             {"model", model.name},
                             {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}},
                             {"data", Json::array()}});
  text.resize(text.size() - kAfterData.size());
  for (size_t index = 0; index < completions.size(); ++index) {
    const std::vector<float> &vector = completions[index].embedding;
    text.append(index > 0 ? "," : "")
        .append(toText({{"object", "embedding"},
                        {"index", index},
                        {"embedding", wantsBase64 ? Json(toBase64(vector)) : Json(vector)}}));
  }
  return text.append(kAfterData);
}

} // namespace attnrt::serve
