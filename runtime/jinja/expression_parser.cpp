#include "runtime/jinja/expression_parser.h"

#include <charconv>

namespace attnrt::jinja {
namespace {

void add(Expression &whole, Expression part) {
  whole.height = std::max(whole.height, part.height + 1);
  TokenStream::checkDepth(whole.height);
  whole.parts.push_back(std::move(part));
}

/// An expression with its first part.
Expression around(Expression::Kind kind, int line, Expression part) {
  Expression whole{kind, line};
  add(whole, std::move(part));
  return whole;
}

} // namespace

Expression ExpressionParser::commaSeparated(const std::function<Expression()> &item) {
  Expression first = item();
  if (!tokens_.at(","))
    return first;
  Expression all = around(Expression::Tuple, tokens_.line(), std::move(first));
  while (tokens_.takeIf(",") && !tokens_.at(")") && !tokens_.at(Token::TagEnd) &&
         !tokens_.at(Token::OutputEnd))
    add(all, item());
  return all;
}

Expression ExpressionParser::tuple(bool conditional) {
  return commaSeparated([&] { return conditional ? expression() : disjunction(); });
}

Expression ExpressionParser::target(bool allowNamespace) {
  const TokenStream::Level level(tokens_);
  return commaSeparated([&] {
    if (tokens_.takeIf("(")) {
      Expression inner = target(false);
      tokens_.expect(")");
      return inner;
    }
    Expression variable = primary();
    if (variable.kind != Expression::Variable)
      invalid("expected a name to assign to");
    if (!allowNamespace || !tokens_.takeIf("."))
      return variable;
    Expression field = around(Expression::Attribute, tokens_.line(), std::move(variable));
    field.name = tokens_.expect(Token::Name, "a name");
    return field;
  });
}

Expression ExpressionParser::blockFilters(bool required) {
  Expression result{Expression::Variable, tokens_.line()};
  while (std::exchange(required, false) || tokens_.takeIf("|"))
    result = filter(std::move(result));
  return result;
}

Expression ExpressionParser::expression() {
  const TokenStream::Level level(tokens_);
  Expression result = disjunction();
  while (tokens_.takeIf("if")) {
    result = around(Expression::Conditional, tokens_.line(), std::move(result));
    add(result, disjunction());
    if (tokens_.takeIf("else"))
      add(result, expression());
  }
  return result;
}

Expression ExpressionParser::logical(Expression::Kind kind, std::string_view word, Rule operand) {
  Expression first = (this->*operand)();
  if (!tokens_.at(word))
    return first;
  Expression all = around(kind, tokens_.line(), std::move(first));
  while (tokens_.takeIf(word))
    add(all, (this->*operand)());
  return all;
}

Expression ExpressionParser::chain(Expression::Kind kind, std::initializer_list<Spelling> spellings,
                                   Rule operand) {
  Expression result = (this->*operand)();
  for (bool started = false;; started = true) {
    const Spelling *found = std::ranges::find_if(
        spellings, [&](const Spelling &spelling) { return tokens_.at(spelling.word); });
    if (found == spellings.end())
      return result;
    const int line = tokens_.take().line;
    if (found->operation == Operator::NotIn)
      tokens_.expect("in");
    if (!started)
      result = around(kind, line, std::move(result));
    result.operators.push_back(found->operation);
    add(result, (this->*operand)());
  }
}

Expression ExpressionParser::disjunction() {
  return logical(Expression::Or, "or", &ExpressionParser::conjunction);
}

Expression ExpressionParser::conjunction() {
  return logical(Expression::And, "and", &ExpressionParser::negation);
}

Expression ExpressionParser::negation() {
  const int line = tokens_.line();
  if (!tokens_.takeIf("not"))
    return comparison();
  const TokenStream::Level level(tokens_);
  return around(Expression::Not, line, negation());
}

Expression ExpressionParser::comparison() {
  return chain(Expression::Comparison,
               {{"==", Operator::Equal},
                {"!=", Operator::NotEqual},
                {"<", Operator::Less},
                {"<=", Operator::LessOrEqual},
                {">", Operator::Greater},
                {">=", Operator::GreaterOrEqual},
                {"in", Operator::In},
                {"not", Operator::NotIn}},
               &ExpressionParser::sum);
}

Expression ExpressionParser::sum() {
  return chain(Expression::Arithmetic, {{"+", Operator::Add}, {"-", Operator::Subtract}},
               &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return chain(Expression::Arithmetic, {{"~", Operator::Concatenate}}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  return chain(Expression::Arithmetic,
               {{"*", Operator::Multiply},
                {"/", Operator::Divide},
                {"//", Operator::FloorDivide},
                {"%", Operator::Modulo}},
               &ExpressionParser::power);
}

/// Unlike Python's, this goes from left to right and binds more loosely than a sign.
Expression ExpressionParser::power() {
  return chain(Expression::Arithmetic, {{"**", Operator::Power}}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression result = signedValue();
  while (true) {
    if (tokens_.takeIf("|")) {
      result = filter(std::move(result));
    } else if (tokens_.takeIf("is")) {
      result = test(std::move(result));
    } else if (tokens_.at("(")) {
      result = around(Expression::Call, tokens_.line(), std::move(result));
      addArguments(result);
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::signedValue() {
  if (!tokens_.at("-") && !tokens_.at("+"))
    return postfix(primary());
  const TokenStream::Level level(tokens_);
  const Token &sign = tokens_.take();
  return around(sign.text == "-" ? Expression::Minus : Expression::Plus, sign.line, signedValue());
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    const int line = tokens_.line();
    if (tokens_.at("(")) {
      subject = around(Expression::Call, line, std::move(subject));
      addArguments(subject);
    } else if (tokens_.takeIf("[")) {
      subject = subscript(std::move(subject));
    } else if (!tokens_.takeIf(".")) {
      return subject;
    } else if (tokens_.at(Token::Integer)) {
      subject = around(Expression::Item, line, std::move(subject));
      add(subject, number());
    } else {
      subject = around(Expression::Attribute, line, std::move(subject));
      subject.name = tokens_.expect(Token::Name, "a name");
    }
  }
}

Expression ExpressionParser::primary() {
  if (tokens_.takeIf("true") || tokens_.takeIf("True"))
    return literal(true);
  if (tokens_.takeIf("false") || tokens_.takeIf("False"))
    return literal(false);
  if (tokens_.takeIf("none") || tokens_.takeIf("None"))
    return literal({});
  if (tokens_.at(Token::Name))
    return {.kind = Expression::Variable, .line = tokens_.line(), .name = tokens_.take().text};
  if (tokens_.at(Token::Integer) || tokens_.at(Token::Float))
    return number();
  if (tokens_.at(Token::String)) {
    std::string joined;
    while (tokens_.at(Token::String))
      joined += tokens_.take().text;
    return literal(Value::own(std::move(joined)));
  }
  if (tokens_.takeIf("["))
    return collection(Expression::List, "]");
  if (tokens_.takeIf("{"))
    return collection(Expression::Dict, "}");
  if (!tokens_.takeIf("("))
    tokens_.expected("an expression");
  Expression inner = tokens_.at(")") ? Expression{Expression::Tuple, tokens_.line()} : tuple();
  tokens_.expect(")");
  return inner;
}

Expression ExpressionParser::literal(Value value) const {
  return {.kind = Expression::Literal, .line = tokens_.line(), .value = std::move(value)};
}

Expression ExpressionParser::number() {
  const Token &token = tokens_.take();
  const auto read = [&](auto number) {
    const char *digits = token.text.data();
    if (std::from_chars(digits, digits + token.text.size(), number).ec != std::errc())
      unsupported("the number {}, which needs more than 64 bits,", quote(token.text));
    return literal(number);
  };
  return token.kind == Token::Integer ? read(int64_t{}) : read(double{});
}

Expression ExpressionParser::collection(Expression::Kind kind, std::string_view close) {
  Expression all{kind, tokens_.line()};
  while (!tokens_.at(close)) {
    add(all, expression());
    if (kind == Expression::Dict) {
      tokens_.expect(":");
      add(all, expression());
    }
    if (!tokens_.takeIf(","))
      break;
  }
  tokens_.expect(close);
  return all;
}

Expression ExpressionParser::subscript(Expression object) {
  Expression result = around(Expression::Item, tokens_.line(), std::move(object));
  add(result, tokens_.at(":") ? literal({}) : expression());
  if (tokens_.at(":")) {
    result.kind = Expression::Slice;
    for (int bound = 0; bound < 2; ++bound)
      add(result,
          tokens_.takeIf(":") && !tokens_.at(":") && !tokens_.at("]") ? expression() : literal({}));
  }
  if (tokens_.at(","))
    unsupported("a comma in a subscript");
  tokens_.expect("]");
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = around(Expression::Apply, tokens_.line(), std::move(subject));
  const std::string &name = tokens_.expect(Token::Name, "a filter's name");
  result.name = fmt::format("the filter '{}'", name);
  result.builtin = findFilter(name);
  if (tokens_.at("("))
    addArguments(result);
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  const int line = tokens_.line();
  const bool negated = tokens_.takeIf("not");
  Expression result = around(Expression::Apply, line, std::move(subject));
  const std::string &name = tokens_.expect(Token::Name, "a test's name");
  result.name = fmt::format("the test '{}'", name);
  result.builtin = findTest(name);
  // One argument needs no parentheses, as in `is divisibleby 3`.
  const bool bare = tokens_.at(Token::Name)
                        ? !tokens_.at("else") && !tokens_.at("or") && !tokens_.at("and")
                        : tokens_.at(Token::String) || tokens_.at(Token::Integer) ||
                              tokens_.at(Token::Float) || tokens_.at("[") || tokens_.at("{");
  if (tokens_.at("("))
    addArguments(result);
  else if (bare)
    add(result, postfix(primary()));
  return negated ? around(Expression::Not, line, std::move(result)) : std::move(result);
}

void ExpressionParser::addArguments(Expression &call) {
  tokens_.expect("(");
  while (!tokens_.at(")")) {
    if (tokens_.at("*") || tokens_.at("**"))
      unsupported("unpacking arguments with {}", tokens_.peek().text);
    if (tokens_.at(Token::Name) && tokens_.at("=", 1)) {
      call.keywords.push_back(tokens_.take().text);
      tokens_.take();
    } else if (!call.keywords.empty()) {
      tokens_.expected("an argument with a name");
    }
    add(call, expression());
    if (!tokens_.takeIf(","))
      break;
  }
  tokens_.expect(")");
}

} // namespace attnrt::jinja
