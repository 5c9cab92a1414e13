#pragma once

#include "tools/attn-serve/job.h"

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

// The JSON that the server sends, in OpenAI's forms.
namespace attnrt::serve {

std::string errorJson(const ApiError &error);
std::string modelJson(const ServedModel &served, int64_t created);

struct Usage {
  int64_t promptTokens = 0;
  int64_t cachedTokens = 0;
  int64_t completionTokens = 0;
};

/// The answer to one task.
class Reply {
public:
  /// Both must outlive the reply.
  Reply(const Task &task, const ServedModel &served);

  /// From all of each choice's progress.
  std::string whole(const std::vector<Progress> &choices);

  /// Server-sent events, for each choice's progress since the last call. There may be none.
  std::string events(const std::vector<Progress> &choices);
  std::string lastEvents() const;
  static std::string event(std::string_view data);

  Usage tokens() const;

private:
  using Object = nlohmann::ordered_json;

  /// How far a choice has been written.
  struct Cursor {
    bool started = false;
    size_t tokens = 0;     // with log-probabilities
    size_t promptByte = 0; // in an echoed prompt
    size_t character = 0;  // from the start of the prompt
  };

  Object envelope(Object choices) const;
  Object usage() const;
  Object choice(size_t index, const Progress &progress);
  Object chatLogprobs(const Progress &progress) const;
  Object completionLogprobs(size_t index, const Progress &progress);
  size_t advance(size_t index, int32_t token);

  const Task &task_;
  const ServedModel &served_;
  const std::string id_;
  const int64_t created_;
  std::vector<Cursor> cursors_; // [choices]
  int64_t completionTokens_ = 0;
  int64_t cachedTokens_ = 0;
};

} // namespace attnrt::serve
