#pragma once

#include "tools/attn-serve/http.h"

#include <set>
#include <string>

namespace attnrt::serve {

/// Who may use the server.
///
/// Listening on loopback keeps out other machines, but not the web pages that a browser on this one
/// shows. A page can post to any address, and then sends its Origin. It can also point its own name
/// at 127.0.0.1 and read the replies, and then sends that name as the Host.
struct Access {
  std::string key; // empty for none
  /// In lower case, as browsers send them. "*" is every origin.
  std::set<std::string, std::less<>> origins;
  /// In lower case, without ports.
  std::set<std::string, std::less<>> hosts;
  /// For a server that only its address protects.
  bool refusesWebPages = false;

  /// What lets a page of an allowed origin read the response, or send the request that it asks
  /// about.
  HttpHeaders corsHeaders(const HttpRequest &request) const;
  /// Whether a browser asks for leave to send a request, and has it. It sends no key with that.
  bool isAllowedPreflight(const HttpRequest &request) const;

  /// Both throw HttpError.
  void checkSource(const HttpRequest &request) const;
  void checkKey(const HttpRequest &request) const;
};

/// The name or address in "localhost:8080" or "[::1]:8080", in lower case.
std::string hostName(std::string_view authority);

/// For a numeric address of either family.
bool isLoopback(const std::string &address);

} // namespace attnrt::serve
