// A page holds doubles here: the state, and then the journal's entries one after another.

#include "runtime/backend/rows.h"
#include "runtime/cpu/reference/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnrt::reference {
namespace {

/// Takes each sequence through its tokens, one at a time. `record(state, token)` gives a token's
/// entry, `apply(state, entry)` makes the next state of that, and `read(earlier, next, token)` then
/// writes the token's result.
void recur(const CacheLayer &layer, const Step &step, const auto &record, const auto &apply,
           const auto &read) {
  for (const StepSequence &sequence : step.sequences) {
    const auto page = [&](StatePage which) {
      return reinterpret_cast<double *>(sequence.tables[layer.index].tokenPages[which]);
    };
    const auto entryIn = [&](StatePage which, int64_t index) {
      return page(which) + layer.stateSize + index * layer.entrySize;
    };
    const auto [before, after, snapshot] = sequence.state;
    Row state(layer.stateSize);
    if (before > 0)
      std::copy_n(page(kStateBefore), layer.stateSize, state.begin());

    for (int64_t t = before; t < sequence.firstPosition + sequence.tokenCount; ++t) {
      if (t > before && (t == after || t == snapshot))
        std::ranges::copy(state, page(t == after ? kStateAfter : kStateSnapshot));
      const bool isNew = t >= sequence.firstPosition;
      const int64_t token = sequence.firstToken + t - sequence.firstPosition;
      const Row entry =
          isNew ? record(state, token)
                : Row(entryIn(kStateBefore, t - before), entryIn(kStateBefore, t - before + 1));
      if (t >= after)
        std::ranges::copy(entry, entryIn(kStateAfter, t - after));
      const Row earlier = state;
      apply(state, entry);
      if (isNew)
        read(earlier, state, token);
    }
  }
}

Row unitLength(Row row) {
  const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 1e-6));
  for (double &value : row)
    value /= length;
  return row;
}

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

} // namespace

/// The state is the last `taps - 1` inputs, and an entry is one more.
void run(const kernel::CausalConv &conv, const Step &step) {
  const int64_t channels = rowLength(*conv.input);
  const auto input = [&](const Row &, int64_t token) {
    return readRow(rowAt(*conv.input, token), channels);
  };
  const auto shift = [&](Row &state, const Row &entry) {
    state.insert(state.end(), entry.begin(), entry.end());
    state.erase(state.begin(), state.begin() + channels);
  };
  recur(conv.layer, step, input, shift, [&](Row inputs, const Row &, int64_t token) {
    std::ranges::copy(input(inputs, token), std::back_inserter(inputs));
    Row result(channels);
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t tap = 0; tap < conv.taps; ++tap)
        result[c] += conv.filter[tap * channels + c] * inputs[tap * channels + c];
      if (conv.silu)
        result[c] = gated(result[c], 1, {});
    }
    writeRow(result, rowAt(*conv.out, token));
  });
}

/// The state is [heads][keyDim][valueDim]. An entry has the keys, the updates and the decays.
void run(const kernel::DeltaRule &rule, const Step &step) {
  const int64_t keyHeads = rule.keys->shape[1];
  const int64_t keyDim = rule.keys->shape[2];
  const int64_t heads = rule.values->shape[1];
  const int64_t valueDim = rule.values->shape[2];
  const int64_t group = heads / keyHeads;
  const int64_t updates = keyHeads * keyDim;
  const int64_t decays = updates + heads * valueDim;
  const auto recall = [&](const Row &state, int64_t h, const double *key) {
    Row value(valueDim);
    for (int64_t i = 0; i < keyDim; ++i)
      for (int64_t j = 0; j < valueDim; ++j)
        value[j] += key[i] * state[(h * keyDim + i) * valueDim + j];
    return value;
  };

  const auto record = [&](const Row &state, int64_t token) {
    Row entry(rule.layer.entrySize);
    for (int64_t h = 0; h < keyHeads; ++h)
      std::ranges::copy(unitLength(readRow(rowAt(*rule.keys, token, h), keyDim)),
                        &entry[h * keyDim]);
    for (int64_t h = 0; h < heads; ++h) {
      const double decay = entry[decays + h] =
          std::exp(-std::exp(double{rule.logRate[h]}) *
                   softplus(double{rowAt(*rule.decay, token)[h]} + rule.decayBias[h]));
      const double strength = 1 / (1 + std::exp(-double{rowAt(*rule.strength, token)[h]}));
      const Row known = recall(state, h, &entry[h / group * keyDim]);
      for (int64_t j = 0; j < valueDim; ++j)
        entry[updates + h * valueDim + j] =
            strength * (rowAt(*rule.values, token, h)[j] - decay * known[j]);
    }
    return entry;
  };

  const auto apply = [&](Row &state, const Row &entry) {
    for (int64_t h = 0; h < heads; ++h)
      for (int64_t i = 0; i < keyDim; ++i)
        for (int64_t j = 0; j < valueDim; ++j) {
          double &value = state[(h * keyDim + i) * valueDim + j];
          value = entry[decays + h] * value +
                  entry[h / group * keyDim + i] * entry[updates + h * valueDim + j];
        }
  };

  recur(rule.layer, step, record, apply, [&](const Row &, const Row &state, int64_t token) {
    for (int64_t h = 0; h < heads; ++h) {
      Row query = unitLength(readRow(rowAt(*rule.queries, token, h / group), keyDim));
      for (double &value : query)
        value /= std::sqrt(keyDim);
      Row result = normalised(recall(state, h, query.data()), rule.norm);
      for (int64_t j = 0; rule.gate != nullptr && j < valueDim; ++j)
        result[j] = gated(rowAt(*rule.gate, token, h)[j], result[j], {});
      writeRow(result, rowAt(*rule.out, token, h));
    }
  });
}

} // namespace attnrt::reference
