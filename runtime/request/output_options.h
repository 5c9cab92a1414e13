#pragma once

#include "runtime/request/option_table.h"

// The readers of the options that constrain an answer.
namespace attnrt {

void readResponseFormat(const OptionValue &value, RequestOptions &options);
void readStructuredOutputs(const OptionValue &value, RequestOptions &options);
void readJsonSchema(const OptionValue &value, RequestOptions &options);
void readRegex(const OptionValue &value, RequestOptions &options);
void readGrammar(const OptionValue &value, RequestOptions &options);
void readToolChoice(const OptionValue &value, RequestOptions &options);

} // namespace attnrt
