#include "compiler/infer/conversions.h"

#include <algorithm>
#include <cstring>

#include "compiler/ir/folding.h"
#include "compiler/ops/ops.h"

namespace tenon::compiler {
namespace {

using abstract::Promoted;
using abstract::Scalar;
using abstract::Tensor;

void collect_scalars(const Type& known, std::vector<const Scalar*>& scalars) {
  if (const Scalar* scalar = known.get_if<Scalar>()) return scalars.push_back(scalar);
  for (const Type& item : *known.as<abstract::List>().items) collect_scalars(item, scalars);
}

bool is_symbolic(const Scalar* scalar) {
  const Dim* integer = std::get_if<Dim>(&scalar->constant);
  return integer && !integer->constant();
}

bool is_real(const Scalar* scalar) { return std::holds_alternative<double>(scalar->constant); }

int64_t integer_of(const Scalar& scalar) {
  const bool* flag = std::get_if<bool>(&scalar.constant);
  return flag ? *flag : *std::get<Dim>(scalar.constant).constant();
}

double real_of(const Scalar& scalar) {
  if (is_real(&scalar)) return std::get<double>(scalar.constant);
  if (scalar.dtype == abstract::uint64) return static_cast<uint64_t>(integer_of(scalar));
  return integer_of(scalar);
}

Value integer_constant(Builder& builder, std::span<const Scalar* const> scalars,
                       const Integers& shape, DType dtype) {
  Integers values;
  for (const Scalar* scalar : scalars) values.push_back(integer_of(*scalar));
  Constant constant = Constant::of_integers(dtype, shape, values);
  const Integers stored = constant.integers();
  for (size_t i = 0; i < values.size() && dtype != abstract::boolean; ++i) {
    // A literal above the range of i64 is a u64, held by its bits.
    const bool same_sign = values[i] >= 0 || is_signed(scalars[i]->dtype) == is_signed(dtype);
    if (stored[i] == values[i] && same_sign) continue;
    fail("{} does not fit in {}",
         is_signed(scalars[i]->dtype) ? std::to_string(values[i])
                                      : std::to_string(static_cast<uint64_t>(values[i])),
         name(dtype));
  }
  return builder.constant(std::move(constant));
}

Value real_constant(Builder& builder, std::span<const Scalar* const> scalars, const Integers& shape,
                    DType dtype) {
  std::vector<double> values;
  for (const Scalar* scalar : scalars) values.push_back(real_of(*scalar));
  if (dtype != abstract::float32) {
    return convert(builder.constant(Constant::copy_of(abstract::float64, shape, values.data())),
                   dtype);
  }
  const std::vector<float> narrow(values.begin(), values.end());
  return builder.constant(Constant::copy_of(dtype, shape, narrow.data()));
}

Value literal_tensor(Builder& builder, const Term& term, DType dtype) {
  std::vector<const Scalar*> scalars;
  if (term.leaves.empty()) collect_scalars(term.known, scalars);
  if (term.leaves.empty() && std::ranges::none_of(scalars, is_symbolic)) {
    const Integers shape = *constants_of(number_type(term.known).shape());
    const bool reals = is_floating(dtype) || std::ranges::any_of(scalars, is_real);
    return (reals ? real_constant : integer_constant)(builder, scalars, shape, dtype);
  }
  if (const std::optional<Dim> symbolic = literal_size(term)) {
    return convert(size(builder, *symbolic), dtype);
  }
  Values rows;
  for (const Term& item : parts_of(term)) {
    rows.push_back(unsqueeze(to_tensor(builder, item, dtype), {0}));
  }
  return concat(rows, 0);
}

int64_t known_now(const Dim& size) {
  if (size.constant()) return *size.constant();
  fail("expected an integer that is known before the program runs");
}

}  // namespace

Tensor number_type(const Type& known) {
  if (const Tensor* tensor = known.get_if<Tensor>()) return *tensor;
  if (const Scalar* scalar = known.get_if<Scalar>()) return Tensor(scalar->dtype, {}).with_weak();
  if (!is_literal(known)) fail_expected("a tensor", {known});
  const Types& items = *known.as<abstract::List>().items;
  if (items.empty()) return Tensor(abstract::float32, {0}).with_weak();
  const Tensor first = number_type(items[0]);
  Promoted promoted{first.dtype(), first.is_weak()};
  for (const Type& item : std::span(items).subspan(1)) {
    const Tensor type = number_type(item);
    if (type.rank() != first.rank() ||
        !std::ranges::equal(type.shape(), first.shape(), std::not_fn(abstract::proves_different))) {
      fail("the items of a tensor must have one shape, but are {} and {}", str(first.shape()),
           str(type.shape()));
    }
    promoted = promote(promoted, Promoted{type.dtype(), type.is_weak()});
  }
  Shape shape = first.shape();
  shape.insert(shape.begin(), std::ssize(items));
  return Tensor(promoted.dtype, shape).with_weak(promoted.is_weak);
}

Promoted promoted_type(std::span<const Term> numbers, numpy::Domain domain) {
  if (numbers.empty()) return {abstract::float32, true};
  std::vector<numpy::OperandType> types;
  for (const Term& number : numbers) {
    const Tensor type = number_type(number.known);
    const std::optional<Dim> literal = literal_size(number);
    types.push_back({.type = {type.dtype(), type.is_weak()},
                     .integer = literal ? literal->constant() : std::nullopt});
  }
  return numpy::promoted(types, domain, numpy::Literals::kText);
}

Value to_tensor(Builder& builder, const Term& term) {
  return to_tensor(builder, term, number_type(term.known).dtype());
}

Value to_tensor(Builder& builder, const Term& term, DType dtype) {
  if (term.is<Tensor>()) return convert(term.leaves[0], dtype);
  if (!is_literal(term.known)) fail_expected("a tensor", term);
  return literal_tensor(builder, term, dtype);
}

Values to_tensors(Builder& builder, std::span<const Term> terms, DType dtype) {
  Values values;
  for (const Term& term : terms) values.push_back(to_tensor(builder, term, dtype));
  return values;
}

Value to_tensor_like(Builder& builder, const Term& term, DType dtype) {
  const Tensor type = number_type(term.known);
  const auto level = [](DType each) { return is_floating(each) ? 2 : is_integer(each) ? 1 : 0; };
  const bool is_empty = is_literal(term.known) && element_count(type.shape()) == 0;
  const bool yields = is_empty || (type.is_weak() && level(type.dtype()) <= level(dtype));
  return to_tensor(builder, term, yields ? dtype : type.dtype());
}

Value to_leaf(Builder& builder, const Term& term) {
  return is_leaf(term.known) ? term.leaves[0] : to_tensor(builder, term);
}

Value to_ref(const Term& term) {
  if (!term.is<abstract::Ref>()) fail_expected("a ref", term);
  return term.leaves[0];
}

Value to_predicate(Builder& builder, const Term& term) {
  if (is_number(term.known)) {
    const Value value = to_tensor(builder, term);
    const bool is_single = element_count(value.shape()) == 1;
    if (is_single && value.dtype() == abstract::boolean) return reshape(value, {});
  }
  fail_expected("one bool as the condition", term);
}

std::optional<Dim> literal_size(const Term& term) {
  const Scalar* scalar = term.known.get_if<Scalar>();
  if (!scalar || scalar->dtype != abstract::int64) return std::nullopt;
  return std::get<Dim>(scalar->constant);
}

Dim to_size(const Term& term) {
  if (const std::optional<Dim> literal = literal_size(term)) return *literal;
  if (const Scalar* scalar = term.known.get_if<Scalar>()) {
    if (scalar->dtype == abstract::boolean) return integer_of(*scalar);
  }
  const Tensor* tensor = term.known.get_if<Tensor>();
  if (!tensor || tensor->rank() != 0 || is_floating(tensor->dtype())) {
    fail_expected("an integer", term);
  }
  return as_sizes(term.leaves[0])[0];
}

Shape to_sizes(const Term& term) {
  if (term.is<Tensor>() && !is_floating(term.leaves[0].dtype())) return as_sizes(term.leaves[0]);
  if (term.is<Scalar>()) return {to_size(term)};
  if (!term.is<abstract::Tuple>() && !is_literal(term.known)) fail_expected("integers", term);
  Shape sizes;
  for (const Term& item : parts_of(term)) sizes.push_back(to_size(item));
  return sizes;
}

int64_t to_integer(const Term& term) { return known_now(to_size(term)); }

Integers to_integers(const Term& term) {
  Integers values;
  for (const Dim& size : to_sizes(term)) values.push_back(known_now(size));
  return values;
}

double to_real(const Term& term) {
  const Scalar* scalar = term.known.get_if<Scalar>();
  if (scalar && !is_symbolic(scalar)) return real_of(*scalar);
  if (term.is<Tensor>() && term.leaves[0].rank() == 0) {
    if (const std::optional<double> value = known_scalar(term.leaves[0])) return *value;
  }
  fail_expected("a number that is known before the program runs", term);
}

std::string to_text(const Term& term) {
  if (term.is<abstract::Type>()) return std::string(name(to_dtype(term)));
  if (!term.is<abstract::Text>()) fail_expected("text in quotes", term);
  return *term.known.as<abstract::Text>().text;
}

DType to_dtype(const Term& term) {
  if (term.is<abstract::Type>()) return *term.known.as<abstract::Type>().dtype;
  if (term.is<abstract::Text>()) {
    if (const std::optional<DType> dtype = abstract::parse_dtype(to_text(term))) return *dtype;
  }
  fail_expected("a dtype such as f32", term);
}

Subscripts to_subscripts(Builder& builder, std::span<const Term> terms) {
  const auto bound = [](const Term& term) {
    return term.is<abstract::None>() ? std::nullopt : std::optional(to_size(term));
  };
  Subscripts subscripts;
  for (const Term& term : terms) {
    if (term.is<abstract::Ellipsis>()) {
      subscripts.push_back(Ellipsis{});
    } else if (term.is<abstract::None>()) {
      subscripts.push_back(NewAxis{});
    } else if (term.is<abstract::Slice>()) {
      const Terms parts = parts_of(term);
      subscripts.push_back(Range{bound(parts[0]), bound(parts[1]),
                                 parts[2].is<abstract::None>() ? 1 : to_integer(parts[2])});
    } else if (const std::optional<Dim> position = literal_size(term)) {
      subscripts.push_back(*position);
    } else {
      subscripts.push_back(to_tensor(builder, term));
    }
  }
  return subscripts;
}

}  // namespace tenon::compiler
