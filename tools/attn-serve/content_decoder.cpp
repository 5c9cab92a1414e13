#include "tools/attn-serve/content_decoder.h"

#include "runtime/support/utf8.h"
#include "tools/attn-serve/http.h"

#include <brotli/decode.h>
#include <fmt/core.h>
#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

namespace attnrt::serve {
namespace {

using Piece = std::array<char, 16 << 10>;

class Identity final : public ContentDecoder {
public:
  bool decode(std::string_view input, const Sink &sink) override {
    sink(input);
    return true;
  }
  bool isComplete() const override { return true; }
};

/// gzip and deflate, which zlib tells apart by their headers.
class Zlib final : public ContentDecoder {
public:
  Zlib() {
    constexpr int kEitherHeader = 32;
    if (inflateInit2(&stream_, MAX_WBITS + kEitherHeader) != Z_OK)
      throw std::bad_alloc();
  }
  ~Zlib() override { inflateEnd(&stream_); }

  bool decode(std::string_view input, const Sink &sink) override {
    stream_.next_in = reinterpret_cast<const Bytef *>(input.data());
    stream_.avail_in = input.size();
    while (stream_.avail_in > 0 || (stream_.avail_out == 0 && !isComplete())) {
      if (isComplete()) // gzip may have several members
        inflateReset(&stream_);
      stream_.next_out = reinterpret_cast<Bytef *>(piece_.data());
      stream_.avail_out = piece_.size();
      state_ = inflate(&stream_, Z_NO_FLUSH);
      if (state_ != Z_OK && state_ != Z_STREAM_END && state_ != Z_BUF_ERROR)
        return false;
      sink({piece_.data(), piece_.size() - stream_.avail_out});
    }
    return true;
  }
  bool isComplete() const override { return state_ == Z_STREAM_END; }

private:
  z_stream stream_ = {};
  int state_ = Z_OK;
  Piece piece_;
};

class Brotli final : public ContentDecoder {
public:
  Brotli() : state_(BrotliDecoderCreateInstance(nullptr, nullptr, nullptr)) {
    if (state_ == nullptr)
      throw std::bad_alloc();
  }
  ~Brotli() override { BrotliDecoderDestroyInstance(state_); }

  bool decode(std::string_view input, const Sink &sink) override {
    const auto *next = reinterpret_cast<const uint8_t *>(input.data());
    size_t left = input.size();
    BrotliDecoderResult result = BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT;
    while (result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT) {
      auto *output = reinterpret_cast<uint8_t *>(piece_.data());
      size_t room = piece_.size();
      result = BrotliDecoderDecompressStream(state_, &left, &next, &room, &output, nullptr);
      sink({piece_.data(), piece_.size() - room});
    }
    return result != BROTLI_DECODER_RESULT_ERROR && left == 0;
  }
  bool isComplete() const override { return BrotliDecoderIsFinished(state_) == BROTLI_TRUE; }

private:
  BrotliDecoderState *state_;
  Piece piece_;
};

} // namespace

std::unique_ptr<ContentDecoder> ContentDecoder::create(std::string_view encoding) {
  if (encoding.empty() || encoding == "identity")
    return std::make_unique<Identity>();
  if (encoding == "gzip" || encoding == "deflate")
    return std::make_unique<Zlib>();
  if (encoding == "br")
    return std::make_unique<Brotli>();
  throw HttpError{415, fmt::format("Content-Encoding: expected gzip, deflate or br, found {}",
                                   quote(encoding))};
}

} // namespace attnrt::serve
