#include "compiler/vocabulary/formats.h"
#include "compiler/vocabulary/vocabulary.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <protozero/pbf_reader.hpp>

#include <algorithm>

namespace attnc {

using attnrt::fail;
using attnrt::Piece;
using attnrt::PieceKind;
using attnrt::Result;
using attnrt::Status;
using protozero::pbf_reader;

namespace {

// The fields of sentencepiece_model.proto that decide how a text is encoded.
constexpr uint32_t bytesAt(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}
constexpr uint32_t integerAt(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr uint32_t floatAt(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed32);
}

struct Trainer {
  enum : uint8_t { Unigram = 1, Bpe = 2 };
  int32_t algorithm = Unigram;
  bool spaceAsSuffix = false;
  std::string bos = "<s>";
  std::string eos = "</s>";
};

struct Normalizer {
  std::string name;
  bool mapsCharacters = false;
  bool addDummyPrefix = true;
  bool removeExtraSpaces = true;
  bool marksSpaces = true;
};

struct Proto {
  std::vector<Piece> pieces;
  std::optional<Trainer> trainer;
  std::optional<Normalizer> normalizer;
  Normalizer denormalizer;
};

Piece readPiece(pbf_reader message) {
  Piece piece;
  while (message.next()) {
    const uint32_t field = message.tag_and_type();
    if (field == bytesAt(1))
      piece.text = message.get_string();
    else if (field == floatAt(2))
      piece.score = message.get_float();
    else if (field == integerAt(3))
      piece.kind = static_cast<PieceKind>(std::min<uint32_t>(message.get_uint32(), UINT8_MAX));
    else
      message.skip();
  }
  return piece;
}

Trainer readTrainer(pbf_reader message) {
  Trainer trainer;
  while (message.next()) {
    const uint32_t field = message.tag_and_type();
    if (field == integerAt(3))
      trainer.algorithm = message.get_enum();
    else if (field == integerAt(24))
      trainer.spaceAsSuffix = message.get_uint64() != 0;
    else if (field == bytesAt(46))
      trainer.bos = message.get_string();
    else if (field == bytesAt(47))
      trainer.eos = message.get_string();
    else
      message.skip();
  }
  return trainer;
}

Normalizer readNormalizer(pbf_reader message) {
  Normalizer normalizer;
  while (message.next()) {
    const uint32_t field = message.tag_and_type();
    if (field == bytesAt(1))
      normalizer.name = message.get_string();
    else if (field == bytesAt(2))
      normalizer.mapsCharacters = !message.get_view().empty();
    else if (field == integerAt(3))
      normalizer.addDummyPrefix = message.get_uint64() != 0;
    else if (field == integerAt(4))
      normalizer.removeExtraSpaces = message.get_uint64() != 0;
    else if (field == integerAt(5))
      normalizer.marksSpaces = message.get_uint64() != 0;
    else
      message.skip();
  }
  return normalizer;
}

Result<Proto> readProto(std::string_view bytes) try {
  Proto proto;
  for (pbf_reader message(bytes.data(), bytes.size()); message.next();) {
    const uint32_t field = message.tag_and_type();
    if (field == bytesAt(1)) {
      if (proto.pieces.emplace_back(readPiece(message.get_message())).text.empty())
        return fail("piece {} is empty", proto.pieces.size() - 1);
    } else if (field == bytesAt(2)) {
      proto.trainer = readTrainer(message.get_message());
    } else if (field == bytesAt(3)) {
      proto.normalizer = readNormalizer(message.get_message());
    } else if (field == bytesAt(5)) {
      proto.denormalizer = readNormalizer(message.get_message());
    } else {
      message.skip();
    }
  }
  // These follow the pieces, so a file that is cut between two fields lacks them.
  if (!proto.trainer || !proto.normalizer)
    return fail("it ends before its settings; download it again");
  return proto;
} catch (const protozero::exception &) {
  return fail("it is cut short, or is neither a SentencePiece model nor tiktoken's ranks; it "
              "begins {}",
              attnrt::quote(bytes.substr(0, 40)));
}

Status checkSupported(const Proto &proto) {
  const auto refuse = [](const std::string &what) {
    return attnrt::Error{.message = what + " is not supported", .code = kUnsupportedVocabulary};
  };
  if (proto.trainer->algorithm != Trainer::Bpe)
    return refuse(proto.trainer->algorithm == Trainer::Unigram ? "a Unigram model"
                                                               : "a model of words or characters");
  if (proto.trainer->spaceAsSuffix)
    return refuse("treat_whitespace_as_suffix");
  if (!proto.normalizer->marksSpaces)
    return refuse("a model without escape_whitespaces");
  if (proto.normalizer->mapsCharacters)
    return refuse("the normalisation rule " + attnrt::quote(proto.normalizer->name));
  if (proto.denormalizer.mapsCharacters)
    return refuse("a denormalisation rule");
  return {};
}

} // namespace

Result<Vocabulary<attnrt::PieceModel>> readSentencePiece(std::string_view bytes) {
  ATTN_ASSIGN(Proto proto, readProto(bytes));
  ATTN_TRY(checkSupported(proto));
  const auto ifControl = [&](const std::string &text) {
    const auto piece = std::ranges::find(proto.pieces, text, &Piece::text);
    return piece != proto.pieces.end() && piece->kind == PieceKind::Control ? text : "";
  };
  Vocabulary<attnrt::PieceModel> vocabulary = {.bosToken = ifControl(proto.trainer->bos),
                                               .eosToken = ifControl(proto.trainer->eos)};
  vocabulary.model = {.pieces = std::move(proto.pieces),
                      .addDummyPrefix = proto.normalizer->addDummyPrefix,
                      .removeExtraSpaces = proto.normalizer->removeExtraSpaces};
  return vocabulary;
}

} // namespace attnc
