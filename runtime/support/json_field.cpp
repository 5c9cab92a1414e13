#include "runtime/support/json_field.h"

#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>

namespace attnrt {

struct JsonField::Document { // NOLINT(bugprone-exception-escape): Json's destructor allocates.
  /// Null if the caller holds the document.
  Json root;
  std::string name;
  std::vector<Override> overrides;
  std::vector<Override> unread;
  Status status;
  /// The members of each large object that has been searched.
  std::map<const Json *, std::map<std::string_view, const Json *>> indexes;
};

namespace {

/// The index of the largest published checkpoint has some 150,000 tensors.
constexpr JsonLimits kLimits = {.maxBytes = int64_t{64} << 20, .maxValues = 1 << 20};

constexpr size_t kMostKeysToScan = 64;

Result<Json> parseValue(const Override &change) {
  Result<Json> value = parseJson(change.value, fmt::format("{} {}", change.flag, change.key));
  // A shell strips the quotes of `--set hidden_act="silu"`.
  if (!value && change.value.find_first_of("{[\"") != 0)
    return Json(change.value);
  return value;
}

Status applyOverride(const Override &change, Json &root) {
  if (std::ranges::count(change.key, '.') >= kLimits.maxDepth)
    return fail("{}: the key is nested deeper than the limit of {}", change.flag, kLimits.maxDepth);
  ATTN_ASSIGN(Json value, parseValue(change));
  Json *place = &root;
  for (size_t start = 0; start <= change.key.size();) {
    const size_t end = std::min(change.key.find('.', start), change.key.size());
    if (place->is_null() || place->is_boolean())
      *place = Json::object();
    if (!place->is_object())
      return fail("{} {}: '{}' is {}; expected an object", change.flag, change.key,
                  change.key.substr(0, start - 1), describeJson(*place));
    place = &(*place)[change.key.substr(start, end - start)];
    start = end + 1;
  }
  // Switching on a group of settings keeps those that it already has.
  if (!(value == true && place->is_object()))
    *place = std::move(value);
  return {};
}

bool isWithin(std::string_view key, std::string_view outer) {
  return key.starts_with(outer) &&
         (key.size() == outer.size() || key[outer.size()] == '.' || key[outer.size()] == '[');
}

bool isSame(const Json &found, const Json &expected) {
  if (!expected.is_structured())
    return found == expected;
  if (found.type() != expected.type() || found.size() != expected.size())
    return false;
  if (expected.is_array())
    return std::equal(found.begin(), found.end(), expected.begin(), isSame);
  return std::ranges::all_of(expected.get_ref<const Json::object_t &>(), [&](const auto &member) {
    return found.contains(member.first) && isSame(found[member.first], member.second);
  });
}

std::optional<int64_t> asInteger(const Json &value) {
  if (value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>()))
    return std::nullopt;
  if (value.is_number_integer())
    return value.get<int64_t>();
  // Some tools write 4096.0.
  if (value.is_number_float())
    if (const auto real = value.get<double>(); real == std::floor(real) && std::abs(real) < 0x1p63)
      return static_cast<int64_t>(real);
  return std::nullopt;
}

} // namespace

JsonField::JsonField(const Json &root, std::string name)
    : JsonField(std::make_shared<Document>(Document{.name = std::move(name)}), &root, "") {}

JsonField::JsonField(std::shared_ptr<Document> document, const Json *value, std::string path)
    : document_(std::move(document)), value_(value), path_(std::move(path)) {}

Result<JsonField> JsonField::read(const std::filesystem::path &path,
                                  const std::vector<Override> &overrides) {
  ATTN_ASSIGN(Json root, readJsonFile(path, kLimits));
  if (!root.is_object())
    return fail("{}: the file holds {}; expected a JSON object", path.string(), describeJson(root));
  return own(std::move(root), path.string(), overrides);
}

Result<JsonField> JsonField::own(Json root, std::string name,
                                 const std::vector<Override> &overrides) {
  for (const Override &change : overrides)
    ATTN_TRY(applyOverride(change, root));
  const auto document =
      std::make_shared<Document>(Document{std::move(root), std::move(name), overrides, overrides});
  return JsonField(document, &document->root, "");
}

Result<JsonField> JsonField::readIfPresent(const std::filesystem::path &path) {
  // A dangling link is an error, not an absent file.
  if (std::error_code ignored;
      std::filesystem::exists(std::filesystem::symlink_status(path, ignored)))
    return read(path);
  return JsonField(std::make_shared<Document>(Document{.name = path.string()}), nullptr, "");
}

