#include "tools/attn-serve/page.h"

#include <fmt/core.h>

namespace attnrt::serve {
namespace {

constexpr std::string_view kPage =
#include "page.inc"
    ;

} // namespace

void sendChatPage(Call &call) {
  constexpr std::string_view kPlace = "{nonce}";
  const std::string nonce = randomDigits() + randomDigits();
  std::string page(kPage);
  for (size_t at = 0; (at = page.find(kPlace, at)) != std::string::npos;)
    page.replace(at, kPlace.size(), nonce);

  // With trusted types required and none allowed, no script can turn a string into markup.
  call.headers["Content-Security-Policy"] = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; "
      "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'; trusted-types 'none'",
      nonce);
  call.headers["X-Content-Type-Options"] = "nosniff";
  call.headers["Cache-Control"] = "no-store";
  call.respond(200, page, "text/html; charset=utf-8");
}

} // namespace attnrt::serve
