#include "compiler/gguf/text.h"

#include "compiler/checkpoint/text.h"
#include "compiler/gguf/pre_tokenizers.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"
#include "runtime/text/compile_pieces.h"
#include "runtime/text/compile_tokenizer.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <unordered_set>

namespace attnc::gguf {

namespace fb = attnrt::fb;
using attnrt::Json;
using attnrt::JsonField;
using attnrt::Piece;
using attnrt::PieceKind;
using attnrt::Result;

namespace {

constexpr const char *kSpaceMark = "\u2581";

/// A file has room for the ids of only some of a model's stop tokens.
constexpr std::string_view kStopTokens[] = {
    "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>",    "<|eot|>",         "<|eom|>",
    "<|endoftext|>",   "<|im_end|>", "<|end|>",       "<|return|>",      "<|call|>",
    "<eos>",           "<turn|>",    "<end_of_turn>", "<|tool_response>"};

bool isAdded(const Piece &piece) {
  return piece.kind == PieceKind::Control || piece.kind == PieceKind::UserDefined ||
         piece.kind == PieceKind::Unknown;
}

std::string markSpaces(std::string_view text) {
  std::string marked;
  for (const char c : text)
    marked += c == ' ' ? kSpaceMark : std::string(1, c);
  return marked;
}

Json step(const char *type) { return {{"type", type}}; }

Json replace(const char *text, const char *content) {
  return {{"type", "Replace"}, {"pattern", {{"String", text}}}, {"content", content}};
}

/// Mistakes are recorded in the metadata.
class TextReader {
public:
  TextReader(const Contents &contents, int64_t vocabSize, const Warn &warn)
      : path_(contents.path), metadata_(*contents.metadata, contents.path), vocabSize_(vocabSize),
        warn_(warn) {}

  Result<fb::TextT> read() {
    fb::TextT text;
    const JsonField model = key("model");
    if (model && !model.is("none") && !model.is("no_vocab"))
      readPieces(/*marked=*/model.is("llama"));
    nameTokens(text);
    text.stop_ids = findStopIds();
    text.chat_template = readTemplate("tokenizer.chat_template");
    text.tool_chat_template = readTemplate("tokenizer.chat_template.tool_use");
    ATTN_ASSIGN(text.request_defaults, readDefaults());
    ATTN_TRY(metadata_.status());
    ATTN_ASSIGN(text.tokenizer, compile());
    return text;
  }

private:
  JsonField key(std::string_view name) const {
    return metadata_[fmt::format("tokenizer.ggml.{}", name)];
  }

  /// Padding, and a token that is there a second time, become ids without a token.
  void readPieces(bool marked) {
    const JsonField tokens = key("tokens");
    const JsonField kinds = key("token_type");
    const JsonField scores = key("scores");
    if (!tokens.isArray() || tokens.json()->empty() || std::ssize(*tokens.json()) > vocabSize_)
      return tokens.reject(
          fmt::format("expected a list of 1 to {} tokens, as token_embd has rows", vocabSize_));
    const size_t count = tokens.json()->size();
    for (const JsonField &list : {kinds, scores})
      if (list && (!list.isArray() || list.json()->size() != count))
        return list.reject(fmt::format("expected one entry for each of the {} tokens", count));

    std::unordered_set<std::string> seen;
    for (size_t id = 0; id < count && metadata_.status(); ++id) {
      Piece &piece = pieces_.emplace_back();
      piece.text = tokens.element(id).text();
      piece.kind = static_cast<PieceKind>(kinds.element(id).integer({1, 6}, 1));
      piece.score = static_cast<float>(scores.element(id).number({-3e38, 3e38}, 0));
      if (marked && piece.kind == PieceKind::UserDefined)
        piece.text = markSpaces(piece.text);
      if (piece.kind == PieceKind::Unused || piece.text.empty() || !seen.insert(piece.text).second)
        piece = {.kind = PieceKind::Unused};
      if (!attnrt::isValidUtf8(piece.text))
        tokens.element(id).reject("expected UTF-8");
    }
  }

