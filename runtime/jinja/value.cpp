#include "runtime/jinja/value.h"

#include "runtime/jinja/failure.h"
#include "runtime/jinja/strings.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace attnrt::jinja {
namespace {

/// Roughly what an object, or an entry of a dict, takes beside its contents.
constexpr size_t kOverheadBytes = 160;

struct Text : Object {
  std::string bytes;
  std::vector<ByteRange> own;
  int64_t length = 0;
};

struct Sequence : Object {
  std::vector<Value> items;
};

std::string hashText(std::string_view text) {
  Budget::spendOnBytes(text.size());
  return std::string("s").append(text);
}

} // namespace

void Object::hold(const Value &value) {
  // A namespace belongs to the rendering, which empties it before it goes.
  if (value.object_ == nullptr || value.is(Type::Namespace))
    return;
  depth = std::max(depth, value.object_->depth + 1);
  if (depth > kMaxValueDepth)
    overLimit("values inside one another", kMaxValueDepth);
}

Value::Value(const Value &) = default;
Value::Value(Value &&) noexcept = default;
Value &Value::operator=(const Value &) = default;
Value &Value::operator=(Value &&) noexcept = default;
Value::~Value() = default;

Value::Value(std::string text, Type type, std::vector<ByteRange> own) : type_(type) {
  Budget::checkTextSize(text.size());
  Budget::spendOnBytes(text.size());
  auto object = std::make_shared<Text>();
  object->allocation.grow(kOverheadBytes + text.size() + own.size() * sizeof(ByteRange));
  object->own = std::move(own);
  object->length = countCharacters(text);
  object->bytes = std::move(text);
  object_ = std::move(object);
}

Value Value::own(std::string text, Type type) {
  std::vector<ByteRange> all = {{0, text.size()}};
  return {std::move(text), type, std::move(all)};
}

Value Value::sequence(std::vector<Value> items, Type type) {
  Budget::spend(1 + items.size() / 2);
  auto object = std::make_shared<Sequence>();
  object->allocation.grow(kOverheadBytes + items.capacity() * sizeof(Value));
  for (const Value &item : items)
    object->hold(item);
  object->items = std::move(items);
  return {type, std::move(object)};
}

bool Value::isTrue() const {
  if (is(Type::Undefined) || is(Type::None))
    return false;
  if (isNumber())
    return number() != 0;
  return isString() || isSequence() || is(Type::Dict) ? length() != 0 : true;
}

std::string_view Value::typeName() const {
  constexpr std::array kNames = {"undefined", "none",      "bool",        "int",        "float",
                                 "int",       "str",       "Markup",      "list",       "tuple",
                                 "range",     "dict_keys", "dict_values", "dict_items", "dict",
                                 "namespace", "generator", "loop",        "function",   "macro"};
  return kNames.at(static_cast<size_t>(type_));
}

int64_t Value::integer() const {
  if (!isInteger())
    expected("an integer");
  return integer_;
}

double Value::number() const {
  if (!isNumber())
    expected("a number");
  return is(Type::Float) ? real_ : static_cast<double>(integer_);
}

const std::string &Value::string() const {
  if (!isString())
    expected("a string");
  return text();
}

int64_t Value::length() const {
  if (isString())
    return as<Text>().length;
  if (isSequence())
    return std::ssize(items());
  if (is(Type::Dict))
    return std::ssize(as<Dict>().entries());
  if (!is(Type::Undefined))
    expected("a value with a length");
  return 0;
}

const std::string &Value::text() const { return as<Text>().bytes; }
std::span<const ByteRange> Value::ownRanges() const { return as<Text>().own; }
std::span<const Value> Value::items() const { return as<Sequence>().items; }

Value Value::part(std::string_view piece) const {
  return piece.size() == text().size() ? *this : TextBuilder().copy(*this, piece).finish(type_);
}

Value Value::derived(std::string text, Type type) const {
  const bool isOwn = covers(ownRanges(), {0, this->text().size()});
  return isOwn ? own(std::move(text), type) : Value(std::move(text), type);
}

