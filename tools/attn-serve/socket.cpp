#include "tools/attn-serve/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cstring>

namespace attnrt::serve {
namespace {

using namespace std::chrono_literals;

/// Longer than clients commonly keep an idle connection, so that they are the ones to close it.
constexpr std::chrono::milliseconds kIdleTime = 75s;
/// A client that takes nothing for so long counts as gone.
constexpr std::chrono::seconds kWriteTime = 30s;
constexpr std::chrono::seconds kLingerTime = 5s;

bool isWorthRetrying(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

} // namespace

Socket::Socket(int number) : number_(number), unread_(buffer_.data(), 0) {
  const int on = 1;
  setsockopt(number, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

bool Socket::awaitRequest(const Event &draining) {
  if (!unread_.empty())
    return true;
  std::array<pollfd, 2> watched = {{{number_, POLLIN}, {draining.number(), POLLIN}}};
  poll(watched.data(), watched.size(), kIdleTime.count());
  return watched[0].revents != 0 && receive(Clock::now() + kIdleTime);
}

bool Socket::await(short event, Clock::time_point deadline) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  pollfd watched = {number_, event};
  return left > 0ms && poll(&watched, 1, static_cast<int>(left.count())) != 0;
}

bool Socket::receive(Clock::time_point deadline) {
  const size_t kept = unread_.size();
  if (kept == buffer_.size() || Clock::now() >= deadline)
    return false;
  std::memmove(buffer_.data(), unread_.data(), kept);
  ssize_t count = 0;
  do
    count = recv(number_, buffer_.data() + kept, buffer_.size() - kept, 0);
  while (isWorthRetrying(count) && await(POLLIN, deadline));
  unread_ = {buffer_.data(), kept + std::max<ssize_t>(count, 0)};
  return count > 0;
}

size_t Socket::send(std::span<iovec> pieces) const {
  const msghdr message = {.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  ssize_t count = 0;
  do
    count = sendmsg(number_, &message, MSG_NOSIGNAL);
  while (isWorthRetrying(count) && await(POLLOUT, Clock::now() + kWriteTime));
  return std::max<ssize_t>(count, 0);
}

void Socket::linger() {
  shutdown(number_, SHUT_WR);
  const Clock::time_point deadline = Clock::now() + kLingerTime;
  do
    consume(unread_.size());
  while (receive(deadline));
}

} // namespace attnrt::serve
