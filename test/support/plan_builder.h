#pragma once

#include "runtime/format/plan_generated.h"

#include <cstddef>
#include <span>
#include <string>
#include <vector>

// Writes hand-made plans, without the compiler.
namespace attnrt::test {

/// A constant, or a multiple of a product of kT, kR and kS.
struct Dim {
  Dim(int64_t factor = 1, int tokens = 0, int outputs = 0, int keys = 0)
      : factor(factor), tokens(tokens), outputs(outputs), keys(keys) {}
  operator fb::Extent() const;

  int64_t factor;
  int tokens, outputs, keys;
};
Dim operator*(Dim a, Dim b);
inline const Dim kT(1, 1), kR(1, 0, 1), kS(1, 0, 0, 1);

class PlanBuilder {
public:
  /// A contiguous view of a new slot.
  int buffer(const std::vector<Dim> &shape);
  /// Another view of the slot that `base` is in.
  int view(int base, const std::vector<Dim> &shape, const std::vector<Dim> &strides,
           int64_t offset = 0);

  int dense(const std::vector<int64_t> &shape, std::span<const float> values);
  /// Packs row-major `values[rows][columns]`.
  int matrix(int64_t rows, int64_t columns, std::span<const float> values,
             fb::WeightType type = fb::WeightType::F32);

  template <class KernelT>
  void launch(std::string name, KernelT kernel) {
    auto &added = plan.launches.emplace_back(std::make_unique<fb::LaunchT>());
    added->name = std::move(name);
    added->kernel.Set(std::move(kernel));
  }

  /// Gives the weights the checksums of what they now hold: one each as in format 1, or one for
  /// each piece.
  void reseal(bool inPieces = false);

  /// The first launch whose name ends with `suffix`.
  fb::LaunchT &find(std::string_view suffix);

  /// The FlatBuffer, with every default written out so that a mutation can change it.
  std::vector<std::byte> program() const;
  /// The file, with valid checksums whatever `plan` holds.
  std::vector<std::byte> bytes() const;

  fb::PlanT plan;
  std::vector<std::byte> weightSection;

private:
  int addWeight(fb::WeightType type, fb::WeightLayout layout, const std::vector<int64_t> &shape,
                std::span<const std::byte> data);
};

} // namespace attnrt::test
