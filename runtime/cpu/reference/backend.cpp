#include "runtime/backend/collectives.h"
#include "runtime/cpu/reference/reference.h"

namespace attnrt::reference {
namespace {

class ReferenceBackend final : public Backend {
public:
  std::string name() const override { return "cpu/reference"; }

  PageSizes pageSizes(const CacheLayer &layer) const override {
    return layer.isRecurrent() ? statePageSizes(layer, sizeof(double))
                               : reference::pageSizes(layer);
  }

  void load(std::span<const Kernel> program) override { program_ = program; }

  Status begin(const Step &step) override {
    step_ = step;
    return {};
  }

  void launch(size_t index) override {
    std::visit(
        [&]<class K>(const K &kernel) {
          if constexpr (K::kTraits.collective)
            step_.collectives->run(kernel);
          else
            run(kernel, step_);
        },
        program_[index]);
  }

private:
  std::span<const Kernel> program_;
  Step step_;
};

} // namespace

std::unique_ptr<Backend> createBackend() { return std::make_unique<ReferenceBackend>(); }

} // namespace attnrt::reference