  std::optional<int32_t> idOf(std::string_view role) const {
    const JsonField field = key(fmt::format("{}_token_id", role));
    // The last is -1, as some writers spell it.
    if (!field || field.equals("-1") || field.equals("4294967295"))
      return std::nullopt;
    return static_cast<int32_t>(field.integer({0, vocabSize_ - 1}));
  }

  std::string tokenOf(std::string_view role) const {
    const std::optional<int32_t> id = idOf(role);
    return id && *id < std::ssize(pieces_) ? pieces_[*id].text : "";
  }

  void nameTokens(fb::TextT &text) const {
    text.bos_token = tokenOf("bos");
    text.eos_token = tokenOf("eos");
    for (const auto &[role, name] : {std::pair("mask", "mask_token"),
                                     {"padding", "pad_token"},
                                     {"seperator", "sep_token"}, // as GGUF spells it
                                     {"unknown", "unk_token"}})
      if (std::string token = tokenOf(role); !token.empty()) {
        auto &named = *text.other_tokens.emplace_back(std::make_unique<fb::NamedTokenT>());
        named.name = name;
        named.text = std::move(token);
      }
  }

  std::vector<int32_t> findStopIds() const {
    std::vector<int32_t> ids;
    const auto add = [&](std::optional<int32_t> id) {
      if (id && std::ranges::count(ids, *id) == 0)
        ids.push_back(*id);
    };
    for (const char *role : {"eos", "eot", "eom"})
      add(idOf(role));
    // In gpt-oss's chat, <|end|> only closes one message of a turn.
    const bool hasChannels = std::ranges::count(pieces_, "<|return|>", &Piece::text) != 0;
    for (int32_t id = 0; id < std::ssize(pieces_); ++id)
      if (const Piece &piece = pieces_[id]; isAdded(piece) &&
                                            std::ranges::count(kStopTokens, piece.text) != 0 &&
                                            !(hasChannels && piece.text == "<|end|>"))
        add(id);
    return ids;
  }

  std::string readTemplate(std::string_view name) const {
    std::string source = metadata_[name].text("");
    if (std::ssize(source) > kMaxTemplateBytes || !attnrt::isValidUtf8(source))
      metadata_[name].reject(fmt::format("expected at most {} bytes of UTF-8", kMaxTemplateBytes));
    return source;
  }

  Result<std::string> readDefaults() const {
    Json generation = Json::object();
    for (const auto &[stored, name] : {std::pair("temp", "temperature"),
                                       {"top_k", "top_k"},
                                       {"top_p", "top_p"},
                                       {"min_p", "min_p"},
                                       {"penalty_repeat", "repetition_penalty"}})
      if (const JsonField value = metadata_[fmt::format("general.sampling.{}", stored)])
        generation[name] = *value.json();
    generation["do_sample"] = generation.size() > generation.count("repetition_penalty");
    const JsonField settings(generation, path_ + " (general.sampling)");
    std::string defaults = readSampling(settings, warn_);
    ATTN_TRY(settings.status());
    return defaults;
  }

  /// The id, if the file asks for it beside every text.
  std::vector<int32_t> frame(std::string_view role, bool byDefault) const {
    if (!key(fmt::format("add_{}_token", role)).boolean(byDefault) || tokenOf(role).empty())
      return {};
    return {*idOf(role)};
  }

  Result<std::vector<uint8_t>> compile() {
    const JsonField model = key("model");
    if (model.is("llama"))
      return compileScored();
    if (model.is("gemma4"))
      return compileMerged(
          {{"normalizer", replace(" ", kSpaceMark)},
           {"decoder",
            {{"type", "Sequence"},
             {"decoders", {replace(kSpaceMark, " "), step("ByteFallback"), step("Fuse")}}}},
           {"model", {{"byte_fallback", true}}}},
          /*addsBos=*/true);
    if (model.is("gpt2"))
      if (const std::optional<PreTokenizer> known = findPreTokenizer(key("pre").text("")))
        return compileMerged(describe(*known), known->addsBos);
    ATTN_TRY(metadata_.status());
    warn_(fmt::format("{}, so the plan takes only token ids (attn-rt --tokens)",
                      pieces_.empty() ? path_ + ": there is no tokenizer"
                                      : (model.is("gpt2") ? key("pre") : model).describe() +
                                            "; that tokenizer is not supported"));
    return std::vector<uint8_t>();
  }