void Value::expected(std::string_view what) const {
  if (is(Type::LargeInt))
    unsupported("computing with an integer past 64 bits");
  if (is(Type::Loop))
    unsupported("using `loop` as {}", what);
  invalid("expected {}, found {}", what, defined().typeName());
}

const Value &Value::defined() const {
  if (is(Type::Undefined))
    invalid("{}", text());
  return *this;
}

TextBuilder &TextBuilder::operator<<(std::string_view piece) {
  Budget::checkTextSize(text_.size() + piece.size());
  Budget::spendOnBytes(piece.size());
  allocation_.grow(piece.size());
  text_ += piece;
  return *this;
}

TextBuilder &TextBuilder::operator<<(char32_t character) {
  std::string bytes;
  appendUtf8(bytes, character);
  return *this << bytes;
}

TextBuilder &TextBuilder::own(std::string_view piece) {
  return append(piece, std::array{ByteRange{0, piece.size()}}, 0);
}

TextBuilder &TextBuilder::copy(const Value &string, std::string_view piece) {
  return piece.empty() ? *this << piece
                       : append(piece, string.ownRanges(), piece.data() - string.text().data());
}

TextBuilder &TextBuilder::append(std::string_view piece, std::span<const ByteRange> own,
                                 size_t offset) {
  const size_t before = own_.size();
  copyRanges(own, {offset, offset + piece.size()}, text_.size(), own_);
  Budget::spend((own_.size() - before) / 4);
  allocation_.grow((own_.size() - before) * sizeof(ByteRange));
  return *this << piece;
}

std::string hashKey(const Value &key) {
  Budget::spend(1);
  if (key.isString())
    return hashText(key.text());
  if (key.isInteger())
    return fmt::format("{}", key.integer());
  if (key.is(Type::Float)) // Adding 0 turns -0.0 into 0.0.
    return std::trunc(key.number()) == key.number() ? fmt::format("{:.0f}", key.number() + 0.0)
                                                    : fmt::format("{}", key.number());
  if (key.is(Type::LargeInt))
    return key.text();
  if (key.is(Type::None) || key.is(Type::Undefined))
    return std::string(key.typeName());
  if (key.is(Type::List) || key.is(Type::Dict) || key.is(Type::Keys) || key.is(Type::Items))
    invalid("a {} cannot be a key", key.typeName());
  if (!key.is(Type::Tuple))
    unsupported("a {} as a key", key.typeName());
  TextBuilder joined;
  for (const Value &item : key.items()) {
    const std::string hashed = hashKey(item);
    joined << fmt::format("({})", hashed.size()) << hashed;
  }
  return joined.take();
}

Dict::Dict() { allocation.grow(kOverheadBytes); }

void Dict::set(const Value &key, Value value) {
  hold(key);
  hold(value);
  const auto [place, added] = places_.try_emplace(hashKey(key), entries_.size());
  if (added) {
    entries_.emplace_back(key, std::move(value));
    allocation.grow(2 * kOverheadBytes + place->first.size());
  } else {
    entries_[place->second].second = std::move(value);
  }
}

const Value *Dict::findHashed(const std::string &hashed) const {
  const auto place = places_.find(hashed);
  return place == places_.end() ? nullptr : &entries_[place->second].second;
}

const Value *Dict::find(const Value &key) const { return findHashed(hashKey(key)); }
const Value *Dict::findName(std::string_view name) const { return findHashed(hashText(name)); }

void Dict::clear() {
  places_.clear();
  entries_.clear();
}

Value makeIterator(Producer next, std::span<const Value> held) {
  auto iterator = std::make_shared<Iterator>();
  iterator->allocation.grow(2 * kOverheadBytes + held.size() * sizeof(Value));
  for (const Value &value : held)
    iterator->hold(value);
  iterator->next = std::move(next);
  return {Type::Iterator, std::move(iterator)};
}

Value makeFunction(std::function<Value(const Arguments &)> call, const Value &held, Type type) {
  auto function = std::make_shared<Function>();
  function->allocation.grow(kOverheadBytes);
  function->hold(held);
  function->call = std::move(call);
  return {type, std::move(function)};
}

} // namespace attnrt::jinja
