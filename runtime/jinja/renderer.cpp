#include "runtime/jinja/renderer.h"

#include "runtime/jinja/access.h"
#include "runtime/jinja/evaluator.h"
#include "runtime/jinja/failure.h"
#include "runtime/jinja/loop.h"
#include "runtime/jinja/printing.h"

#include <algorithm>

namespace attnrt::jinja {
namespace {

enum class Flow : uint8_t { Next, Break, Continue };

std::shared_ptr<Scope> openScope(const Scope *parent, const Block &block) {
  auto scope = std::make_shared<Scope>(parent);
  for (const std::string &name : block.hidden)
    scope->set(name, Value::undefined(fmt::format("'{}' is undefined", name)));
  return scope;
}

class Renderer {
public:
  explicit Renderer(const Dict &variables) : evaluator_(variables) {}

  Value run(const Block &root) {
    try {
      TextBuilder out;
      run(root, *openScope(nullptr, root), out);
      return out.finish();
    } catch (Failure &failure) {
      failure.line = evaluator_.line;
      throw;
    }
  }

private:
  Value evaluate(const Statement &statement, size_t index, const Scope &scope) {
    return evaluator_.evaluate(statement.expressions[index], scope);
  }

  Flow run(const Block &block, Scope &scope, TextBuilder &out) {
    const Nesting nesting;
    const int outer = evaluator_.line;
    Flow flow = Flow::Next;
    for (const Statement &statement : block.statements) {
      evaluator_.line = statement.line;
      Budget::spend(1);
      flow = run(statement, scope, out);
      if (flow != Flow::Next)
        break;
    }
    evaluator_.line = outer;
    return flow;
  }

  Flow run(const Statement &statement, Scope &scope, TextBuilder &out) {
    switch (statement.kind) {
    case Statement::Text:
      out.own(statement.text);
      break;
    case Statement::Output:
      print(out, evaluate(statement, 0, scope));
      break;
    case Statement::Set:
      evaluator_.assign(statement.expressions[0], evaluate(statement, 1, scope), scope);
      break;
    case Statement::Macro:
      defineMacro(statement, scope);
      break;
    case Statement::If:
      return runIf(statement, scope, out);
    case Statement::For:
      return runFor(statement, scope, out);
    case Statement::SetBlock:
    case Statement::Filter:
      return runFiltered(statement, scope, out);
    case Statement::With:
      return runWith(statement, scope, out);
    case Statement::Break:
      return Flow::Break;
    case Statement::Continue:
      return Flow::Continue;
    }
    return Flow::Next;
  }

  Flow runIf(const Statement &statement, Scope &scope, TextBuilder &out) {
    for (size_t i = 0; i < statement.blocks.size(); ++i)
      if (i == statement.expressions.size() || evaluate(statement, i, scope).isTrue())
        return run(statement.blocks[i], scope, out);
    return Flow::Next;
  }

  /// The items of a for block that pass its condition.
  Producer itemsOf(const Statement &statement, const Scope &scope) {
    Producer next = iterate(evaluate(statement, 1, scope));
    if (statement.expressions.size() == 2)
      return next;
    return [this, &statement, &scope, next = std::move(next)]() -> std::optional<Value> {
      while (std::optional<Value> item = next()) {
        // A tuple of targets may use an item up, so it goes on as a tuple.
        if (statement.expressions[0].kind == Expression::Tuple)
          item = Value::sequence(collect(*item), Type::Tuple);
        Scope trial(&scope);
        evaluator_.assign(statement.expressions[0], *item, trial);
        if (evaluate(statement, 2, trial).isTrue())
          return item;
      }
      return {};
    };
  }

  Flow runFor(const Statement &statement, Scope &scope, TextBuilder &out) {
    const Producer items = itemsOf(statement, scope);
    const auto loop = std::make_shared<Loop>(items);
    // The template may keep `loop` in a namespace, past the life of `items`.
    const std::unique_ptr<Loop, void (*)(Loop *)> finish(loop.get(),
                                                         [](Loop *ended) { ended->finish(); });
    bool completed = false;
    while (const std::optional<Value> item = loop->advance()) {
      const std::shared_ptr<Scope> inner = openScope(&scope, statement.blocks[0]);
      inner->set("loop", {Type::Loop, loop});
      evaluator_.assign(statement.expressions[0], *item, *inner);
      const Flow flow = run(statement.blocks[0], *inner, out);
      if (flow == Flow::Break)
        break;
      completed |= flow == Flow::Next;
    }
    // Jinja2 runs `else` unless some pass reached the end of the body.
    const Block &otherwise = statement.blocks[1];
    return completed ? Flow::Next : run(otherwise, *openScope(&scope, otherwise), out);
  }

  Flow runFiltered(const Statement &statement, Scope &scope, TextBuilder &out) {
    const std::shared_ptr<Scope> inner = openScope(&scope, statement.blocks[0]);
    TextBuilder captured;
    if (const Flow flow = run(statement.blocks[0], *inner, captured); flow != Flow::Next)
      return flow;
    inner->set("", captured.finish());
    const Value result = evaluator_.evaluate(statement.expressions.back(), *inner);
    if (statement.kind == Statement::Filter)
      out.copy(result, result.string());
    else
      evaluator_.assign(statement.expressions[0], result, scope);
    return Flow::Next;
  }

  Flow runWith(const Statement &statement, Scope &scope, TextBuilder &out) {
    const std::shared_ptr<Scope> inner = openScope(&scope, statement.blocks[0]);
    for (size_t i = 0; i < statement.expressions.size(); i += 2)
      evaluator_.assign(statement.expressions[i], evaluate(statement, i + 1, scope), *inner);
    return run(statement.blocks[0], *inner, out);
  }

  void defineMacro(const Statement &macro, Scope &scope) {
    const auto call = [this, &macro, weak = scope.weak_from_this()](const Arguments &arguments) {
      const std::shared_ptr<const Scope> home = weak.lock();
      if (home == nullptr)
        unsupported("calling a macro after the end of the block that defined it");
      return callMacro(macro, *home, arguments);
    };
    scope.set(macro.text, makeFunction(call, {}, Type::Macro));
  }

  Value callMacro(const Statement &macro, const Scope &home, const Arguments &arguments) {
    const std::span<const std::string> names = macro.parameters;
    const size_t unnamed = arguments.positional.size();
    if (unnamed > names.size())
      invalid("the macro '{}' takes at most {} arguments", macro.text, names.size());
    for (const auto &[name, value] : arguments.named) {
      Budget::spend(names.size());
      if (std::ranges::find(names.subspan(unnamed), name) == names.end())
        invalid("the macro '{}' has no use for the argument '{}'", macro.text, name);
    }

    const std::shared_ptr<Scope> scope = openScope(&home, macro.blocks[0]);
    for (size_t i = 0; i < names.size(); ++i) {
      const Value *given = i < unnamed ? &arguments.positional[i] : arguments.findNamed(names[i]);
      scope->set(names[i], given != nullptr
                               ? *given
                               : Value::undefined(fmt::format("'{}' was not passed", names[i])));
    }
    const size_t required = names.size() - macro.expressions.size();
    for (size_t i = std::max(unnamed, required); i < names.size(); ++i)
      if (arguments.findNamed(names[i]) == nullptr)
        scope->set(names[i], evaluate(macro, i - required, *scope));
    TextBuilder out;
    run(macro.blocks[0], *scope, out);
    return out.finish();
  }

  Evaluator evaluator_;
};

} // namespace

Value render(const Block &root, const Dict &variables) { return Renderer(variables).run(root); }

} // namespace attnrt::jinja
