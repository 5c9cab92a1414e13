#pragma once

#include "tools/attn-serve/access.h"
#include "tools/attn-serve/log.h"
#include "tools/attn-serve/service.h"

namespace attnrt::serve {

/// What every request goes through, whatever its route: the checks of who sent it, a response for
/// whatever goes wrong, and a line in the log.
class Gateway final : public HttpHandler {
public:
  /// The service and the log must outlive this.
  Gateway(Service &service, Access access, Log &log)
      : service_(service), access_(std::move(access)), log_(log) {}

  void handle(HttpExchange &exchange) override;
  void abort() override { service_.abort(); }

private:
  void admit(Call &call);

  Service &service_;
  const Access access_;
  Log &log_;
};

} // namespace attnrt::serve
