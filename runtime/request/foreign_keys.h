#pragma once

#include "attnrt/task.h"
#include "runtime/support/json_field.h"

namespace attnrt {

/// Records a mistake for each key of a request that would change its answer and cannot be honoured.
/// `options` are what the request's own keys gave.
void checkKeys(const JsonField &body, RequestForm form, const RequestOptions &options);

} // namespace attnrt
