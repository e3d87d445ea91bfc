// Recursive descent, over the grammar in docs/language.md.
#include "formats/text/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

#include "compiler/ir/stack.h"
#include "formats/text/lexer.h"
#include "tenon/abstract/kinds.h"

namespace tenon::formats {
namespace {

using abstract::Scalar;
using compiler::Expression;
using compiler::Place;
using compiler::Syntax;
using Kind = Token::Kind;

constexpr int kMostNesting = 256;

enum Level { kOr, kXor, kAnd, kComparison, kSum, kProduct, kPrefix, kPower };
constexpr std::pair<std::string_view, Level> kLevels[] = {
    {"|", kOr},          {"^", kXor},        {"&", kAnd},        {"==", kComparison},
    {"!=", kComparison}, {"<", kComparison}, {">", kComparison}, {"<=", kComparison},
    {">=", kComparison}, {"+", kSum},        {"-", kSum},        {"*", kProduct},
    {"/", kProduct},     {"//", kProduct},   {"%", kProduct},    {"@", kProduct},
    {"**", kPower}};

Expression literal(Place place, abstract::Value value) {
  return {Syntax::kLiteral, place, {}, {}, std::move(value)};
}

template <class... Parts>
Expression node(Syntax syntax, Place place, std::string text = {}, Parts... parts) {
  Expression made{syntax, place, std::move(text)};
  (made.parts.push_back(std::move(parts)), ...);
  return made;
}

void add_step(Expression& operand, Expression step) {
  if (const Place place = operand.place; !operand.is(Syntax::kChain)) {
    operand = node(Syntax::kChain, place, {}, std::move(operand));
  }
  operand.parts.push_back(std::move(step));
}

class Parser {
 public:
  explicit Parser(const compiler::Source& source) : lexer_(source) { advance(); }

  Expression file() {
    if (token_.kind != Kind::kName || token_.text != "tenon") {
      fail(
          fmt::format("a program starts with its version\n  add the line: tenon {}", kTextVersion));
    }
    advance();
    if (token_.kind != Kind::kNumber || token_.starts_line) expected("the version number");
    if (token_.text != std::to_string(kTextVersion)) {
      fail(
          fmt::format("this program is in format {}, but this Tenon reads format {}\n  use a "
                      "newer Tenon",
                      token_.text, kTextVersion));
    }
    advance();
    Expression definitions = statements();
    if (token_.kind != Kind::kEnd) fail("this } closes nothing");
    return definitions;
  }

 private:
  // One more level of nesting. Within ( ) and [ ], the end of a line means nothing.
  class Nested {
   public:
    Nested(Parser& parser, bool in_brackets)
        : parser_(parser), outer_(std::exchange(parser.in_brackets_, in_brackets)) {
      if (compiler::is_stack_low()) {
        parser.fail(fmt::format("the text nests {}", compiler::kTooDeepForStack));
      }
      if (++parser.depth_ <= kMostNesting) return;
      parser.fail(fmt::format("the text nests deeper than the limit of {}", kMostNesting));
    }
    explicit Nested(Parser& parser) : Nested(parser, parser.in_brackets_) {}
    ~Nested() {
      --parser_.depth_;
      parser_.in_brackets_ = outer_;
    }

   private:
    Parser& parser_;
    bool outer_;
  };

  // ---- Tokens ----

  Token advance() { return std::exchange(token_, lexer_.next()); }
  bool at(std::string_view symbol) const {
    return token_.kind == Kind::kSymbol && token_.text == symbol;
  }
  bool line_goes_on() const { return in_brackets_ || !token_.starts_line; }
  bool accept(std::string_view symbol) { return at(symbol) && (advance(), true); }
  bool accept_on_line(std::string_view symbol) { return line_goes_on() && accept(symbol); }

  [[noreturn]] void fail(std::string_view message) const { lexer_.fail_at(token_.place, message); }
  [[noreturn]] void expected(std::string_view what) const {
    const bool is_word = token_.text == "and" || token_.text == "or";
    fail(fmt::format("expected {}, but found {}{}", what,
                     token_.kind == Kind::kEnd ? "the end" : quote(token_.text.substr(0, 40)),
                     is_word ? "\n  the logical operators are &, | and ~" : ""));
  }
  void expect(std::string_view symbol) {
    if (!accept(symbol)) expected(quote(symbol));
  }
  Token name() {
    if (token_.kind != Kind::kName) expected("a name");
    return advance();
  }

  // Items up to `close`, after the opening bracket. Returns whether there was a comma.
  bool items(Expression& into, std::string_view close, Expression (Parser::*item)()) {
    const Nested nested(*this, true);
    bool has_comma = false;
    while (!accept(close)) {
      into.parts.push_back((this->*item)());
      if (!at(close) && !at(",")) expected(fmt::format("\",\" or \"{}\"", close));
      has_comma |= accept(",");
    }
    return has_comma;
  }

  // ---- Statements ----

