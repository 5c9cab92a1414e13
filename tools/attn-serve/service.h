#pragma once

#include "tools/attn-serve/call.h"
#include "tools/attn-serve/job.h"
#include "tools/attn-serve/options.h"

#include <memory>

namespace attnrt::serve {

/// The routes, on one model and its engine. Any thread may call any method.
class Service {
public:
  static Result<std::unique_ptr<Service>> open(const Options &options);

  const std::string &deviceName() const { return queue_.thread.engine().deviceName(); }
  Metrics &metrics() { return queue_.metrics; }

  /// Responds, or throws ApiError or HttpError.
  void route(Call &call);
  /// Ends the requests in progress soon.
  void abort() { queue_.thread.cancelAll(); }

private:
  Service(ServedModel served, Engine engine, const Options &options);

  Task receiveTask(Endpoint endpoint, Call &call);
  void complete(Endpoint endpoint, Call &call);

  const ServedModel served_;
  const std::string modelJson_;
  /// For the bodies that are being made into tasks, which takes many times their size. The largest
  /// leaves room for ordinary ones.
  Budget parsedBytes_{kMaxBodyBytes + kMaxBodyBytes / 2};
  Queue queue_;
};

} // namespace attnrt::serve
