#include "tools/attn-serve/http_server.h"

#include "runtime/support/errors.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>

namespace attnrt::serve {
namespace {

using namespace std::chrono_literals;

/// For aborted requests to tell their clients so.
constexpr std::chrono::milliseconds kFarewell = 2s;
/// Before accepting again, when the system is out of descriptors or threads.
constexpr std::chrono::milliseconds kBackOff = 10ms;

Listener withAddress(Descriptor socket) {
  sockaddr_storage storage = {};
  auto *bound = reinterpret_cast<sockaddr *>(&storage);
  socklen_t size = sizeof storage;
  getsockname(*socket, bound, &size);
  std::array<char, NI_MAXHOST> address = {};
  std::array<char, NI_MAXSERV> port = {};
  getnameinfo(bound, size, address.data(), address.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {std::move(socket), address.data(), std::stoi(port.data())};
}

} // namespace

Result<Listener> Listener::open(const std::string &host, int port) {
  const auto refuse = [&](const char *cause) {
    return fail("cannot listen on {}, port {}: {}; choose another --host or --port", host, port,
                cause);
  };
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo *found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    return refuse(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo *)> owner(found, freeaddrinfo);

  int error = 0;
  // A port that is taken is not sought under the host's next address: clients would reach either.
  for (const addrinfo *each = found; each != nullptr && error != EADDRINUSE; each = each->ai_next) {
    const int number = ::socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (number < 0) {
      error = errno;
      continue;
    }
    Descriptor socket(number);
    const int on = 1, off = 0;
    setsockopt(number, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (each->ai_family == AF_INET6)
      setsockopt(number, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(number, each->ai_addr, each->ai_addrlen) == 0 && listen(number, SOMAXCONN) == 0)
      return withAddress(std::move(socket));
    error = errno;
  }
  return refuse(error == EADDRNOTAVAIL ? "it is not an address of this machine"
                                       : std::strerror(error));
}

HttpServer::HttpServer(Listener listener, HttpHandler &handler, size_t mostConnections)
    : listener_(std::move(listener.socket)), context_{handler}, mostConnections_(mostConnections) {}

HttpServer::~HttpServer() {
  for (const Connection &connection : connections_)
    shutdown(*connection.socket, SHUT_RDWR);
}

bool HttpServer::acceptOne() {
  const int socket = accept4(*listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (socket < 0)
    return false;
  Connection &connection = connections_.emplace_back(socket);
  try {
    connection.thread = std::jthread([this, &connection] {
      converse(*connection.socket, context_);
      connection.done = true;
      connectionEnded_.raise();
    });
  } catch (const std::system_error &) {
    connections_.pop_back();
    return false;
  }
  return true;
}

void HttpServer::reap() {
  connectionEnded_.clear();
  connections_.remove_if([](const Connection &connection) { return connection.done.load(); });
}

void HttpServer::serve(int stop) {
  while (true) {
    const int listener = connections_.size() < mostConnections_ ? *listener_ : -1;
    std::array<pollfd, 3> watched = {
        {{stop, POLLIN}, {connectionEnded_.number(), POLLIN}, {listener, POLLIN}}};
    poll(watched.data(), watched.size(), -1);
    if (watched[0].revents != 0)
      return;
    if (watched[1].revents != 0)
      reap();
    if (watched[2].revents != 0 && !acceptOne())
      std::this_thread::sleep_for(kBackOff);
  }
}

bool HttpServer::awaitConnections(std::chrono::milliseconds patience, int stop) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (reap(); !connections_.empty(); reap()) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    std::array<pollfd, 2> watched = {{{stop, POLLIN}, {connectionEnded_.number(), POLLIN}}};
    if (left <= 0ms)
      return false;
    poll(watched.data(), watched.size(), static_cast<int>(left.count()));
    if (watched[0].revents != 0)
      return false;
  }
  return true;
}

bool HttpServer::drain(std::chrono::milliseconds patience, int stop) {
  // Clients that the system has let connect already may have sent their requests.
  while (connections_.size() < mostConnections_ && acceptOne()) {
  }
  shutdown(*listener_, SHUT_RDWR);
  context_.draining.raise();
  if (awaitConnections(patience, stop))
    return true;
  context_.handler.abort();
  awaitConnections(kFarewell, -1);
  return false;
}

} // namespace attnrt::serve
