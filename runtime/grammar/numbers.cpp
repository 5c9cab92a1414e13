#include "runtime/grammar/numbers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace attnrt::grammar {
namespace {

constexpr size_t kWholeDigits = 19;
constexpr size_t kFractionDigits = 12;
constexpr long double kTooLarge = 1e19L;

/// Writes ranges of magnitudes. A magnitude is its digits, the last `places` of them after the
/// point, with at least one before it.
class Magnitudes {
public:
  explicit Magnitudes(size_t places) : places_(places) {}

  /// Rounds towards the inside of the range.
  std::vector<std::string> between(long double least, long double most) const {
    if (least > most || least >= kTooLarge)
      return {};
    const std::string low = digitsOf(least, /*roundsUp=*/true);
    const std::string high =
        most >= kTooLarge ? std::string(kWholeDigits + places_, '9') : digitsOf(most, false);
    if (low.size() == high.size())
      return low <= high ? std::vector{rest(low, high, 0)} : std::vector<std::string>();
    if (low.size() > high.size())
      return {};
    std::vector<std::string> all = {rest(low, std::string(low.size(), '9'), 0),
                                    rest("1" + std::string(high.size() - 1, '0'), high, 0)};
    if (low.size() + 1 < high.size())
      all.push_back(fmt::format("[1-9] [0-9]{{{},{}}} {}", low.size() - places_,
                                high.size() - places_ - 2, anyDigits(0, 0)));
    return all;
  }

private:
  std::string digitsOf(long double value, bool roundsUp) const {
    if (places_ == 0 || value == std::floor(value))
      return fmt::format("{:.0f}", roundsUp ? std::ceil(value) : std::floor(value)) +
             std::string(places_, '0');
    // The shortest spelling, so that a bound of 0.1 admits "0.1".
    std::array<char, 400> buffer = {};
    const char *end = std::to_chars(buffer.data(), buffer.data() + buffer.size(),
                                    static_cast<double>(value), std::chars_format::fixed)
                          .ptr;
    std::string digits(buffer.cbegin(), end);
    const size_t size = std::min(digits.find('.'), digits.size()) + places_;
    std::erase(digits, '.');
    const bool isCut = digits.size() > size;
    digits.resize(size, '0');
    if (!isCut || !roundsUp)
      return digits;
    const size_t last = digits.find_last_not_of('9');
    std::fill(digits.begin() + static_cast<ptrdiff_t>(last + 1), digits.end(), '0');
    if (last == std::string::npos)
      return "1" + digits;
    ++digits[last];
    return digits;
  }

  /// From a place on, in a magnitude with that many digits before the point.
  std::string anyDigits(size_t place, size_t whole) const {
    if (place > whole)
      return repeated({"[0-9]"}, 0, static_cast<int64_t>(whole + places_ - place)).text;
    const auto count = static_cast<int64_t>(whole - place);
    return repeated({"[0-9]"}, count, count).text +
           (places_ > 0 ? fmt::format(R"( ("." [0-9]{{1,{}}})?)", places_) : "");
  }

  /// From a place on, for a number whose digits so far are those of both bounds. A bound that no
  /// longer matters is all zeros or all nines.
  std::string rest(const std::string &low, const std::string &high, size_t place) const {
    const size_t whole = low.size() - places_;
    const bool lowIsMet = low.find_first_not_of('0', place) == std::string::npos;
    if (lowIsMet && high.find_first_not_of('9', place) == std::string::npos)
      return anyDigits(place, whole);
    const char first = low[place];
    const char last = high[place];
    std::string text;
    if (first == last) {
      text = fmt::format(R"("{}" {})", first, rest(low, high, place + 1));
    } else {
      text = fmt::format(R"("{}" {} | "{}" {})", first,
                         rest(low, std::string(low.size(), '9'), place + 1), last,
                         rest(std::string(low.size(), '0'), high, place + 1));
      if (last - first > 1)
        text += fmt::format(" | [{:c}-{:c}] {}", first + 1, last - 1, anyDigits(place + 1, whole));
    }
    return fmt::format("({}({})){}", place == whole ? R"("." )" : "", text,
                       place >= whole && lowIsMet ? "?" : "");
  }

