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

  const Engine &engine() const { return queue_.engine.engine(); }
  Metrics &metrics() { return queue_.metrics; }

  /// Responds, or throws ApiError or HttpError.
  void route(Call &call);
  /// Ends the requests in progress soon.
  void abort() { queue_.engine.cancelAll(); }

private:
  Service(TaskReader reader, StreamingEngine engine, const Options &options);

  Json describeModel(const Call &call) const;
  Json listModels(const Call &call) const;
  void checkHealth(Call &call) const;
  /// Gives `use` the body of a POST, which counts `weight` times its size against the budget.
  template <class Use>
  auto withBody(Call &call, int64_t weight, const Use &use);
  void generate(Call &call, const std::shared_ptr<Answer> &answer);
  void embed(Call &call);

  const ServedModel model_;
  const int64_t started_;
  /// For the bodies that are being made into tasks, which takes many times their size. The largest
  /// leaves room for ordinary ones.
  Budget parsedBytes_{kMaxBodyBytes + kMaxBodyBytes / 2};
  Queue queue_;
};

} // namespace attnrt::serve
