#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {

constinit const VectorKernels kKernels = {
    .operands = kOperands,
    .encodeRows = encodeRows,
    .linear = linear,
    .scatterTokens = scatterTokens,
    .mixExperts = mixExperts,
    .fireNeurons = fireNeurons,
    .sumNeurons = sumNeurons,
    .multiplyTile = multiplyTile,
    .projectRows = projectRows,
    .appendTokens = appendTokens,
    .readTokens = readTokens,
    .poolTokens = poolTokens,
    .prepareQueries = prepareQueries,
    .scanSketches = scanSketches,
    .listSketchedKeys = listSketchedKeys,
    .attend = attend,
    .finishQueries = finishQueries,
    .prepareIndexQueries = prepareIndexQueries,
    .scoreIndexKeys = scoreIndexKeys,
    .listIndexedKeys = listIndexedKeys,
    .convolve = convolve,
    .deltaRule = deltaRule,
    .rowwise = rowwise,
};

} // namespace attnrt::cpu::ATTN_TARGET