  Expression statements() {
    Expression block = node(Syntax::kBlock, token_.place);
    std::optional<Place> minus;
    while (token_.kind != Kind::kEnd && !at("}")) {
      if (accept(";")) continue;
      if (minus) {
        lexer_.fail_at(
            *minus,
            "this line's value is not used\n  to go on from the line above, end that with the -");
      }
      if (at("-")) minus = token_.place;
      Expression each = statement();
      if (const Place place = each.place; accept_on_line("as")) {
        if (token_.kind != Kind::kText) expected("a label in quotes");
        each = node(Syntax::kLabelled, place, advance().text, std::move(each));
      }
      block.parts.push_back(std::move(each));
      if (!token_.starts_line && !at(";") && !at("}")) expected("the end of the statement");
    }
    return block;
  }

  Expression block() {
    const Place open = token_.place;
    expect("{");
    const Nested nested(*this, false);
    Expression body = statements();
    if (!accept("}")) lexer_.fail_at(open, "this { is never closed");
    return body;
  }

  Expression statement() {
    const Place place = token_.place;
    if (at("return")) fail("a block's value is its last expression\n  leave out \"return\"");
    if (at("break") || at("continue")) {
      fail("a loop's body always runs to its end\n  use if, and a flag in the condition of while");
    }
    if (accept("while")) {
      Expression condition = expression();
      return node(Syntax::kWhile, place, {}, std::move(condition), block());
    }
    if (accept("for")) {
      Expression loop = node(Syntax::kFor, place, {}, pattern(sequence(), false));
      expect("in");
      loop.parts.push_back(expression());
      loop.parts.push_back(block());
      return loop;
    }
    Expression left = sequence();
    const bool is_update = at("+=") || at("-=") || at("*=") || at("/=");
    if (!line_goes_on() || !(at("=") || is_update)) return left;
    if (is_update && !left.is(Syntax::kName) && !left.is(Syntax::kChain)) {
      fail(token_.text + " takes one variable, or part of a ref");
    }
    Expression assignment =
        node(Syntax::kAssign, place, token_.text, pattern(std::move(left), true));
    advance();
    assignment.parts.push_back(sequence());
    return assignment;
  }

  Expression pattern(Expression target, bool may_write_refs) {
    check_pattern(target, may_write_refs);
    return target;
  }

  void check_pattern(const Expression& target, bool may_write_refs) const {
    if (target.is(Syntax::kTyped)) return check_pattern(target[0], false);
    if (target.is(Syntax::kTuple)) {
      for (const Expression& part : target.parts) check_pattern(part, may_write_refs);
      return;
    }
    const bool is_indexed = target.is(Syntax::kChain) && target.parts.back().is(Syntax::kIndex);
    if (target.is(Syntax::kName) || (is_indexed && may_write_refs)) return;
    lexer_.fail_at(target.place, "expected a name, or a tuple of names");
  }

  // A tuple may go without its brackets.
  Expression sequence() {
    Expression first = typed();
    if (!line_goes_on() || !at(",")) return first;
    const Place place = first.place;
    Expression tuple = node(Syntax::kTuple, place, {}, std::move(first));
    while (accept_on_line(",")) tuple.parts.push_back(typed());
    return tuple;
  }

  // ---- Types ----

  Expression typed() {
    Expression value = expression();
    const Place place = value.place;
    return accept_on_line(":") ? node(Syntax::kTyped, place, {}, std::move(value), type())
                               : std::move(value);
  }

  Expression type() { return at("(") ? tuple_type() : type_after(name()); }

  Expression tuple_type() {
    Expression tuple = node(Syntax::kTuple, advance().place);
    items(tuple, ")", &Parser::named_type);
    return tuple;
  }

  Expression named_type() {
    if (at("(")) return tuple_type();
    const Token first = name();
    return accept(":") ? node(Syntax::kKeyword, first.place, first.text, type())
                       : type_after(first);
  }

  Expression type_after(const Token& head) {
    Expression made = node(Syntax::kType, head.place, head.text);
    if (abstract::parse_dtype(head.text)) {
      if (accept_on_line("[")) items(made, "]", &Parser::size);
    } else if (head.text == "ref" || head.text == "list" || head.text == "optional") {
      expect("<");
      const Nested nested(*this);
      made.parts.push_back(type());
      if (token_.kind == Kind::kSymbol && token_.text == ">=") {  // A default follows at once.
        token_.text = "=";
      } else {
        expect(">");
      }
    } else if (head.text != "nothing") {
      lexer_.fail_at(head.place, "expected a type, such as f32[batch, 4], i64 or ref<f32[8]>");
    }
    return made;
  }

  Expression size() {
    return at("?") ? literal(advance().place, abstract::Anything{}) : expression();
  }

  // ---- Expressions ----

  Expression expression() { return operation(kOr); }

