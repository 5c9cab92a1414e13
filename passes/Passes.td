#ifndef ATTNC_PASSES_TD
#define ATTNC_PASSES_TD

include "mlir/Pass/PassBase.td"

include "passes/LoweringPasses.td"
include "passes/Optimisations.td"
include "passes/QuantisationPasses.td"
include "passes/RankPasses.td"
include "passes/SparsityPasses.td"

#endif // ATTNC_PASSES_TD
