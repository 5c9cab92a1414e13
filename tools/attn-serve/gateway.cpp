#include "tools/attn-serve/gateway.h"

#include "runtime/support/stopwatch.h"

#include <fmt/core.h>

namespace attnrt::serve {
namespace {

/// Holds nothing from the query, the headers or the body, where keys and prompts are.
std::string logLine(const Call &call, double seconds) {
  const auto word = [](std::string_view text) { return text.empty() ? "-" : text.substr(0, 100); };
  std::string line = fmt::format("{} {} {} {:.3f}s", word(call.request.method),
                                 word(call.request.encodedPath), call.status(), seconds);
  if (const auto &usage = call.usage)
    line += fmt::format(" prompt={} cached={} generated={}", usage->promptTokens,
                        usage->cachedTokens, usage->completionTokens);
  return call.fault.empty() ? line : line + " failed: " + call.fault;
}

} // namespace

void Gateway::admit(Call &call) {
  const HttpRequest &request = call.request;
  call.headers = access_.corsHeaders(request);
  access_.checkSource(request);
  if (access_.isAllowedPreflight(request))
    return call.respond(204, "");
  if (request.path != "/health" && request.path != "/") // the page asks for the key
    access_.checkKey(request);
  service_.route(call);
}

void Gateway::handle(HttpExchange &exchange) {
  const Stopwatch stopwatch;
  Call call(exchange, service_.metrics());
  try {
    call.request = exchange.readHead();
    admit(call);
  } catch (const HttpError &error) {
    call.fail({.status = error.status, .message = error.message, .code = error.code});
  } catch (const ApiError &error) {
    call.fail(error);
  } catch (const std::exception &exception) {
    call.fail({500, exception.what()});
  }
  log_.write(logLine(call, stopwatch.seconds()));
}

} // namespace attnrt::serve
