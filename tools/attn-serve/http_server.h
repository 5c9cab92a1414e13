#pragma once

#include "attnrt/result.h"
#include "tools/attn-serve/event.h"
#include "tools/attn-serve/http.h"

#include <atomic>
#include <chrono>
#include <list>
#include <thread>

namespace attnrt::serve {

/// A listening socket that does not block.
struct Listener {
  /// The system chooses the port if it is 0.
  static Result<Listener> open(const std::string &host, int port);

  Descriptor socket;
  /// Numeric, whatever the host was.
  std::string address;
  int port = 0;
};

/// Gives each connection a thread, and stops in good order.
class HttpServer {
public:
  /// More connections than `mostConnections` wait to be accepted. The handler must outlive this.
  HttpServer(Listener listener, HttpHandler &handler, size_t mostConnections);
  ~HttpServer();

  /// Both last at most until the descriptor `stop` is readable.
  void serve(int stop);
  /// Takes no more requests, and waits for those in progress. False if it had to abort some.
  bool drain(std::chrono::milliseconds patience, int stop);

private:
  struct Connection {
    explicit Connection(int number) : socket(number) {}

    Descriptor socket;
    std::atomic<bool> done = false;
    std::jthread thread; // last, so that it is joined first
  };

  bool acceptOne();
  void reap();
  bool awaitConnections(std::chrono::milliseconds patience, int stop);

  const Descriptor listener_;
  HttpContext context_;
  const size_t mostConnections_;
  Event connectionEnded_;
  std::list<Connection> connections_;
};

} // namespace attnrt::serve
