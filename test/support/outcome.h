#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <string_view>

// Assertions on a Status or a Result.
namespace attnrt::test {

template <class Outcome>
testing::AssertionResult succeeded(const Outcome &outcome) {
  return outcome ? testing::AssertionSuccess()
                 : testing::AssertionFailure() << outcome.error().message;
}

template <class Outcome>
testing::AssertionResult failsWith(const Outcome &outcome, std::string_view fragment) {
  if (!outcome && outcome.error().message.find(fragment) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected an error with \"" << fragment << "\", got "
                                     << (outcome ? "success" : outcome.error().message);
}

/// Throws, which fails the test with the error's message.
template <class Result>
auto valueOf(Result result) {
  if (!result)
    throw std::runtime_error(result.error().message);
  return *std::move(result);
}

} // namespace attnrt::test
