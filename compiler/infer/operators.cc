#include "compiler/infer/operators.h"

#include <algorithm>
#include <cmath>

#include "compiler/infer/conversions.h"
#include "compiler/numpy/ufuncs.h"
#include "compiler/ops/lists.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/refs.h"
#include "tenon/abstract/queries.h"

namespace tenon::compiler {
namespace {

namespace ufuncs = numpy::ufuncs;
using abstract::Scalar;
using OfSizes = std::optional<Dim>;

OfSizes power_of_sizes(const Dim& a, const Dim& b) {
  if (!b.constant() || *b.constant() < 0 || *b.constant() > 64) return std::nullopt;
  Dim product = 1;
  for (int64_t i = 0; i < *b.constant(); ++i) product *= a;
  return product;
}

struct Infix {
  std::string_view symbol;
  const numpy::Ufunc& tensors;
  OfSizes (*sizes)(const Dim&, const Dim&) = nullptr;
  double (*reals)(double, double) = nullptr;
};

constexpr Infix kInfixes[] = {
    {"+", ufuncs::kAdd, [](const Dim& a, const Dim& b) -> OfSizes { return a + b; },
     [](double a, double b) { return a + b; }},
    {"-", ufuncs::kSubtract, [](const Dim& a, const Dim& b) -> OfSizes { return a - b; },
     [](double a, double b) { return a - b; }},
    {"*", ufuncs::kMultiply, [](const Dim& a, const Dim& b) -> OfSizes { return a * b; },
     [](double a, double b) { return a * b; }},
    {"/", ufuncs::kDivide, nullptr, [](double a, double b) { return a / b; }},
    {"//", ufuncs::kFloorDivide,
     [](const Dim& a, const Dim& b) -> OfSizes { return floor_div(a, b); }},
    {"%", ufuncs::kRemainder, [](const Dim& a, const Dim& b) -> OfSizes { return mod(a, b); }},
    {"**", ufuncs::kPower, power_of_sizes, [](double a, double b) { return std::pow(a, b); }},
    {"@", ufuncs::kMatmul},
    {"&", ufuncs::kAnd},
    {"|", ufuncs::kOr},
    {"^", ufuncs::kXor},
    {"==", ufuncs::kEqual},
    {"!=", ufuncs::kNotEqual},
    {"<", ufuncs::kLess},
    {"<=", ufuncs::kLessEqual},
    {">", ufuncs::kGreater},
    {">=", ufuncs::kGreaterEqual},
};

bool is_constant_number(const Term& term) {
  return term.is<Scalar>() && is_constant(term.known) &&
         term.known.as<Scalar>().dtype != abstract::boolean;
}

// What is made of literals alone is still a literal.
Term weak_term(Value value) {
  if (value.rank() == 0 && value.dtype() == abstract::boolean && value.constant()) {
    return bool_term(value.constant()->integers()[0]);
  }
  return {value.tensor().with_weak(), {value}};
}

// An item or a slice of a tuple, or of a list in brackets, if the subscript is known.
std::optional<Term> pick(Builder& builder, const Term& x, const Term& subscript) {
  const Subscript position = to_subscripts(builder, {&subscript, 1})[0];
  const Terms items = parts_of(x);
  const int64_t count = std::ssize(items);
  if (const Range* range = std::get_if<Range>(&position)) {
    const auto [start, length] = resolve(*range, count);
    if (!start.constant() || !length.constant()) return std::nullopt;
    Terms picked;
    for (int64_t i = 0; i < *length.constant(); ++i) {
      picked.push_back(items[*start.constant() + i * range->step]);
    }
    Term tuple = tuple_term(picked);
    if (x.is<abstract::List>()) tuple.known = abstract::List::of(children_of(tuple.known));
    return tuple;
  }
  const Dim* index = std::get_if<Dim>(&position);
  if (!index || !index->constant()) return std::nullopt;
  const int64_t i = *index->constant();
  if (i < -count || i >= count) fail("index {} is out of range for {}", i, describe(x.known));
  return items[i < 0 ? i + count : i];
}

}  // namespace

Term apply_prefix(Builder& builder, std::string_view symbol, const Term& x) {
  if (const Scalar* scalar = x.known.get_if<Scalar>(); scalar && symbol == "-") {
    if (const std::optional<Dim> size = literal_size(x)) return integer_term(-*size);
    if (is_floating(scalar->dtype)) return real_term(-to_real(x));
    if (scalar->dtype == abstract::uint64) {
      const Dim& bits = std::get<Dim>(scalar->constant);
      if (bits != INT64_MIN) fail("the number is below the range of i64");
      return integer_term(bits);
    }
  }
  const Value operand = to_tensor(builder, x), result = symbol == "-" ? -operand : ~operand;
  return number_type(x.known).is_weak() ? weak_term(result) : term_of(result);
}

Term apply_infix(Builder& builder, std::string_view symbol, const Term& a, const Term& b) {
  const Infix& infix = *std::ranges::find(kInfixes, symbol, &Infix::symbol);
  const std::optional<Dim> left = literal_size(a), right = literal_size(b);
  if (left && right && infix.sizes) {
    if (const OfSizes size = infix.sizes(*left, *right)) return integer_term(*size);
  }
  if (is_constant_number(a) && is_constant_number(b) && infix.reals) {
    return real_term(infix.reals(to_real(a), to_real(b)));
  }
  const Terms operands{a, b};
  const abstract::Promoted type = promoted_type(operands, infix.tensors.domain);
  const Value result = infix.tensors(to_tensors(builder, operands, type.dtype));
  return type.is_weak ? weak_term(result) : term_of(result);
}

Term apply_index(Builder& builder, const Term& x, const Terms& subscripts) {
  const bool is_tuple = x.is<abstract::Tuple>();
  if (subscripts.size() == 1 && (is_tuple || (x.is<abstract::List>() && is_literal(x.known)))) {
    if (const std::optional<Term> picked = pick(builder, x, subscripts[0])) return *picked;
  }
  if (is_tuple) fail("a tuple takes one index, which must be known before the program runs");
  if (x.is<abstract::List>() && is_leaf(x.known)) {
    if (subscripts.size() != 1) fail("a list takes one index");
    return term_of(list_get(x.leaves[0], to_tensor(builder, subscripts[0])));
  }
  const Subscripts positions = to_subscripts(builder, subscripts);
  if (x.is<abstract::Ref>()) return term_of(ref_get(x.leaves[0], positions));
  return term_of(index(to_tensor(builder, x), positions));
}

}  // namespace tenon::compiler
