#include "dialects/attn/rope.h"

#include "dialects/attn/constraints.h"

#include <algorithm>
#include <cmath>
#include <numbers>

using namespace mlir;

namespace attnc::attn {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int64_t kMaxHeadDim = 65536;

float toF32(double value) { return static_cast<float>(value); }

bool hasAmplitude(RopeKind kind) { return kind == RopeKind::Yarn || kind == RopeKind::LongRope; }

bool hasOriginalContext(RopeKind kind) {
  return hasAmplitude(kind) || kind == RopeKind::Llama3 || kind == RopeKind::Dynamic;
}

/// Slows long wavelengths by the factor, keeps short ones, and blends those between.
float llama3Frequency(const RopeParameters &rope, float frequency) {
  const auto context = static_cast<double>(rope.originalContext);
  const float factor = toF32(rope.factor);
  // PyTorch divides a scalar by a tensor as a product with the reciprocal.
  const float wavelength = 1 / frequency * toF32(kTurn);
  if (wavelength > toF32(context / rope.lowFreqFactor))
    return frequency / factor;
  if (wavelength < toF32(context / rope.highFreqFactor))
    return frequency;
  const float smooth = (1 / wavelength * toF32(context) - toF32(rope.lowFreqFactor)) /
                       toF32(rope.highFreqFactor - rope.lowFreqFactor);
  return (1 - smooth) * frequency / factor + smooth * frequency;
}

/// Ramps from the plain frequency to the slowed one, between the pairs that turn betaFast and
/// betaSlow times over the original context.
float yarnFrequency(const RopeParameters &rope, int64_t headDim, int64_t pair, float period) {
  const auto dim = static_cast<double>(headDim);
  const auto pairWithTurns = [&](double turns) {
    return dim * std::log(static_cast<double>(rope.originalContext) / (turns * kTurn)) /
           (2 * std::log(rope.theta));
  };
  double low = pairWithTurns(rope.betaFast);
  double high = pairWithTurns(rope.betaSlow);
  low = std::max(rope.truncate ? std::floor(low) : low, 0.0);
  high = std::min(rope.truncate ? std::ceil(high) : high, dim - 1);
  if (low == high)
    high += 0.001;
  const float ramp = (static_cast<float>(pair) - toF32(low)) / toF32(high - low);
  const float plain = 1 - std::clamp(ramp, 0.0F, 1.0F);
  return 1 / (toF32(rope.factor) * period) * (1 - plain) + 1 / period * plain;
}

} // namespace

std::vector<float> ropeFrequencies(const RopeParameters &rope, int64_t headDim) {
  std::vector<float> frequencies;
  for (int64_t pair = 0; pair < headDim / 2; ++pair) {
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(headDim);
    // Rounded from double, so that the plan's bytes do not depend on the C library's powf.
    const float period = toF32(std::pow(double{toF32(rope.theta)}, double{exponent}));
    switch (rope.kind) {
    case RopeKind::Default:
    case RopeKind::Dynamic:
      frequencies.push_back(1 / period);
      break;
    case RopeKind::Linear:
      frequencies.push_back(1 / period / toF32(rope.factor));
      break;
    case RopeKind::Llama3:
      frequencies.push_back(llama3Frequency(rope, 1 / period));
      break;
    case RopeKind::Yarn:
      frequencies.push_back(yarnFrequency(rope, headDim, pair, period));
      break;
    case RopeKind::Proportional:
      frequencies.push_back(pair < rope.rotatedPairs ? 1 / period / toF32(rope.factor) : 0);
      break;
    case RopeKind::LongRope:
      frequencies.push_back(1 / (rope.shortFactors[pair] * period));
      break;
    }
  }
  return frequencies;
}

float ropeAmplitude(const RopeParameters &rope) {
  if (!hasAmplitude(rope.kind))
    return 1;
  if (rope.attentionFactor)
    return toF32(*rope.attentionFactor);
  if (rope.kind == RopeKind::LongRope)
    return rope.factor <= 1
               ? 1
               : toF32(std::sqrt(1 + std::log(rope.factor) / std::log(rope.originalContext)));
  const auto gain = [&](double mscale) {
    return rope.factor <= 1 ? 1 : 0.1 * mscale * std::log(rope.factor) + 1;
  };
  if (rope.mscale.value_or(0) != 0 && rope.mscaleAllDim.value_or(0) != 0)
    return toF32(gain(*rope.mscale) / gain(*rope.mscaleAllDim));
  return toF32(gain(1));
}

void RopeTableOp::build(OpBuilder &builder, OperationState &state, Value sequence,
                        const RopeParameters &rope, int64_t headDim) {
  state.addOperands(sequence);
  state.addTypes(ActivationType::get(builder.getContext(), {kTokens, headDim}));

  const auto number = [&](std::optional<double> value) {
    return value ? builder.getF64FloatAttr(*value) : nullptr;
  };
  auto &properties = state.getOrAddProperties<Properties>();
  properties.kind = RopeKindAttr::get(builder.getContext(), rope.kind);
  properties.theta = number(rope.theta);
  if (rope.kind != RopeKind::Default)
    properties.factor = number(rope.factor);
  if (hasOriginalContext(rope.kind))
    properties.original_context = builder.getI64IntegerAttr(rope.originalContext);
  if (rope.kind == RopeKind::Llama3) {
    properties.low_freq_factor = number(rope.lowFreqFactor);
    properties.high_freq_factor = number(rope.highFreqFactor);
  }
  if (rope.kind == RopeKind::Yarn) {
    properties.beta_fast = number(rope.betaFast);
    properties.beta_slow = number(rope.betaSlow);
    properties.truncate = rope.truncate ? builder.getUnitAttr() : nullptr;
    properties.mscale = number(rope.mscale);
    properties.mscale_all_dim = number(rope.mscaleAllDim);
  }
  if (hasAmplitude(rope.kind))
    properties.attention_factor = number(rope.attentionFactor);
  if (rope.kind == RopeKind::Proportional)
    properties.rotated_pairs = builder.getI64IntegerAttr(rope.rotatedPairs);
  if (rope.kind == RopeKind::LongRope) {
    properties.short_factors = builder.getDenseF32ArrayAttr(rope.shortFactors);
    properties.long_factors = builder.getDenseF32ArrayAttr(rope.longFactors);
  }
}

