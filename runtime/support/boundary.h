#pragma once

#include "attnrt/result.h"

#include <exception>
#include <new>

namespace attnrt {

/// Calls a function that returns a Result or Status, turning what the standard library throws,
/// such as a failed allocation, into its error.
template <class Function>
auto withoutExceptions(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc &) {
    return Error{"out of memory"};
  } catch (const std::exception &exception) {
    return Error{exception.what()};
  }
}

} // namespace attnrt
