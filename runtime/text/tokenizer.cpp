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

  class Encoding;

  void decode(int32_t id, bool skipSpecialTokens, Decoding &decoding) const {
    const fb::AddedToken *token = added.withId(id);
    if (token && token->special() && skipSpecialTokens)
      return;
    const std::string_view spelling = token ? AddedTokens::textOf(*token) : vocabulary.spelling(id);
    if (!spelling.empty() && isValidUtf8(spelling))
      decoding.put(spelling);
  }
};

/// One text on its way through the steps.
class Tokenizer::Parts::Encoding {
public:
  Encoding(const Parts &parts, int64_t mostTokens, const TokenGuard &guard)
      : parts_(parts), mostTokens_(mostTokens), guard_(guard),
        guardsNormalized_(
            std::ranges::any_of(guard.ids,
                                [&](int32_t id) {
                                  const fb::AddedToken *token = parts.added.withId(id);
                                  return token != nullptr && token->normalized() != nullptr;
                                })),
        bpe_(*parts.tables->bpe(), parts.vocabulary, guard.ids) {}

  std::vector<int32_t> take() { return std::move(ids_); }

  Status addIds(std::span<const int32_t> ids) {
    ids_.insert(ids_.end(), ids.begin(), ids.end());
    return checkCount();
  }

  Status addText(std::string_view input) {
    const auto addPart = [&](std::string_view raw, std::optional<int32_t> id) -> Status {
      if (id)
        return addIds({&*id, 1});
      const size_t begin = raw.data() - input.data();
      Passage passage = {.text = std::string(raw),
                         .headBytes = begin == 0 ? firstCharacter(raw).bytes : 0};
      if (guardsNormalized_)
        copyRanges(guard_.trusted, {begin, begin + raw.size()}, 0, passage.trusted);
      ATTN_TRY(parts_.normalizer.apply(passage));
      return addNormalized(passage);
    };
    return parts_.added.inRawText().split(input, guard_, addPart);
  }

private:
  Status addNormalized(const Passage &passage) {
    const auto addWord = [this](Word word) -> Status {
      ATTN_TRY(bpe_.encode(word.text, ids_, mostTokens_));
      return checkCount();
    };
    const auto addPart = [&](std::string_view part, std::optional<int32_t> id) {
      return id ? addIds({&*id, 1})
                : parts_.preTokenizer.apply({part, passage.headBytesOf(part)}, addWord);
    };
    return parts_.added.inNormalizedText().split(passage.text, {guard_.ids, passage.trusted},
                                                 addPart);
  }

  Status checkCount() const {
    if (std::ssize(ids_) > mostTokens_)
      return contextExceeded(mostTokens_,
                             fmt::format("the prompt has at least {} tokens", ids_.size()));
    return {};
  }

  const Parts &parts_;
  int64_t mostTokens_;
  TokenGuard guard_;
  bool guardsNormalized_;
  BpeEncoder bpe_;
  std::vector<int32_t> ids_;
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
                                               int64_t mostTokens, const TokenGuard &guard) const {
  if (const size_t valid = validUtf8Prefix(text); valid < text.size())
    return fail("the text is not valid UTF-8 at byte {} ({}); convert it to UTF-8", valid,
                quote(text.substr(valid, 16)));
  ATTN_TRY(checkLength(text.size(), mostTokens));
  if (std::ssize(text) > kMaxTextBytes)
    return fail("the text has {} bytes; the limit is {}", text.size(), kMaxTextBytes);
  try {
    const auto prefix = view(addSpecialTokens ? parts_->tables->prefix_ids() : nullptr);
    const auto suffix = view(addSpecialTokens ? parts_->tables->suffix_ids() : nullptr);
    Parts::Encoding encoding(*parts_, mostTokens, guard);
    ATTN_TRY(encoding.addIds(prefix));
    ATTN_TRY(encoding.addText(text));
    ATTN_TRY(encoding.addIds(suffix));
    std::vector<int32_t> ids = encoding.take();
    if (!std::ranges::all_of(ids, [&](int32_t id) { return hasId(id); }))
      return damaged("it made an id that has no token");
    return ids;
  } catch (const std::bad_alloc &) {
    return fail("out of memory while encoding {} bytes of text", text.size());
  }
}

Status Tokenizer::checkLength(size_t bytes, int64_t mostTokens) const {
  if (std::cmp_less_equal(bytes, mostTokens))
    return {};
  size_t longest = std::max<size_t>(parts_->vocabulary.longestSpelling(), 1);
  for (const fb::AddedToken *token : parts_->added.all())
    longest = std::max<size_t>(longest, token->content()->size());
  if (const size_t least = bytes / longest; std::cmp_greater(least, mostTokens))
    return contextExceeded(mostTokens, fmt::format("the prompt has at least {} tokens", least));
  return {};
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
  return !parts_->vocabulary.spelling(id).empty() || isAdded(id);
}

bool Tokenizer::isAdded(int32_t id) const { return parts_->added.withId(id) != nullptr; }

std::vector<int32_t> Tokenizer::specialIds() const {
  std::vector<int32_t> ids;
  for (const fb::AddedToken *token : parts_->added.all())
    if (token->special())
      ids.push_back(token->id());
  return ids;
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
