#include "compiler/calibrate/cores.h"

#include "runtime/cpu/cpu_backend.h"
#include "runtime/support/errors.h"

namespace attnc {

using namespace attnrt;

Result<Cores> Cores::create(int threads) {
  Cores cores;
  ATTN_ASSIGN(cores.backends_, cpu::createBackends({.threads = threads}, 2));
  return cores;
}

Status Cores::run(const Kernel &kernel) const {
  Backend &backend = *backends_[1];
  backend.load({&kernel, 1});
  ATTN_TRY(backend.begin({}));
  backend.launch(0);
  return backend.finish();
}

Status Cores::forEach(int64_t count, const std::function<Status(int64_t)> &task) const {
  std::vector<Status> outcomes(count);
  backends_[1]->runTasks(count, [&](int64_t index) {
    try {
      outcomes[index] = task(index);
    } catch (const std::bad_alloc &) { // which must not leave a worker's thread
      outcomes[index] = Error{"out of memory while calibrating"};
    }
  });
  for (const Status &outcome : outcomes)
    ATTN_TRY(outcome);
  return {};
}

} // namespace attnc