  size_t places_;
};

/// A positive bound as d.ddd times a power of ten, rounded towards the inside of its range.
struct Scientific {
  Scientific(long double value, bool roundsUp) {
    std::array<char, 32> buffer = {};
    std::to_chars(buffer.data(), &buffer.back(),
                  static_cast<double>(std::clamp(value, 1e-99L, 9e99L)),
                  std::chars_format::scientific);
    std::string digits = buffer.data();
    exponent = std::stoi(digits.substr(digits.find('e') + 1));
    digits.erase(digits.find('e'));
    std::erase(digits, '.');
    const bool isCut = digits.size() > 1 + kFractionDigits;
    digits.resize(1 + kFractionDigits, '0');
    mantissa = (std::stod(digits) + (isCut && roundsUp ? 1 : 0)) / std::pow(10.0, kFractionDigits);
  }

  double mantissa;
  int exponent;
};

/// The magnitudes of a range that are written with one digit before the point, and an exponent.
std::vector<std::string> withExponents(long double least, long double most) {
  constexpr double kLargestMantissa = 9.999999999999;
  if (least > most || most < 1e-99L || least > 9e99L)
    return {};
  std::vector<std::string> all;
  const auto add = [&](double low, double high, int first, int last) {
    std::vector<std::string> exponents;
    for (const std::string &text : Magnitudes(0).between(std::max(first, 0), last))
      exponents.push_back(R"("+"? "0"? )" + text);
    for (const std::string &text : Magnitudes(0).between(std::max(-last, 1), -first))
      exponents.push_back(R"("-" "0"? )" + text);
    for (const std::string &mantissa : Magnitudes(kFractionDigits).between(low, high))
      if (!exponents.empty())
        all.push_back(fmt::format("{} [eE] ({})", mantissa, fmt::join(exponents, " | ")));
  };
  const Scientific low(least, /*roundsUp=*/true);
  const Scientific high(most, /*roundsUp=*/false);
  if (low.exponent == high.exponent) {
    add(low.mantissa, high.mantissa, low.exponent, low.exponent);
  } else {
    add(low.mantissa, kLargestMantissa, low.exponent, low.exponent);
    add(1, kLargestMantissa, low.exponent + 1, high.exponent - 1);
    add(1, high.mantissa, high.exponent, high.exponent);
  }
  return all;
}

} // namespace

Phrase numbersIn(const NumberRange &range, bool wholeOnly, Rules &rules) {
  if (range.least <= -kTooLarge && range.most >= kTooLarge) {
    const Phrase whole = rules.anyOf({literal("0"), {R"("-"? [1-9] [0-9]{0,18})"}});
    const Phrase fraction = {R"("." [0-9]{1,17})"};
    const Phrase exponent = {"([eE] [+\\-]? [0-9] [0-9]?)?"};
    return wholeOnly ? whole
                     : rules.anyOf({whole + repeated(fraction, 0, 1) + exponent,
                                    literal("-0") + fraction + exponent});
  }
  const Magnitudes magnitudes(wholeOnly ? 0 : kFractionDigits);
  const auto atLeast = [](long double value, long double least) {
    return value > least ? value : least;
  };
  std::vector<Phrase> all;
  if (range.most >= 0)
    for (std::string &text : magnitudes.between(atLeast(range.least, 0), std::abs(range.most)))
      all.push_back({std::move(text)});
  // The least magnitude is above 0, so that there is no "-0".
  for (const std::string &text : magnitudes.between(atLeast(-range.most, 1e-30L), -range.least))
    all.push_back(literal("-") + Phrase{text});
  if (!wholeOnly) {
    for (std::string &text : withExponents(range.least, range.most))
      all.push_back({std::move(text)});
    for (const std::string &text : withExponents(-range.most, -range.least))
      all.push_back(literal("-") + Phrase{text});
  }
  return rules.anyOf(std::move(all));
}

} // namespace attnrt::grammar
