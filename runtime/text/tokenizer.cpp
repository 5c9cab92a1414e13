#include "runtime/text/tokenizer.h"

#include "runtime/support/context_limit.h"
#include "runtime/text/added_tokens.h"
#include "runtime/text/bpe.h"
#include "runtime/text/decoder.h"
#include "runtime/text/normalizer.h"
#include "runtime/text/pre_tokenizer.h"

#include <algorithm>
#include <new>

namespace attnrt {

using namespace text;

struct Tokenizer::Parts {
  const fb::Tokenizer *tables = nullptr;
  Vocabulary vocabulary;
  AddedTokens added;
  Normalizer normalizer;
  PreTokenizer preTokenizer;
  Decoder decoder;

  Status encode(std::string_view input, std::vector<int32_t> &ids) const {
    BpeEncoder bpe(*tables->bpe(), vocabulary);
    for (const auto &[raw, id] : added.inRawText().split(input)) {
      if (id) {
        ids.push_back(*id);
        continue;
      }
      Passage passage = {.text = std::string(raw),
                         .headBytes = raw.data() == input.data() ? firstCharacter(raw).bytes : 0};
      ATTN_TRY(normalizer.apply(passage));
      ATTN_TRY(encodeNormalized(passage, bpe, ids));
    }
    return {};
  }

  Status encodeNormalized(const Passage &passage, BpeEncoder &bpe,
                          std::vector<int32_t> &ids) const {
    for (const auto &[part, id] : added.inNormalizedText().split(passage.text)) {
      if (id) {
        ids.push_back(*id);
        continue;
      }
      ATTN_ASSIGN(const Words words, preTokenizer.apply(part, passage.headBytesOf(part)));
      for (const std::string_view word : words.pieces)
        ATTN_TRY(bpe.encode(word, ids));
    }
    return {};
  }

  void decode(int32_t id, bool skipSpecialTokens, Decoding &decoding) const {
    const fb::AddedToken *token = added.withId(id);
    if (token && token->special() && skipSpecialTokens)
      return;
    const std::string_view spelling = token ? AddedTokens::textOf(*token) : vocabulary.spelling(id);
    if (!spelling.empty() && isValidUtf8(spelling))
      decoding.put(spelling);
  }
};

Result<Tokenizer> Tokenizer::load(std::span<const uint8_t> compiled) {
  if (compiled.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      reinterpret_cast<uintptr_t>(compiled.data()) % alignof(uint32_t) != 0)
    return damaged("it is too large or not aligned");
  if (flatbuffers::Verifier verifier(compiled.data(), compiled.size());
      !fb::VerifyTokenizerBuffer(verifier))
    return damaged("its structure is invalid");
  const fb::Tokenizer &tables = *fb::GetTokenizer(compiled.data());
  if (tables.version() > kSchemaVersion || !tables.bpe())
    return damaged("an unknown version or model");

  auto parts = std::make_unique<Parts>();
  parts->tables = &tables;
  ATTN_ASSIGN(parts->vocabulary, Vocabulary::load(*tables.vocabulary()));
  ATTN_ASSIGN(parts->added, AddedTokens::load(tables));
  ATTN_ASSIGN(parts->normalizer, Normalizer::load(tables.normalizer()));
  ATTN_ASSIGN(parts->preTokenizer, PreTokenizer::load(tables.pre_tokenizer()));
  ATTN_ASSIGN(parts->decoder, Decoder::load(tables.decoder()));
  return Tokenizer(std::move(parts));
}

Tokenizer::Tokenizer(std::unique_ptr<const Parts> parts) : parts_(std::move(parts)) {}
Tokenizer::Tokenizer(Tokenizer &&) noexcept = default;
Tokenizer &Tokenizer::operator=(Tokenizer &&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Result<std::vector<int32_t>> Tokenizer::encode(std::string_view text, bool addSpecialTokens,
                                               int64_t mostTokens) const {
  if (std::ssize(text) > kMaxTextBytes)
    return fail("the text has {} bytes; the limit is {}", text.size(), kMaxTextBytes);
  if (const size_t valid = validUtf8Prefix(text); valid < text.size())
    return fail("the text is not valid UTF-8 at byte {} ({}); convert it to UTF-8", valid,
                quote(text.substr(valid, 16)));
  try {
    const auto prefix = view(addSpecialTokens ? parts_->tables->prefix_ids() : nullptr);
    const auto suffix = view(addSpecialTokens ? parts_->tables->suffix_ids() : nullptr);
    std::vector<int32_t> ids(prefix.begin(), prefix.end());
    ATTN_TRY(parts_->encode(text, ids));
    ids.insert(ids.end(), suffix.begin(), suffix.end());
    if (std::ssize(ids) > mostTokens)
      return contextExceeded(mostTokens, fmt::format("the prompt has {} tokens", ids.size()));
    if (!std::ranges::all_of(ids, [&](int32_t id) { return hasId(id); }))
      return damaged("it made an id that has no token");
    return ids;
  } catch (const std::bad_alloc &) {
    return fail("out of memory while encoding {} bytes of text", text.size());
  }
}

std::string Tokenizer::decode(std::span<const int32_t> ids, bool skipSpecialTokens) const {
  Decoding decoding(parts_->decoder, ByteRuns::WhenComplete);
  for (const int32_t id : ids)
    parts_->decode(id, skipSpecialTokens, decoding);
  decoding.finish();
  return decoding.take();
}

std::string Tokenizer::bytesOf(int32_t id, bool skipSpecialTokens) const {
  const int32_t twice[] = {id, id};
  const std::string first = decode(std::span(twice).first(1), skipSpecialTokens);
  if (first.find(kReplacementCharacter) != std::string::npos) {
    const std::string_view spelling = parts_->vocabulary.spelling(id);
    if (const std::optional<char> byte = readByteToken(spelling))
      return {*byte};
    if (const std::optional<std::string> bytes = readByteAlphabet(spelling))
      return *bytes;
  }
  // Decoders treat a text's first token differently, by dropping a space.
  const std::string both = decode(twice, skipSpecialTokens);
  return both.starts_with(first) ? both.substr(first.size()) : first;
}

int32_t Tokenizer::idLimit() const {
  return std::max(parts_->vocabulary.idLimit(), parts_->added.idLimit());
}

bool Tokenizer::hasId(int32_t id) const {
  return !parts_->vocabulary.spelling(id).empty() || parts_->added.withId(id) != nullptr;
}

std::optional<int32_t> Tokenizer::findToken(std::string_view spelling) const {
  if (const fb::AddedToken *token = parts_->added.withContent(spelling))
    return token->id();
  return parts_->vocabulary.find(spelling);
}

struct StreamDecoder::State {
  const Tokenizer::Parts &parts;
  Decoding decoding;
};

StreamDecoder::StreamDecoder(const Tokenizer &tokenizer, std::span<const int32_t> prompt)
    : state_(std::make_unique<State>(
          State{*tokenizer.parts_, Decoding(tokenizer.parts_->decoder, ByteRuns::EachCharacter)})) {
  for (const int32_t id : prompt)
    push(id);
}

StreamDecoder::StreamDecoder(StreamDecoder &&) noexcept = default;
StreamDecoder &StreamDecoder::operator=(StreamDecoder &&) noexcept = default;
StreamDecoder::~StreamDecoder() = default;

std::string StreamDecoder::push(int32_t id, bool skipSpecialTokens) {
  state_->parts.decode(id, skipSpecialTokens, state_->decoding);
  return state_->decoding.take();
}

std::string StreamDecoder::finish() {
  state_->decoding.finish();
  return state_->decoding.take();
}

} // namespace attnrt
