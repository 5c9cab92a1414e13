#pragma once

#include "attnrt/task.h"
#include "runtime/support/json.h"
#include "tools/attn-rt/batch_file.h"
#include "tools/attn-rt/reports.h"

#include <nlohmann/json.hpp>

#include <string>

namespace attnrt::tool {

/// A line of a batch, which is answered in the form that it has: our own, or OpenAI's.
class BatchRequest {
public:
  /// `file` is for errors. With `promptIsMessage`, a prompt's text is a user's message.
  BatchRequest(const BatchLine &line, const std::string &file, const TaskReader &reader,
               int64_t context, bool promptIsMessage);

  /// Or why the line cannot run, with its place.
  const Result<Task> &task() const { return task_; }

  /// Each is a line of output.
  std::string answer(const RunReport &run, const Model &model) const;
  std::string failure(const Error &error) const;
  /// Puts the line's place before an error.
  Error located(Error error) const;

private:
  Result<Task> read(Json line, const TaskReader &reader, int64_t context, bool promptIsMessage);
  Result<Task> readEnvelope(const Json &line, const TaskReader &reader);

  const std::string &file_;
  int64_t number_;
  /// What the output begins with.
  Json ids_ = Json::object();
  /// The model that a line in OpenAI's form names.
  std::optional<std::string> openAiModel_;
  Result<Task> task_;
};

} // namespace attnrt::tool
