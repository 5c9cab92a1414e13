#include "runtime/support/json.h"

#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/utf8.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

namespace attnrt {
namespace {

struct Problem {
  size_t offset;
  std::string what;
};

/// Checks nesting and the number of values before anything is allocated for them.
std::optional<Problem> checkLimits(std::string_view text, const JsonLimits &limits) {
  int64_t depth = 0;
  int64_t values = 0;
  bool inString = false;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    const char byte = text[offset];
    if (byte == '\0') // The parser would take it for the end of the text.
      return Problem{offset,
                     "not valid JSON: found a zero byte; if this is UTF-16, save it as UTF-8"};
    if (inString) {
      inString = byte != '"';
      offset += byte == '\\' ? 1 : 0;
      continue;
    }
    inString = byte == '"';
    const bool opens = byte == '[' || byte == '{';
    depth += opens ? 1 : byte == ']' || byte == '}' ? -1 : 0;
    if (depth > limits.maxDepth)
      return Problem{offset, fmt::format("nested deeper than the limit of {}", limits.maxDepth)};
    if ((opens || byte == ',') && ++values > limits.maxValues)
      return Problem{offset, fmt::format("more values than the limit of {}", limits.maxValues)};
  }
  return std::nullopt;
}

/// The library's explanation, without its error code, position and echo of the input.
std::string explain(const Json::exception &exception) {
  std::string_view what = exception.what();
  if (const size_t start = what.find(" - "); start != std::string_view::npos)
    what.remove_prefix(start + 3);
  const size_t echo = what.find("; last read:");
  return fmt::format("not valid JSON: {}", what.substr(0, echo));
}

/// Builds a value from the parser's events. The library's own builder scans an object for each key
/// that it adds, which is quadratic in a vocabulary.
class Builder final : public Json::json_sax_t {
public:
  explicit Builder(bool keepLongIntegers) : keepLongIntegers_(keepLongIntegers) {}
  Json take() { return std::move(open_.front().values.front()); }
  const Problem &problem() const { return problem_; }

  bool null() override { return add(nullptr); }
  bool boolean(bool truth) override { return add(truth); }
  bool number_integer(int64_t number) override { return add(number); }
  bool number_unsigned(uint64_t number) override { return add(number); }
  bool number_float(double number, const std::string &text) override {
    if (keepLongIntegers_ && text.find_first_not_of("-0123456789") == std::string::npos)
      return add(Json::binary(std::vector<uint8_t>(text.begin(), text.end())));
    return add(number);
  }
  bool string(std::string &text) override { return add(text); }
  bool binary(Json::binary_t &) override { return false; }
  bool key(std::string &text) override {
    open_.back().keys.push_back(text);
    return true;
  }
  bool start_array(size_t) override {
    open_.emplace_back();
    return true;
  }
  bool start_object(size_t size) override { return start_array(size); }
  bool end_array() override { return add(close().values); }
  bool end_object() override { return add(toObject(close())); }
  bool parse_error(size_t end, const std::string &, const Json::exception &error) override {
    const bool overflow = dynamic_cast<const Json::out_of_range *>(&error) != nullptr;
    problem_ = {std::max<size_t>(end, 1) - 1,
                overflow ? "a number is too large for a 64-bit float" : explain(error)};
    return false;
  }

private:
  /// What an unfinished array or object has so far.
  struct Members {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  static Json::object_t toObject(Members members) {
    auto &[keys, values] = members;
    std::vector<size_t> byKey(keys.size());
    std::iota(byKey.begin(), byKey.end(), 0);
    std::ranges::sort(byKey, {}, [&](size_t i) {
      return std::pair<std::string_view, size_t>(members.keys[i], i);
    });
    std::vector<bool> repeated(keys.size());
    for (size_t i = byKey.size(); i-- > 1;)
      if (keys[byKey[i]] == keys[byKey[i - 1]]) {
        values[byKey[i - 1]] = std::move(values[byKey[i]]);
        repeated[byKey[i]] = true;
      }
    Json::object_t object;
    object.reserve(keys.size());
    for (size_t i = 0; i < keys.size(); ++i)
      if (!repeated[i])
        object.emplace_back(std::move(keys[i]), std::move(values[i]));
    return object;
  }

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }
  Members close() {
    Members members = std::move(open_.back());
    open_.pop_back();
    return members;
  }

  bool keepLongIntegers_;
  std::vector<Members> open_{1};
  Problem problem_;
};

Error locate(const Problem &problem, std::string_view text, std::string_view name,
             int64_t firstLine) {
  const std::string_view before = text.substr(0, problem.offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto startsCharacter = [](char byte) { return (byte & 0xC0) != 0x80; };
  return fail("{}:{}:{}: {}", name, firstLine + std::ranges::count(before, '\n'),
              1 + std::ranges::count_if(line, startsCharacter), problem.what);
}

/// Python writes NaN and Infinity bare. As strings they are refused only where a number is read.
std::string quoteNonFinite(std::string_view text) {
  std::string out;
  size_t copied = 0;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (text[offset] == '"') {
      for (++offset; offset < text.size() && text[offset] != '"'; ++offset)
        offset += text[offset] == '\\' ? 1 : 0;
      continue;
    }
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"})
      if (text.substr(offset).starts_with(word)) {
        out += fmt::format("{}\"{}\"", text.substr(copied, offset - copied), word);
        copied = offset + word.size();
        offset = copied - 1;
      }
  }
  return out.append(text.substr(copied));
}

bool hasLongInteger(const Json &value) {
  return value.is_binary() || (value.is_structured() && std::ranges::any_of(value, hasLongInteger));
}

} // namespace

Result<Json> parseJson(std::string_view text, std::string_view name, const JsonLimits &limits,
                       int64_t firstLine) {
  if (std::cmp_greater(text.size(), limits.maxBytes))
    return fail("{}: the JSON is larger than the limit of {} bytes", name, limits.maxBytes);
  if (text.starts_with(kByteOrderMark))
    text.remove_prefix(kByteOrderMark.size());
  if (text.starts_with("version https://git-lfs"))
    return fail("{}: this is a Git LFS pointer, not the file itself; run `git lfs pull`", name);
  if (const std::optional<Problem> problem = checkLimits(text, limits))
    return locate(*problem, text, name, firstLine);
  try {
    Builder builder(limits.keepLongIntegers);
    if (Json::sax_parse(text, &builder))
      return builder.take();
    return locate(builder.problem(), text, name, firstLine);
  } catch (const std::bad_alloc &) {
    return fail("{}: out of memory while parsing", name);
  }
}

Result<Json> readJsonFile(const std::filesystem::path &path, const JsonLimits &limits) {
  ATTN_ASSIGN(const std::string text, readTextFile(path, limits.maxBytes));
  return parseJson(quoteNonFinite(text), path.string(), limits);
}

std::string toText(const Json &value) {
  if (!hasLongInteger(value))
    return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
  // The library cannot print those, nor therefore what holds one.
  if (value.is_binary())
    return {value.get_binary().begin(), value.get_binary().end()};
  std::vector<std::string> members;
  for (const auto &member : value.items())
    members.push_back((value.is_object() ? toText(member.key()) + ':' : "") +
                      toText(member.value()));
  const std::string joined = fmt::to_string(fmt::join(members, ","));
  return value.is_object() ? '{' + joined + '}' : '[' + joined + ']';
}

std::string describeJson(const Json &value) {
  if (value.is_string())
    return quote(value.get_ref<const std::string &>());
  if (value.is_structured())
    return value.is_array() ? "an array" : "an object";
  return toText(value);
}

} // namespace attnrt
