#pragma once

#include "attnrt/result.h"
#include "runtime/support/json.h"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

/// A command line's change to a file of settings.
struct Override {
  /// The flag that made it, for messages.
  std::string flag;
  /// Dots lead into objects, as in `rope_scaling.factor`.
  std::string key;
  /// JSON, or a bare word that stands for a string.
  std::string value;
};

/// One place in a JSON file or request, whether or not it has a value there.
///
/// Reading never fails on the spot. A wrong value is recorded with its file and path, the reader
/// gets a stand-in within the range that it asked for, and `status` reports the document's first
/// mistake. Null counts as absent, except to `exists`. One thread at a time may read a document.
class JsonField {
public:
  template <class T>
  struct Range {
    T min;
    T max;
  };

  /// The top of a document, which must outlive its fields and not change. Messages begin with
  /// `name`; a request has none.
  JsonField(const Json &root, std::string name);
  JsonField(Json &&root, std::string name) = delete;

  /// The top of a file that holds an object, with the overrides applied in order.
  static Result<JsonField> read(const std::filesystem::path &path,
                                const std::vector<Override> &overrides = {});
  /// The same for an object that was made in memory.
  static Result<JsonField> own(Json root, std::string name, const std::vector<Override> &overrides);
  /// As `read`, but a missing file is an empty object.
  static Result<JsonField> readIfPresent(const std::filesystem::path &path);

  /// Quick however many keys the object has.
  JsonField operator[](std::string_view key) const;
  /// The same, for a key that is data: its path reads `vocab["a b"]`.
  JsonField entry(std::string_view key) const;
  /// In the document's order.
  std::vector<std::string> keys() const;
  /// A list's entries. A lone value is a list of one.
  std::vector<JsonField> items() const;
  /// The entries of a list that is required.
  std::vector<JsonField> elements(size_t most = SIZE_MAX) const;
  /// One entry of a list; absent if there is none.
  JsonField element(size_t index) const;

  explicit operator bool() const;
  bool exists() const { return value_ != nullptr; }
  /// Null unless it exists.
  const Json *json() const { return value_; }
  bool isObject() const;
  bool isArray() const;
  bool isBoolean() const;
  bool isNumber() const;
  bool isText() const;
  /// Whether it is this string.
  bool is(std::string_view text) const;
  /// Compares with a value written as JSON. The order of keys does not count.
  bool equals(std::string_view json) const;

  // Without a fallback, the value is required.
  int64_t integer(Range<int64_t> range, std::optional<int64_t> fallback = std::nullopt) const;
  double number(Range<double> range, std::optional<double> fallback = std::nullopt) const;
  std::string text(std::optional<std::string_view> fallback = std::nullopt) const;
  bool boolean(bool fallback) const;

  /// "messages[2].role"; empty at the top.
  const std::string &path() const { return path_; }
  /// "config.json: 'moba.top_k' is 2"
  std::string describe() const;
  /// Records a mistake: "config.json: 'moba.top_k' is 2; `explanation`", with the path as its
  /// parameter. `code` is a literal; without one it is "invalid_value", or for an absent value
  /// "missing_required_parameter".
  void reject(std::string_view explanation, std::string_view code = {}) const;
  Status status() const;

  /// The overrides that nothing has looked at so far.
  std::vector<Override> unreadOverrides() const;

private:
  struct Document;

  JsonField(std::shared_ptr<Document> document, const Json *value, std::string path);
  const Json *find(std::string_view key) const;

  std::shared_ptr<Document> document_;
  const Json *value_;
  std::string path_;
};

} // namespace attnrt
