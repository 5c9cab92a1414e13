#pragma once

#include "runtime/jinja/budget.h"
#include "runtime/support/byte_range.h"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Python's values, as a template sees them. Only namespaces, iterators and loops ever change.
//
// A string knows which of its bytes are the template's own, since only those may spell a special
// token. Bytes are foreign unless an operation says otherwise.
namespace attnrt::jinja {

enum class Type : uint8_t {
  Undefined,
  None,
  Bool,
  Int,
  Float,
  LargeInt, // from JSON, past 64 bits: it can be printed but not computed with
  String,
  Markup, // a string marked `safe`, which escapes what is added to it
  List,
  Tuple,
  Range,
  Keys, // these three are a dict's views
  Values,
  Items,
  Dict,
  Namespace,
  Iterator, // what `map` and `select` give: lazy, always true, and used up by one pass
  Loop,
  Function,
  Macro
};

class Arguments;
class Value;

/// The part of a value that its copies share.
struct Object {
  virtual ~Object() = default;
  /// Notes a value that this keeps alive, so that nothing nests without bound.
  void hold(const Value &value);

  Allocation allocation;
  int depth = 1;
};

class Value {
public:
  /// None.
  Value() = default;
  Value(bool truth) : type_(Type::Bool), integer_(truth) {}
  Value(int number) : Value(int64_t{number}) {}
  Value(int64_t number) : type_(Type::Int), integer_(number) {}
  Value(double number) : type_(Type::Float), real_(number) {}
  /// Text is valid UTF-8.
  Value(std::string text, Type type = Type::String, std::vector<ByteRange> own = {});
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char *text) : Value(std::string(text)) {}
  Value(Type type, std::shared_ptr<Object> object) : type_(type), object_(std::move(object)) {}

  // Out of line, since the component copies values at every turn.
  Value(const Value &);
  Value(Value &&) noexcept;
  Value &operator=(const Value &);
  Value &operator=(Value &&) noexcept;
  ~Value();

  /// `why` is the error if it is used.
  static Value undefined(std::string why) { return {std::move(why), Type::Undefined}; }
  /// A string that is wholly the template's.
  static Value own(std::string text, Type type = Type::String);
  static Value sequence(std::vector<Value> items, Type type = Type::List);

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool isInteger() const { return is(Type::Bool) || is(Type::Int); }
  bool isNumber() const { return isInteger() || is(Type::Float); }
  bool isString() const { return is(Type::String) || is(Type::Markup); }
  /// Whether it has `items`.
  bool isSequence() const { return type_ >= Type::List && type_ <= Type::Items; }
  bool isIndexable() const { return type_ >= Type::String && type_ <= Type::Range; }
  bool isTrue() const;
  std::string_view typeName() const;

  // These fail on a value of another type.
  int64_t integer() const;
  double number() const;
  const std::string &string() const;
  /// In characters, for a string.
  int64_t length() const;

  /// Of a string or a large integer; or why a value is undefined.
  const std::string &text() const;
  std::span<const ByteRange> ownRanges() const;
  /// The string for `piece`, which points into the text.
  Value part(std::string_view piece) const;
  /// A string computed from the whole text. It is the template's own if all of this one is.
  Value derived(std::string text, Type type = Type::String) const;
  std::span<const Value> items() const;
  template <class T>
  T &as() const {
    return static_cast<T &>(*object_);
  }

  /// Fails: "expected `what`, found ...". An undefined value gives its own reason.
  [[noreturn]] void expected(std::string_view what) const;
  const Value &defined() const;

private:
  friend struct Object;

  Type type_ = Type::None;
  int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<Object> object_;
};

/// A string that grows within the budget.
class TextBuilder {
public:
  TextBuilder &operator<<(std::string_view piece);
  TextBuilder &operator<<(char32_t character);
  /// Appends some of the template's source.
  TextBuilder &own(std::string_view piece);
  /// Appends a string, or a piece that points into it, keeping whose each byte is.
  TextBuilder &copy(const Value &string) { return copy(string, string.text()); }
  TextBuilder &copy(const Value &string, std::string_view piece);

  std::string take() { return std::move(text_); }
  Value finish(Type type = Type::String) { return {std::move(text_), type, std::move(own_)}; }

private:
  TextBuilder &append(std::string_view piece, std::span<const ByteRange> own, size_t offset);

  std::string text_;
  std::vector<ByteRange> own_;
  Allocation allocation_;
};

/// The same text for the keys that Python takes as the same, such as 1, 1.0 and True.
std::string hashKey(const Value &key);

/// Also a namespace. Entries stay in the order in which they came.
class Dict : public Object {
public:
  Dict();

  void set(const Value &key, Value value);
  const Value *find(const Value &key) const;
  const Value *findName(std::string_view name) const;
  std::span<const std::pair<Value, Value>> entries() const { return entries_; }
  void clear();

private:
  const Value *findHashed(const std::string &hashed) const;

  std::vector<std::pair<Value, Value>> entries_;
  std::map<std::string, size_t> places_;
};

/// Gives the next item, or nothing at the end.
using Producer = std::function<std::optional<Value>()>;

struct Iterator : Object {
  Producer next;
  bool running = false;
};

struct Function : Object {
  std::function<Value(const Arguments &)> call;
};

/// `held` lists the values that the closure keeps.
Value makeIterator(Producer next, std::span<const Value> held);
Value makeFunction(std::function<Value(const Arguments &)> call, const Value &held = {},
                   Type type = Type::Function);

} // namespace attnrt::jinja
