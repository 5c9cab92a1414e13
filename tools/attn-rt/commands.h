#pragma once

#include "attnrt/result.h"
#include "tools/attn-rt/options.h"

// One function for each Command. After Ctrl-C they report what they have, and succeed.
namespace attnrt::tool {

Status generate(const Options &options);
Status converse(const Options &options);
Status runBatch(const Options &options);
Status embed(const Options &options);
Status evaluate(const Options &options);
Status benchmark(const Options &options);
Status tokenize(const Options &options);
Status inspect(const Options &options);

} // namespace attnrt::tool
