#include "runtime/jinja/access.h"
#include "runtime/jinja/builtins.h"
#include "runtime/jinja/failure.h"
#include "runtime/jinja/letters.h"
#include "runtime/jinja/operators.h"
#include "runtime/jinja/printing.h"
#include "runtime/jinja/strings.h"
#include "runtime/support/utf8.h"

#include <algorithm>

namespace attnrt::jinja {
namespace {

/// Follows an `attribute` argument, such as "function.name" or 0. None leads to the item itself.
Value follow(Value item, const Value &path, const Value &fallback = {}) {
  const auto enter = [&](const Value &key) {
    item = getItem(item, key);
    if (item.is(Type::Undefined) && !fallback.is(Type::None))
      item = fallback;
  };
  if (path.isString())
    split(path.text(), ".", -1, Side::Left, [&](std::string_view key) {
      const bool index =
          !key.empty() && key.size() < 19 && key.find_first_not_of("0123456789") == key.npos;
      enter(index ? Value(int64_t{std::stoll(std::string(key))}) : Value(key));
    });
  else if (!path.is(Type::None))
    enter(path);
  return item;
}

Value sortKey(const Value &item, const Value &path, const Value &caseSensitive) {
  const Value key = follow(item, path);
  return key.isString() && !caseSensitive.isTrue() ? toLower(key.text()) : key;
}

/// Gives what to yield for an item, if anything.
using Step = std::function<std::optional<Value>(const Value &item)>;

/// A generator over `source`, which is not touched before the first item is asked for.
Value generate(const Value &source, const Arguments &arguments, Step step) {
  std::vector<Value> held = arguments.positional;
  for (const auto &[name, value] : arguments.named)
    held.push_back(value);
  held.push_back(source);
  return makeIterator(
      [source, step = std::move(step), next = Producer()]() mutable -> std::optional<Value> {
        if (!next)
          next = iterate(source);
        while (const std::optional<Value> item = next())
          if (std::optional<Value> result = step(*item))
            return result;
        return {};
      },
      held);
}

Value generateAll(const Value &source) {
  return generate(source, {}, [](const Value &item) { return item; });
}

/// `map` and `select` take none, and whatever else is false, for an empty list.
Value orEmpty(const Value &subject) { return subject.isTrue() ? subject : Value::sequence({}); }

/// Runs the filter or test that the first argument names, with the other arguments.
Value applyNamed(Builtin (*find)(std::string_view), const Value &item, Arguments arguments) {
  const Value name = arguments.shift("name");
  const Builtin builtin = find(name.string());
  if (builtin == nullptr)
    unsupported("the {} {}", find == findTest ? "test" : "filter", quote(name.text()));
  Budget::spend(1 + arguments.positional.size() + arguments.named.size());
  return builtin(item, arguments);
}

Value map(const Value &subject, const Arguments &arguments) {
  return generate(orEmpty(subject), arguments, [arguments](const Value &item) {
    if (!arguments.positional.empty())
      return applyNamed(findFilter, item, arguments);
    const auto [path, fallback] = arguments.bind({{"attribute"}, {"default", Value()}});
    return follow(item, path, fallback);
  });
}

template <bool wanted, bool byAttribute>
Value select(const Value &subject, const Arguments &arguments) {
  return generate(orEmpty(subject), arguments, [arguments](const Value &item) {
    Arguments rest = arguments;
    Value verdict = byAttribute ? follow(item, rest.shift("attribute")) : item;
    if (!rest.positional.empty())
      verdict = applyNamed(findTest, verdict, std::move(rest));
    return verdict.isTrue() == wanted ? std::optional(item) : std::nullopt;
  });
}

Value unique(const Value &subject, const Arguments &arguments) {
  const auto bound = arguments.bind({{"case_sensitive", false}, {"attribute", Value()}});
  // Hashed keys are plain text, so that what has been seen keeps nothing else alive.
  return generate(subject, arguments, [bound, seen = std::make_shared<Dict>()](const Value &item) {
    const size_t before = seen->entries().size();
    seen->set(hashKey(sortKey(item, bound[1], bound[0])), {});
    return seen->entries().size() > before ? std::optional(item) : std::nullopt;
  });
}

Value items(const Value &subject, const Arguments &arguments) {
  arguments.expectNone();
  if (subject.is(Type::Dict))
    return generateAll(viewOf(subject, Type::Items));
  return makeIterator(
      [subject]() -> std::optional<Value> {
        if (!subject.is(Type::Undefined))
          subject.expected("a dict");
        return {};
      },
      std::span(&subject, 1));
}

Value length(const Value &subject, const Arguments &arguments) {
  arguments.expectNone();
  return subject.length();
}

Value list(const Value &subject, const Arguments &arguments) {
  arguments.expectNone();
  return Value::sequence(collect(subject));
}

Value first(const Value &subject, const Arguments &arguments) {
  arguments.expectNone();
  const std::optional<Value> item = iterate(subject)();
  return item ? *item : Value::undefined("an empty sequence has no first item");
}

Value last(const Value &subject, const Arguments &arguments) {
  arguments.expectNone();
  if (subject.length() == 0)
    return Value::undefined("an empty sequence has no last item");
  return subject.isIndexable() ? getItem(subject, -1) : collect(subject).back();
}

Value reverse(const Value &subject, const Arguments &arguments) {
  arguments.expectNone();
  if (subject.isString())
    return getSlice(subject, {}, {}, -1);
  const Value reversed = getSlice(list(subject, arguments), {}, {}, -1);
  return subject.is(Type::Iterator) ? reversed : generateAll(reversed);
}

Value join(const Value &subject, const Arguments &arguments) {
  const auto [between, path] = arguments.bind({{"d", ""}, {"attribute", Value()}});
  const Value text = toString(between);
  TextBuilder out;
  std::string_view separator;
  for (const Value &item : collect(subject))
    print(out.copy(text, std::exchange(separator, text.text())), follow(item, path));
  return out.finish();
}

Value sum(const Value &subject, const Arguments &arguments) {
  auto [path, total] = arguments.bind({{"attribute", Value()}, {"start", 0}});
  if (total.isString())
    invalid("strings cannot be summed; join them");
  for (const Value &item : collect(subject)) {
    total = compute(Operator::Add, total, follow(item, path));
    if (total.is(Type::Float))
      unsupported("the sum of floats, which depends on Python's version,");
  }
  return total;
}

template <Operator better>
Value extreme(const Value &subject, const Arguments &arguments) {
  const auto [caseSensitive, path] =
      arguments.bind({{"case_sensitive", false}, {"attribute", Value()}});
  std::optional<Value> bestKey;
  Value best = Value::undefined("an empty sequence has no least or greatest item");
  for (const Value &item : collect(subject)) {
    const Value key = sortKey(item, path, caseSensitive);
    if (!bestKey || compare(better, key, *bestKey)) {
      bestKey = key;
      best = item;
    }
  }
  return best;
}

Value sort(const Value &subject, const Arguments &arguments) {
  const auto [backwards, caseSensitive, attribute] =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value()}});
  std::vector<Value> paths;
  if (attribute.isString())
    split(attribute.text(), ",", -1, Side::Left,
          [&](std::string_view path) { paths.emplace_back(path); });
  else
    paths.push_back(attribute);
  const std::vector<Value> all = collect(subject);
  std::vector<Value> keys;
  keys.reserve(all.size());
  for (const Value &item : all) {
    std::vector<Value> parts = paths;
    for (Value &part : parts)
      part = sortKey(item, part, caseSensitive);
    keys.push_back(Value::sequence(std::move(parts)));
  }
  return Value::sequence(sorted(all, keys, backwards.isTrue()));
}

