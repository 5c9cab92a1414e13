#pragma once

#include "compiler/calibrate/gram.h"
#include "compiler/quantise/feedback.h"
#include "compiler/quantise/importance.h"

namespace attnc {

/// How all the codes of a row make up for each other's rounding, given the inputs that it meets.
///
/// A row's error e costs e G e^T, where G is the inputs' Gram matrix, rotated as the row is. With
/// G = L L^T, and blocks b and c of 64 columns, that is the sum over b of
///
///   | (e[b] + sum over c > b of e[c] L[c][b] L[b][b]^-1) L[b][b] |^2
///
/// So blocks are rounded from the last to the first. Each aims at its weights plus what it can undo
/// of the errors so far, and has a Feedback of its own for L[b][b] L[b][b]^T.
class MatrixFeedback {
public:
  /// `lookedUp` says that the rows are also a table of embeddings, whose errors count in every
  /// direction. `cores` and `lapack` must outlive it. Messages, here and below, continue a sentence
  /// that starts with the tensor's name.
  static attnrt::Result<MatrixFeedback> create(Gram::Sum gram, bool lookedUp, const Cores &cores,
                                               const Lapack &lapack);

  /// Writes the packed matrix, and returns the cost of its errors.
  attnrt::Result<double> round(const WeightRows &weights, attnrt::WeightType type,
                               std::byte *out) const;

private:
  attnrt::Status factorise() const;
  attnrt::Status divideByPivots();
  attnrt::Result<double> roundRows(const WeightRows &weights, int64_t firstRow,
                                   attnrt::WeightType type, std::byte *out) const;

  const Cores *cores_ = nullptr;
  const Lapack *lapack_ = nullptr;
  int64_t padded_ = 0;
  /// Below the diagonal, block [c][b] is L[c][b] L[b][b]^-1.
  FloatMatrix carries_;
  std::vector<std::optional<Feedback>> blocks_;
};

} // namespace attnc
