// Seeds: the tokenizers in test/fixtures/vocabularies

#include "compiler/vocabulary/formats.h"
#include "test/text/exercise.h"

namespace {

template <class Read, class Compile>
void use(const Read &vocabulary, Compile compile) {
  if (!vocabulary)
    return;
  if (const auto compiled = compile(vocabulary->model, "file", nullptr))
    attnrt::exercise(*attnrt::Tokenizer::load(*compiled));
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char *>(data), size);
  use(attnc::readSentencePiece(bytes), attnrt::compilePieces);
  use(attnc::readTiktoken(bytes, attnc::TiktokenMaker::Kimi), attnrt::compileRanks);
  use(attnc::readTekken(bytes, "file"), attnrt::compileRanks);
  return 0;
}
