#include "runtime/support/errors.h"
#include "tools/attn-serve/gateway.h"
#include "tools/attn-serve/http_server.h"
#include "tools/attn-serve/options.h"
#include "tools/attn-serve/service.h"
#include "tools/common/console.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>
#include <cstring>

const char *const attnrt::tool::kToolName = "attn-serve";

namespace attnrt::serve {
namespace {

/// Beyond the requests' own: for idle clients, health checks and those to be told 429.
constexpr size_t kSpareConnections = 512;

/// Must precede every thread, so that none of them takes the signals.
Descriptor catchStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

void allowManyDescriptors() {
  if (rlimit limit = {}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

/// By default glibc spreads threads over eight heaps for each core, and each heap keeps what the
/// largest request on it took. Must precede every thread.
void shareFreedMemory() { mallopt(M_ARENA_MAX, 1); }

void guard(Access &access, const Listener &listener) {
  const bool isLocal = isLoopback(listener.address);
  access.refusesWebPages = access.key.empty() && isLocal;
  if (access.key.empty() && !isLocal)
    tool::warn("whoever can reach this address may use the model; --api-key prevents that");
  if (!access.refusesWebPages && !access.hosts.empty())
    tool::warn("--allow-host is not needed: with a key, or beyond loopback, every host is allowed");
}

Status serve(Options options) {
  const Descriptor signals = catchStopSignals();
  if (!signals)
    return fail("cannot wait for signals: {}", std::strerror(errno));
  allowManyDescriptors();
  shareFreedMemory();
  Log log;
  ATTN_ASSIGN(const auto service, Service::open(options));
  ATTN_ASSIGN(Listener listener, Listener::open(options.host, options.port));
  guard(options.access, listener);
  options.access.hosts.insert(toLowerCase(options.host));
  const bool isIpv6 = options.host.find(':') != std::string::npos;
  log.write(fmt::format("serving {} on {} at http://{}:{}", options.modelName,
                        service->engine().deviceName(),
                        isIpv6 ? "[" + options.host + "]" : options.host, listener.port));
  Gateway gateway(*service, std::move(options.access), log);
  HttpServer server(std::move(listener), gateway, options.maxRequests + kSpareConnections);
  server.serve(*signals);

  signalfd_siginfo taken = {};
  if (read(*signals, &taken, sizeof taken) > 0)
    log.write("stopping once the requests in progress are answered");
  const auto patience = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(options.drainSeconds));
  if (!server.drain(patience, *signals))
    log.write("warning: stopped without finishing every request");
  return {};
}

int run(int argc, const char *const *argv) {
  const std::variant<Options, tool::ExitStatus> parsed = parseOptions(argc, argv);
  if (const auto *status = std::get_if<tool::ExitStatus>(&parsed))
    return *status;
  const Status outcome = serve(std::get<Options>(parsed));
  if (!outcome)
    tool::reportError(outcome.error().message);
  return outcome ? tool::kDone : tool::kFailed;
}

} // namespace
} // namespace attnrt::serve

int main(int argc, char **argv) { return attnrt::tool::runTool(attnrt::serve::run, argc, argv); }