Value sortDict(const Value &subject, const Arguments &arguments) {
  const auto [caseSensitive, by, backwards] =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  if (by.string() != "key" && by.string() != "value")
    invalid("a dict is sorted by 'key' or by 'value'");
  const Value pairs = viewOf(subject, Type::Items);
  std::vector<Value> keys;
  for (const Value &pair : pairs.items())
    keys.push_back(sortKey(pair, by.string() == "key" ? 0 : 1, caseSensitive));
  return Value::sequence(sorted(pairs.items(), keys, backwards.isTrue()));
}

constexpr NamedBuiltin kFilters[] = {{"count", length},
                                     {"dictsort", sortDict},
                                     {"first", first},
                                     {"items", items},
                                     {"join", join},
                                     {"last", last},
                                     {"length", length},
                                     {"list", list},
                                     {"map", map},
                                     {"max", extreme<Operator::Greater>},
                                     {"min", extreme<Operator::Less>},
                                     {"reject", select<false, false>},
                                     {"rejectattr", select<false, true>},
                                     {"reverse", reverse},
                                     {"select", select<true, false>},
                                     {"selectattr", select<true, true>},
                                     {"sort", sort},
                                     {"sum", sum},
                                     {"unique", unique}};

} // namespace

Builtin findSequenceFilter(std::string_view name) { return findIn(kFilters, name); }

} // namespace attnrt::jinja
