#include "runtime/calls/bare_object.h"

#include "runtime/calls/scanning.h"

namespace attnrt::calls {

std::string BareObjectReader::read(std::string_view &pending) {
  std::string json;
  while (!pending.empty() && !isDone() && step(pending, json)) {
  }
  return json;
}

/// Returns false if it needs more text.
bool BareObjectReader::step(std::string_view &pending, std::string &json) {
  if (inString_) {
    const auto [before, found] = lookFor(pending, quote_);
    json += insideOfString(take(pending, before));
    if (!found)
      return false;
  }
  if (pending.starts_with(quote_)) {
    take(pending, quote_.size());
    json += '"';
    inString_ = !inString_;
    beforeKey_ = false;
    return true;
  }
  if (quote_.starts_with(pending))
    return false;
  if (beforeKey_ && pending.front() != '}') {
    const size_t end = pending.find(':');
    if (end == kNowhere)
      return false;
    json += '"' + insideOfString(take(pending, end)) + '"';
    beforeKey_ = false;
  } else if (const size_t end = pending.find_first_of(kNotInBareKeys); end > 0) {
    json += take(pending, end); // Numbers and words are JSON's own.
  } else {
    readPunctuation(take(pending, 1).front(), json);
  }
  return true;
}

void BareObjectReader::readPunctuation(char mark, std::string &json) {
  json += mark;
  if (mark == ',' || mark == ':')
    json += ' ';
  else if (mark == '{' || mark == '[')
    open_ += mark;
  else if ((mark == '}' || mark == ']') && !open_.empty())
    open_.pop_back();
  started_ = true;
  beforeKey_ = (mark == '{' || mark == ',') && open_.ends_with('{');
}

} // namespace attnrt::calls
