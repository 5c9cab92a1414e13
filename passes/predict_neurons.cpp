#include "dialects/attn/names.h"
#include "passes/measured_weights.h"
#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_PREDICTNEURONS
#include "passes/passes.h.inc"

namespace {

using namespace attn;

class NetworkWriter {
public:
  explicit NetworkWriter(SparseFfnOp ffn)
      : ffn_(ffn), builder_(ffn.getLoc(), ffn), names_(weightName(ffn.getGate())),
        layer_(layerOf(ffn)), gate_(ffn.getGate().getType()),
        rates_(measured(names_.rates(), {gate_.getRows()})) {}

  void sortNeurons() {
    for (OpOperand &use : ffn_->getOpOperands()) {
      if (!isa<ParameterType>(use.get().getType()))
        continue;
      auto pack = use.get().getDefiningOp<PackOp>();
      const Value rows = sorted(pack ? pack.getInput() : use.get());
      if (!pack) {
        use.set(rows);
        continue;
      }
      pack->moveBefore(ffn_);
      pack.getInputMutable().set(rows);
    }
  }

  void addFloors() {
    ffn_.getFloorsMutable().assign(sorted(measured(names_.floors(), {gate_.getRows()})));
  }

  /// Returns its rank.
  int64_t addPredictor(int64_t wantedRank) {
    const int64_t neurons = gate_.getRows();
    const auto [rank, inType, outType] =
        predictorFor(static_cast<attnrt::WeightType>(*gate_.getPacking()), neurons,
                     gate_.getColumns(), wantedRank);
    if (rank == 0)
      return 0;
    const auto project = [&](Value input, Value matrix, attnrt::WeightType type) {
      auto packed = PackOp::create(builder_, matrix, static_cast<WeightType>(type));
      packed.setFixed(true);
      return LinearOp::create(builder_, input, packed);
    };
    const Value narrow = project(
        ffn_.getInput(), measured(names_.predictorIn(), {rank, gate_.getColumns()}), inType);
    const Value bias = sorted(measured(names_.predictorBias(), {neurons}));
    LinearOp scores =
        project(narrow, sorted(measured(names_.predictorOut(), {neurons, rank})), outType);
    scores.getBiasMutable().assign(bias);
    ffn_.getWantedMutable().assign(scores);
    packOf(ffn_.getGate()).setByRows(true);
    return rank;
  }

private:
  Value measured(const std::string &name, ArrayRef<int64_t> shape) {
    auto weight = WeightOp::create(builder_, name, shape);
    weight.setLayer(layer_);
    weight.setMeasured(true);
    return weight;
  }

  Value sorted(Value weight) { return SortRowsOp::create(builder_, weight, rates_); }

  SparseFfnOp ffn_;
  ImplicitLocOpBuilder builder_;
  MeasuredNames names_;
  std::optional<int64_t> layer_;
  ParameterType gate_;
  Value rates_;
};

bool hasOwnMatrices(SparseFfnOp ffn) {
  return llvm::all_of(std::array<Value, 3>{ffn.getGate(), ffn.getUp(), ffn.getDown()},
                      [](Value matrix) {
                        return !matrix || (matrix.hasOneUse() && matrix.getDefiningOp<PackOp>());
                      });
}

struct PredictNeurons : impl::PredictNeuronsBase<PredictNeurons> {
  using Base::Base;

  void runOnOperation() override {
    for (SparseFfnOp ffn : collectOps<SparseFfnOp>(getOperation())) {
      if (ffn.getWanted() || ffn.getFloors() || !hasOwnMatrices(ffn)) {
        reportMissed(*this, ffn,
                     "left " + localName(ffn) +
                         " as it is: it chooses its neurons already, or "
                         "shares a matrix");
        continue;
      }
      NetworkWriter writer(ffn);
      writer.sortNeurons();
      std::string done = "sorted the neurons of " + localName(ffn) + " by how often they fire";
      if (!Gating::of(ffn).rectifies()) {
        writer.addFloors();
        done += ", and skips the weakest";
      } else if (const int64_t used = writer.addPredictor(rank); used > 0) {
        done += ", and predicts them at rank " + std::to_string(used);
      }
      reportApplied(*this, ffn, done);
    }
  }
};

} // namespace
} // namespace attnc
