#include "tools/attn-serve/access.h"

#include "runtime/support/utf8.h"

#include <arpa/inet.h>
#include <fmt/core.h>

namespace attnrt::serve {
namespace {

/// Takes a time that depends only on the length of `given`. `key` is not empty.
bool equalsInConstantTime(std::string_view given, std::string_view key) {
  volatile size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference = difference | static_cast<unsigned char>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

/// The names that nobody else's DNS can give out.
bool namesThisMachine(const std::string &name) {
  return name == "localhost" || name.ends_with(".localhost") || name == "0.0.0.0" ||
         isLoopback(name);
}

bool hasAllowedOrigin(const Access &access, const HttpRequest &request) {
  const std::string origin = toLowerCase(request.header("origin"));
  return !origin.empty() && (access.origins.contains(origin) || access.origins.contains("*"));
}

} // namespace

std::string hostName(std::string_view authority) {
  if (const size_t last = authority.find_last_not_of("0123456789");
      last != std::string_view::npos && authority[last] == ':')
    authority = authority.substr(0, last);
  if (authority.starts_with('[') && authority.ends_with(']'))
    authority = authority.substr(1, authority.size() - 2);
  if (authority.ends_with('.'))
    authority.remove_suffix(1);
  return toLowerCase(authority);
}

bool isLoopback(const std::string &address) {
  if (in_addr v4 = {}; inet_pton(AF_INET, address.c_str(), &v4) == 1)
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  in6_addr v6 = {};
  return inet_pton(AF_INET6, address.c_str(), &v6) == 1 &&
         (IN6_IS_ADDR_LOOPBACK(&v6) ||
          (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET));
}

bool Access::isAllowedPreflight(const HttpRequest &request) const {
  return request.method == "OPTIONS" && hasAllowedOrigin(*this, request);
}

HttpHeaders Access::corsHeaders(const HttpRequest &request) const {
  HttpHeaders headers;
  if (!origins.empty())
    headers["Vary"] = "Origin";
  if (!hasAllowedOrigin(*this, request))
    return headers;
  headers["Access-Control-Allow-Origin"] = request.header("origin");
  if (!isAllowedPreflight(request)) {
    headers["Access-Control-Expose-Headers"] = "Retry-After";
    return headers;
  }
  headers["Access-Control-Allow-Methods"] = "GET, HEAD, POST";
  headers["Access-Control-Allow-Headers"] = request.header("access-control-request-headers");
  headers["Access-Control-Allow-Private-Network"] = "true";
  headers["Access-Control-Max-Age"] = "600";
  return headers;
}

void Access::checkSource(const HttpRequest &request) const {
  if (!refusesWebPages)
    return;
  const std::string host = toLowerCase(request.header("host"));
  if (const std::string name = hostName(host);
      !host.empty() && !namesThisMachine(name) && !hosts.contains(name))
    throw HttpError{403,
                    fmt::format("the host {} is not this server's; if it should be, start the "
                                "server with --allow-host or --api-key",
                                quote(name)),
                    "host_not_allowed"};

  // Without CORS headers a page cannot read what it gets, so only requests that do work matter.
  const std::string origin = toLowerCase(request.header("origin"));
  const bool isOwn = origin == "http://" + host || origin == "https://" + host;
  if (request.headers.contains("origin") && request.method != "GET" && request.method != "HEAD" &&
      !isOwn && !hasAllowedOrigin(*this, request))
    throw HttpError{403,
                    fmt::format("pages of {} may not use this server; if they should, start it "
                                "with --allow-origin",
                                quote(origin)),
                    "origin_not_allowed"};
}

void Access::checkKey(const HttpRequest &request) const {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view given = request.header("authorization");
  const bool isBearer = toLowerCase(given.substr(0, kScheme.size())) == kScheme;
  if (!key.empty() && !(isBearer && equalsInConstantTime(given.substr(kScheme.size()), key)) &&
      !equalsInConstantTime(request.header("x-api-key"), key))
    throw HttpError{401,
                    R"(the API key is missing or wrong; send it as "Authorization: Bearer KEY" )"
                    R"(or "x-api-key: KEY")",
                    "invalid_api_key"};
}

} // namespace attnrt::serve