  Expression operation(int least) {
    Expression left = operand();
    for (bool has_compared = false; line_goes_on() && token_.kind == Kind::kSymbol;) {
      const auto found =
          std::ranges::find(kLevels, token_.text, [](auto& row) { return row.first; });
      if (found == std::end(kLevels) || found->second < least) break;
      if (found->second == kComparison && std::exchange(has_compared, true)) {
        fail("comparisons do not chain\n  write a < b & b < c");
      }
      const Token symbol = advance();
      const Nested nested(*this);
      add_step(left, node(Syntax::kInfix, symbol.place, symbol.text,
                          operation(found->second == kPower ? kPrefix : found->second + 1)));
    }
    return left;
  }

  Expression operand() {
    if (at("-") || at("~")) {
      const Token symbol = advance();
      const Nested nested(*this);
      return node(Syntax::kPrefix, symbol.place, symbol.text, operation(kPrefix));
    }
    Expression value = primary();
    while (true) {
      Expression step = node(Syntax::kIndex, token_.place);
      if (accept_on_line("[")) {
        items(step, "]", &Parser::argument);
      } else if (accept_on_line("(")) {
        step = node(Syntax::kCall, value.is(Syntax::kName) ? value.place : step.place);
        items(step, ")", &Parser::argument);
      } else if (accept(".")) {
        const Token method = name();
        step = node(Syntax::kMethod, method.place, method.text);
        if (accept_on_line("(")) items(step, ")", &Parser::argument);
      } else {
        return value;
      }
      add_step(value, std::move(step));
    }
  }

  Expression argument() {
    const Place place = token_.place;
    const auto bound = [&] {
      const bool is_absent = at(":") || at(",") || at("]") || at(")");
      return is_absent ? literal(place, abstract::None{}) : expression();
    };
    Expression first = at(":") ? bound() : expression();
    if (first.is(Syntax::kName) && accept("=")) {
      return node(Syntax::kKeyword, place, first.text, expression());
    }
    if (!accept(":")) return first;
    Expression slice = node(Syntax::kSlice, place, {}, std::move(first), bound());
    slice.parts.push_back(accept(":") ? bound() : literal(place, abstract::None{}));
    return slice;
  }

  Expression primary() {
    const Place place = token_.place;
    if (token_.kind == Kind::kName) return node(Syntax::kName, place, advance().text);
    if (token_.kind == Kind::kText) return literal(place, abstract::Text{advance().text});
    if (token_.kind == Kind::kNumber || at("inf") || at("nan")) return number();
    if (at("true") || at("false")) {
      return literal(place, Scalar{abstract::boolean, advance().text == "true", true});
    }
    if (accept("none")) return literal(place, abstract::None{});
    if (accept("...")) return literal(place, abstract::Ellipsis{});
    if (at("fn")) return function();
    if (at("if")) return branch();
    if (!at("[") && !at("(")) expected("a value");
    const bool is_list = advance().text == "[";
    Expression group = node(is_list ? Syntax::kList : Syntax::kTuple, place);
    const bool has_comma =
        is_list ? items(group, "]", &Parser::expression) : items(group, ")", &Parser::typed);
    if (is_list || has_comma || group.parts.empty()) return group;
    return std::move(group.parts[0]);
  }

  Expression number() {
    const char *const begin = token_.text.data(), *const end = begin + token_.text.size();
    uint64_t whole = 0;
    double real = 0;
    const bool is_whole = std::from_chars(begin, end, whole).ptr == end;
    const auto read =
        is_whole ? std::from_chars(begin, end, whole) : std::from_chars(begin, end, real);
    if (read.ptr != end) fail(token_.text.substr(0, 40) + " is not a number");
    if (read.ec != std::errc()) fail("the number does not fit in 64 bits");
    if (!is_whole) return literal(advance().place, Scalar{abstract::float32, real, true});
    const abstract::DType dtype = whole > INT64_MAX ? abstract::uint64 : abstract::int64;
    return literal(advance().place, Scalar{dtype, abstract::Dim(whole), true});
  }

  Expression function() {
    Expression made = node(Syntax::kFunction, advance().place);
    if (token_.kind == Kind::kName) made.text = advance().text;
    made.parts.push_back(node(Syntax::kTuple, token_.place));
    expect("(");
    items(made.parts[0], ")", &Parser::parameter);
    std::optional<Expression> result;
    if (accept("->")) result = type();
    made.parts.push_back(block());
    if (result) made.parts.push_back(std::move(*result));
    return made;
  }

  Expression parameter() {
    Expression target = pattern(typed(), false);
    if (!accept("=")) return target;
    const Place place = target.place;
    return node(Syntax::kAssign, place, "=", std::move(target), expression());
  }

  Expression branch() {
    const Nested nested(*this);
    Expression made = node(Syntax::kIf, advance().place);
    made.parts.push_back(expression());
    made.parts.push_back(block());
    if (accept("else")) made.parts.push_back(at("if") ? branch() : block());
    return made;
  }

  Lexer lexer_;
  Token token_;
  bool in_brackets_ = false;
  int depth_ = 0;
};

}  // namespace

Expression parse_definitions(const compiler::Source& source) { return Parser(source).file(); }

}  // namespace tenon::formats
