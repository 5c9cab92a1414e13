#pragma once

#include "runtime/plan/fields.h"

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

namespace attnrt {

/// What the launches so far have written.
struct Written {
  std::vector<bool> slots;
  std::vector<bool> layers;
};

/// Resolves the fields of one launch into its kernel's members, and then answers for those members,
/// which it knows by their addresses. It remembers the first error, so that reads and rules can be
/// written one after another.
class LaunchReader {
public:
  using TensorMember = const Tensor *const &;

  LaunchReader(const PlanInfo &info, const Program &program, Written &written, Launch &launch)
      : info_(info), program_(program), written_(written), launch_(launch) {}

  const PlanInfo &info() const { return info_; }
  bool failed() const { return !status_; }

  // The reads, which generated code calls.

  /// An input whose last stride is 1.
  void input(std::string_view field, int index, const Tensor *&member);
  void stridedInput(std::string_view field, int index, const Tensor *&member);
  /// It may not share a slot with an input that has been read before it.
  void output(std::string_view field, int index, const Tensor *&member);
  /// Read after the output, as the one input that may be the same view.
  void residual(std::string_view field, int index, const Tensor *&member);

  void layerToAppend(std::string_view field, int index, CacheLayer &member);
  void layerToRead(std::string_view field, int index, CacheLayer &member);
  void recurrentLayer(std::string_view field, int index, CacheLayer &member);

  void weight(std::string_view field, int index, const float *&member);
  void weight(std::string_view field, int index, Matrix &member);
  void weight(std::string_view field, int index, MatrixStack &member);
  /// The one read that takes a matrix which is packed by rows.
  void neurons(std::string_view field, int index, Matrix &member);

  void number(std::string_view field, float value, float &member);
  void epsilon(std::string_view field, float value, float &member);
  void numbers(std::string_view field, const flatbuffers::Vector<float> *values,
               const float *&member);
  void moba(std::string_view field, const fb::Moba *entry, Moba &member);
  void sketch(std::string_view field, const fb::Sketch *entry, Sketch &member);

  template <class Stored, class Enum>
  void choice(std::string_view field, Stored value, Enum &member) {
    check(checkEnum(field, value));
    member = static_cast<Enum>(value);
  }

  // What the rules are written with. An expectation of an absent operand holds.

  const View &view(TensorMember tensor) { return *find(keyOf(tensor)).view; }
  std::span<const Extent> shape(TensorMember tensor) { return view(tensor).dimensions(); }
  /// A dimension that must be the same in every step.
  int64_t constant(TensorMember tensor, int dimension);
  int64_t lengthOf(const float *const &numbers) { return find(keyOf(numbers)).length; }
  std::string_view fieldOf(TensorMember tensor) { return find(keyOf(tensor)).field; }
  bool has(const Moba &moba) { return !find(keyOf(moba)).field.empty(); }

  void expectRank(TensorMember tensor, int least, int most);
  void expectShape(TensorMember tensor, std::span<const Extent> expected);
  void expectShape(TensorMember tensor, std::initializer_list<Extent> expected) {
    expectShape(tensor, std::span(expected));
  }
  void expectLength(const float *const &vector, int64_t length) {
    expectWeight(keyOf(vector), {length});
  }
  void expectShape(const float *const &values, int64_t rows, int64_t columns) {
    expectWeight(keyOf(values), {rows, columns});
  }
  /// A value for each row of each matrix.
  void expectBiases(const float *const &biases, const MatrixStack &stack) {
    expectWeight(keyOf(biases), {stack.count, stack.first.rows, 1});
  }
  void expectShape(const Matrix &matrix, int64_t rows, int64_t columns) {
    expectWeight(keyOf(matrix), {rows, columns});
  }
  void expectShape(const MatrixStack &stack, int64_t count, int64_t rows, int64_t columns) {
    expectWeight(keyOf(stack), {count, rows, columns});
  }
  void expectRange(std::string_view what, int64_t value, int64_t least, int64_t most) {
    check(checkRange(what, value, least, most));
  }

  template <class... Args>
  void require(bool condition, fmt::format_string<Args...> format, Args &&...args) {
    if (!condition && status_)
      status_ = fail(format, std::forward<Args>(args)...);
  }

  /// Records what the launch writes, and returns the first error. An operand that no rule has
  /// looked at is one, so that a forgotten check cannot pass unseen.
  Status finish();

private:
  static constexpr View kNoView = {.rank = 1};

  /// A field that is present.
  struct Resolved {
    const void *member = nullptr;
    std::string_view field;
    const View *view = &kNoView;
    const PlanWeight *weight = nullptr;
    int64_t length = 0;
    bool checked = false;
  };

  template <class Member>
  static const void *keyOf(const Member &member) {
    return static_cast<const void *>(&member);
  }
  /// Marks it as checked. An absent one has no `field`.
  Resolved find(const void *member);
  void check(const Status &status);
  /// These fail as a whole once there is an error.
  bool tensor(std::string_view field, int index, const Tensor *&member);
  bool layer(std::string_view field, int index, CacheLayer &member, bool isRecurrent = false);
  const PlanWeight *weightAt(std::string_view field, int index, bool packed, const void *member);
  void expectUnitStride(std::string_view field, int index);
  void expectWeight(const void *member, std::initializer_list<int64_t> expected);

  const PlanInfo &info_;
  const Program &program_;
  Written &written_;
  Launch &launch_;
  std::vector<Resolved> fields_;
  Status status_;
};

} // namespace attnrt