RopeParameters RopeTableOp::getParameters() {
  const RopeParameters absent;
  return {.kind = getKind(),
          .theta = getTheta(),
          .factor = getFactor().value_or(absent.factor),
          .originalContext = getOriginalContext().value_or(absent.originalContext),
          .lowFreqFactor = getLowFreqFactor().value_or(absent.lowFreqFactor),
          .highFreqFactor = getHighFreqFactor().value_or(absent.highFreqFactor),
          .betaFast = getBetaFast().value_or(absent.betaFast),
          .betaSlow = getBetaSlow().value_or(absent.betaSlow),
          .truncate = getTruncate(),
          .attentionFactor = getAttentionFactor(),
          .mscale = getMscale(),
          .mscaleAllDim = getMscaleAllDim(),
          .rotatedPairs = getRotatedPairs().value_or(absent.rotatedPairs),
          .shortFactors = getShortFactors().value_or(ArrayRef<float>()).vec(),
          .longFactors = getLongFactors().value_or(ArrayRef<float>()).vec()};
}

IntegerAttr RopeTableOp::getShortContextAttr() {
  const bool varies = getKind() == RopeKind::Dynamic || getLongFrequenciesAttr();
  return varies ? getOriginalContextAttr() : nullptr;
}

DenseF32ArrayAttr RopeTableOp::getLongFrequenciesAttr() {
  RopeParameters rope = getParameters();
  if (rope.longFactors == rope.shortFactors)
    return nullptr;
  rope.shortFactors = rope.longFactors;
  return DenseF32ArrayAttr::get(getContext(), ropeFrequencies(rope, getType().getDim(1).factor));
}

FloatAttr RopeTableOp::getStretchAttr() {
  return Builder(getContext())
      .getF32FloatAttr(getKind() == RopeKind::Dynamic ? toF32(*getFactor()) : 0);
}

LogicalResult RopeTableOp::verify() {
  const Extent width = getType().getShape().back();
  if (failed(expectShape(*this, "C1", "the result", getResult(), {kTokens, width})))
    return failure();
  if (!isMultipleOf(width, 2) || width.factor > kMaxHeadDim)
    return violate(*this, "C1") << "expected an even width of at most " << kMaxHeadDim << ", not "
                                << width.str();

  const bool llama3 = getKind() == RopeKind::Llama3;
  const bool yarn = getKind() == RopeKind::Yarn;
  struct Key {
    StringRef name;
    bool belongs;
    bool optional = false;
    bool positive = true;
  };
  const Key keys[] = {
      {"theta", true},
      {"factor", getKind() != RopeKind::Default},
      {"original_context", hasOriginalContext(getKind())},
      {"rotated_pairs", getKind() == RopeKind::Proportional},
      {"short_factors", getKind() == RopeKind::LongRope},
      {"long_factors", getKind() == RopeKind::LongRope},
      {"low_freq_factor", llama3},
      {"high_freq_factor", llama3},
      {"beta_fast", yarn},
      {"beta_slow", yarn},
      {.name = "truncate", .belongs = yarn, .optional = true},
      {.name = "attention_factor", .belongs = hasAmplitude(getKind()), .optional = true},
      {.name = "mscale", .belongs = yarn, .optional = true, .positive = false},
      {.name = "mscale_all_dim", .belongs = yarn, .optional = true, .positive = false}};
  for (const Key &key : keys) {
    const Attribute value = (*this)->getAttr(key.name);
    if (value ? !key.belongs : key.belongs && !key.optional)
      return violate(*this, "C2") << "the kind " << stringifyRopeKind(getKind())
                                  << (value ? " has no " : " needs ") << key.name;
    auto number = dyn_cast_if_present<FloatAttr>(value);
    if (number && key.positive && number.getValueAsDouble() <= 0)
      return violate(*this, "C3") << key.name << " must be positive";
    if (auto factors = dyn_cast_if_present<DenseF32ArrayAttr>(value)) {
      if (factors.size() != width.factor / 2)
        return violate(*this, "C4") << "expected " << width.factor / 2 << " " << key.name;
      if (!llvm::all_of(factors.asArrayRef(), [](float x) { return x > 0 && std::isnormal(x); }))
        return violate(*this, "C3") << key.name << " must be positive";
    }
  }
  const auto isFinite = [](float value) { return std::isfinite(value); };
  if (!isFinite(getAmplitude()) || !llvm::all_of(getFrequencies(), isFinite))
    return violate(*this, "C3") << "the frequencies or the amplitude are not finite in f32";
  return success();
}

} // namespace attnc::attn
