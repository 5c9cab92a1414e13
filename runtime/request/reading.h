#pragma once

#include "runtime/support/errors.h"
#include "runtime/support/json_field.h"

#include <nlohmann/json.hpp>

// What the readers of requests share.
namespace attnrt {

/// Names the parameter, unless the error does.
template <class T>
Result<T> about(const std::string &parameter, Result<T> result) {
  if (result)
    return result;
  Error error = result.error();
  if (error.parameter.empty())
    error.parameter = parameter;
  if (error.code.empty())
    error.code = "invalid_value";
  return error;
}

/// Not through a field for each id, which would cost more than the model takes to read it.
inline Result<std::vector<int32_t>> readIds(const JsonField &list) {
  std::vector<int32_t> ids;
  for (const Json &id : *list.json()) {
    const bool isPlain = id.is_number_unsigned() && id.get<uint64_t>() <= INT32_MAX;
    ids.push_back(static_cast<int32_t>(isPlain ? id.get<int64_t>()
                                               : list.element(ids.size()).integer({0, INT32_MAX})));
    if (!isPlain)
      ATTN_TRY(list.status());
  }
  return ids;
}

} // namespace attnrt
