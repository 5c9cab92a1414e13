#pragma once

#include "runtime/grammar/numbers.h"
#include "runtime/support/json.h"
#include "runtime/support/json_types.h"

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

// Reads what a JSON Schema demands of each place in a value.
namespace attnrt::grammar {

/// A keyword whose value is well formed, in the schema `owner`.
struct Fact {
  std::string_view keyword;
  const Json *value = nullptr;
  const Json *owner = nullptr;

  bool operator==(const Fact &other) const { return value == other.value; }
  std::strong_ordering operator<=>(const Fact &other) const { return value <=> other.value; }
};

/// All that one value must satisfy, with $ref and allOf followed.
struct Demands {
  JsonTypes types = kAnyType;
  std::vector<Fact> facts;

  auto operator<=>(const Demands &) const = default;

  std::vector<Fact> all(std::string_view keyword) const;
  /// Over all the facts with that keyword; 0 and kNoMost without any.
  int64_t least(std::string_view keyword) const;
  int64_t most(std::string_view keyword) const;
  NumberRange range() const;
  /// Those worth writing: where no type is named, the ones that the keywords speak of.
  JsonTypes likelyTypes() const;
};

struct Member {
  std::string name;
  Demands value;
  bool required = false;
};

class Schema {
public:
  /// `root` must outlive this. Unless it is strict, what cannot be enforced is passed over.
  Schema(const Json &root, bool isStrict) : root_(root), isStrict_(isStrict) {}

  bool isStrict() const { return isStrict_; }
  Demands top() { return with({}, root_); }
  Demands with(Demands demands, const Json &schema);

  /// One for each branch of the first anyOf or oneOf; nothing if there is neither.
  std::optional<std::vector<Demands>> branches(const Demands &demands);
  /// The same, until none has any left.
  std::vector<Demands> leaves(const Demands &demands);

  /// The values that enum and const leave; nothing if there is neither.
  std::optional<std::vector<const Json *>> listed(const Demands &demands) const;
  /// Those that `properties` and `required` name, in order.
  std::vector<Member> members(const Demands &object);
  Demands item(const Demands &array, size_t index);

  /// Throws a Refusal that names the keyword and its place, if the schema is strict.
  void cannotEnforce(const Fact &fact, std::string_view why = {}) const;

private:
  /// Adds a schema's keyword, and any further schemas to `pending`.
  void add(const Fact &fact, Demands &demands, std::vector<const Json *> &pending);
  const Json *resolve(const std::string &reference);
  bool excludeEachOther(const Demands &a, const Demands &b, int depth);

  const Json &root_;
  bool isStrict_;
  std::map<std::string, const Json *> resolved_;
  /// For each discriminator, the array of a `required` that names its property.
  std::map<const Json *, Json> tags_;
};

} // namespace attnrt::grammar