  Result<std::vector<uint8_t>> compileScored() const {
    attnrt::PieceModel model = {.pieces = pieces_,
                                .addDummyPrefix = key("add_space_prefix").boolean(true),
                                .removeExtraSpaces = key("remove_extra_whitespaces").boolean(false),
                                .prefixIds = frame("bos", true),
                                .suffixIds = frame("eos", false)};
    // A file that was made from a tokenizer.json has one score for all. The ids are in its order.
    if (std::ranges::all_of(pieces_, [&](const Piece &piece) {
          return piece.kind == PieceKind::Unused || piece.score == pieces_.front().score;
        }))
      for (size_t id = 0; id < pieces_.size(); ++id)
        model.pieces[id].score = -static_cast<float>(id);

    // Phi-3's markers swallow the white space after them, which GGUF cannot say.
    Json markers = Json::object();
    for (size_t id = 0; id < pieces_.size() && metadata_["general.architecture"].is("phi3"); ++id)
      if (const Piece &piece = pieces_[id];
          isAdded(piece) && piece.text.starts_with("<|") && piece.text != "<|endoftext|>")
        markers.get_ref<Json::object_t &>().emplace_back(
            std::to_string(id), Json{{"content", piece.text}, {"special", true}, {"rstrip", true}});
    const Json config = {{"added_tokens_decoder", std::move(markers)}};
    ATTN_TRY(metadata_.status());
    return attnrt::compilePieces(model, path_, &config);
  }

  static Json describe(const PreTokenizer &known) {
    Json steps = Json::array();
    for (const std::string &pattern : known.patterns)
      steps.push_back(
          {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}});
    steps.push_back({{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}});
    return {{"normalizer", known.composes ? step("NFC") : Json()},
            {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", std::move(steps)}}},
            {"decoder", step("ByteLevel")},
            {"model", {{"ignore_merges", known.ignoresMerges}}}};
  }

  Json describeFrame(bool addsBos) const {
    const auto special = [](const char *name) { return Json{{"SpecialToken", {{"id", name}}}}; };
    return {{"type", "TemplateProcessing"},
            {"single", {special("before"), {{"Sequence", {{"id", "A"}}}}, special("after")}},
            {"special_tokens",
             {{"before", {{"ids", frame("bos", addsBos)}}},
              {"after", {{"ids", frame("eos", false)}}}}}};
  }

  /// Completes a tokenizer.json that has its steps, and compiles that.
  Result<std::vector<uint8_t>> compileMerged(Json file, bool addsBos) const {
    const JsonField merges = key("merges");
    if (!merges.isArray())
      merges.reject("expected a list of merges");
    file["post_processor"] = describeFrame(addsBos);
    ATTN_TRY(metadata_.status());

    // The vocabulary has the added tokens too, which is how they keep their ids.
    Json::object_t vocabulary;
    vocabulary.reserve(pieces_.size());
    Json added = Json::array();
    for (size_t id = 0; id < pieces_.size(); ++id) {
      const Piece &piece = pieces_[id];
      if (piece.kind != PieceKind::Unused)
        vocabulary.emplace_back(piece.text, id);
      if (isAdded(piece))
        added.push_back({{"content", piece.text},
                         {"special", piece.kind != PieceKind::UserDefined},
                         {"normalized", false}});
    }
    file["added_tokens"] = std::move(added);
    file["model"].update({{"merges", *merges.json()}, {"vocab", nullptr}});
    file["model"]["vocab"] = std::move(vocabulary);
    return attnrt::compileTokenizer(attnrt::toText(file), path_ + " (as tokenizer.json)");
  }

  const std::string &path_;
  const JsonField metadata_;
  const int64_t vocabSize_;
  const Warn &warn_;
  std::vector<Piece> pieces_;
};

} // namespace

Result<fb::TextT> readText(const Contents &contents, int64_t vocabSize, const Warn &warn) {
  return TextReader(contents, vocabSize, warn).read();
}

} // namespace attnc::gguf