const Json *JsonField::find(std::string_view key) const {
  if (!isObject()) {
    if (*this)
      reject("expected an object");
    return nullptr;
  }
  if (value_->size() <= kMostKeysToScan) {
    const auto found = value_->find(key);
    return found == value_->end() ? nullptr : &*found;
  }
  auto &index = document_->indexes[value_];
  if (index.empty())
    for (const auto &[name, member] : value_->get_ref<const Json::object_t &>())
      index.emplace(name, &member);
  const auto found = index.find(key);
  return found == index.end() ? nullptr : found->second;
}

JsonField JsonField::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
  std::erase_if(document_->unread, [&](const Override &change) { return change.key == path; });
  return {document_, find(key), std::move(path)};
}

JsonField JsonField::entry(std::string_view key) const {
  return {document_, find(key), fmt::format("{}[{}]", path_, quote(key))};
}

std::vector<std::string> JsonField::keys() const {
  std::vector<std::string> names;
  if (isObject())
    for (const auto &member : value_->get_ref<const Json::object_t &>())
      names.push_back(member.first);
  else if (*this)
    reject("expected an object");
  return names;
}

std::vector<JsonField> JsonField::items() const {
  if (isArray())
    return elements();
  return *this ? std::vector{*this} : std::vector<JsonField>();
}

std::vector<JsonField> JsonField::elements(size_t most) const {
  std::vector<JsonField> entries;
  if (!isArray())
    reject("expected an array");
  else if (value_->size() > most)
    reject(fmt::format("it has {} entries, and the limit is {}", value_->size(), most));
  else
    while (entries.size() < value_->size())
      entries.push_back(element(entries.size()));
  return entries;
}

JsonField JsonField::element(size_t index) const {
  return {document_, isArray() && index < value_->size() ? &(*value_)[index] : nullptr,
          fmt::format("{}[{}]", path_, index)};
}

JsonField::operator bool() const { return exists() && !value_->is_null(); }
bool JsonField::isObject() const { return exists() && value_->is_object(); }
bool JsonField::isArray() const { return exists() && value_->is_array(); }
bool JsonField::isNumber() const { return exists() && value_->is_number(); }
bool JsonField::isText() const { return exists() && value_->is_string(); }
bool JsonField::isBoolean() const { return exists() && value_->is_boolean(); }

bool JsonField::is(std::string_view text) const {
  return isText() && value_->get_ref<const std::string &>() == text;
}

bool JsonField::equals(std::string_view json) const {
  const Result<Json> other = parseJson(json, "");
  return exists() && other && isSame(*value_, *other);
}

int64_t JsonField::integer(Range<int64_t> range, std::optional<int64_t> fallback) const {
  if (!*this && fallback)
    return *fallback;
  if (const std::optional<int64_t> value = exists() ? asInteger(*value_) : std::nullopt;
      value && *value >= range.min && *value <= range.max)
    return *value;
  reject(fmt::format("expected an integer from {} to {}", range.min, range.max));
  return range.min;
}

double JsonField::number(Range<double> range, std::optional<double> fallback) const {
  if (!*this && fallback)
    return *fallback;
  if (isNumber())
    if (const auto value = value_->get<double>(); value >= range.min && value <= range.max)
      return value;
  reject(fmt::format("expected a number from {:g} to {:g}", range.min, range.max));
  return range.min;
}

std::string JsonField::text(std::optional<std::string_view> fallback) const {
  if (!*this && fallback)
    return std::string(*fallback);
  if (isText())
    return value_->get<std::string>();
  reject("expected a string");
  return {};
}

bool JsonField::boolean(bool fallback) const {
  if (isBoolean())
    return value_->get<bool>();
  if (*this)
    reject("expected true or false");
  return fallback;
}

std::string JsonField::describe() const {
  std::string origin;
  for (const Override &change : document_->overrides)
    if (exists() && isWithin(path_, change.key) && (path_ == change.key || change.value != "true"))
      origin = fmt::format(" (from {})", change.flag);
  const std::string &name = document_->name;
  const std::string_view whole = name.empty() ? "the request" : "the content";
  return fmt::format("{}{}{}{} is {}", name, name.empty() ? "" : ": ",
                     path_.empty() ? std::string(whole) : fmt::format("'{}'", path_), origin,
                     exists() ? describeJson(*value_) : "missing");
}

void JsonField::reject(std::string_view explanation, std::string_view code) const {
  if (code.empty())
    code = *this ? "invalid_value" : "missing_required_parameter";
  if (document_->status)
    document_->status = Error{fmt::format("{}; {}", describe(), explanation), path_, code};
}

Status JsonField::status() const { return document_->status; }

std::vector<Override> JsonField::unreadOverrides() const { return document_->unread; }

} // namespace attnrt
