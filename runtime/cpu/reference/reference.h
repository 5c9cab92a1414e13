#pragma once

#include "runtime/backend/backend.h"
#include "runtime/backend/sketch.h"

#include <memory>
#include <vector>

// Every kernel as plain loops in double precision, written like its formula in the reference. It is
// what the other backends are tested against, so it shares no arithmetic with them and is never
// tuned.
namespace attnrt::reference {

std::unique_ptr<Backend> createBackend();

using Row = std::vector<double>;

Row readRow(const float *values, int64_t size);
void writeRow(const Row &row, float *out);
/// Without a gain, the row is returned as it is; likewise without angles.
Row normalised(Row row, const Norm &norm);
struct Pairs {
  bool adjacent = false;
  bool trailing = false;
  bool inverse = false;
};
Row rotated(const Row &row, const Tensor *angles, int64_t token, Pairs pairs = {});
Row product(const Matrix &matrix, const Row &input);
Row softmax(Row scores);
double activated(double gate, const Gating &gating);
double upFactor(double up, const Gating &gating);
double gated(double gate, double up, const Gating &gating);
/// The indices of the `count` best scores, ascending. A tie goes to the lower, and NaN ranks last.
std::vector<int64_t> bestOf(const Row &scores, int64_t count);

/// What a query scores of the token at a position, as it is stored.
using ScoredKeys = std::function<const float *(int64_t)>;
/// The positions that the queries of one KV head keep, ascending.
std::vector<int64_t> keysBySketch(const CacheLayer &layer, const SketchBudget &budget,
                                  std::span<const Row> queries, const ScoredKeys &keyAt,
                                  int64_t position);

PageSizes pageSizes(const CacheLayer &layer);

void run(const kernel::Embed &embed, const Step &step);
void run(const kernel::RmsNorm &norm, const Step &step);
void run(const kernel::Linear &linear, const Step &step);
void run(const kernel::LayerNorm &norm, const Step &step);
void run(const kernel::HeadLinear &linear, const Step &step);
void run(const kernel::Route &route, const Step &step);
void run(const kernel::Experts &experts, const Step &step);
void run(const kernel::SparseFfn &ffn, const Step &step);
void run(const kernel::Gemm &gemm, const Step &step);
void run(const kernel::Copy &copy, const Step &step);
void run(const kernel::SelectRows &select, const Step &step);
void run(const kernel::Unary &unary, const Step &step);
void run(const kernel::Binary &binary, const Step &step);
void run(const kernel::Gate &gate, const Step &step);
void run(const kernel::ScaleBy &scale, const Step &step);
void run(const kernel::ScaleByPosition &scale, const Step &step);
void run(const kernel::BiasAdd &add, const Step &step);
void run(const kernel::RopeTable &table, const Step &step);
void run(const kernel::Rope &rope, const Step &step);
void run(const kernel::Softmax &kernel, const Step &step);

void run(const kernel::CausalConv &conv, const Step &step);
void run(const kernel::DeltaRule &rule, const Step &step);

void run(const kernel::CacheAppend &append, const Step &step);
void run(const kernel::CacheRead &read, const Step &step);
void run(const kernel::MobaSelect &select, const Step &step);
void run(const kernel::SketchSelect &select, const Step &step);
void run(const kernel::DsaSelect &select, const Step &step);
void run(const kernel::Mask &mask, const Step &step);
void run(const kernel::Attention &attention, const Step &step);
void run(const kernel::LatentAttention &latent, const Step &step);
void run(const kernel::TiedAttention &tied, const Step &step);
void run(const kernel::Pool &pool, const Step &step);

void run(const kernel::MergeStreams &merge, const Step &step);
void run(const kernel::UpdateStreams &update, const Step &step);

} // namespace attnrt::reference
