// Between tensors and what the compiler knows: numbers, sizes and constants.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_set>

#include "compiler/ir/folding.h"
#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

constexpr int64_t kMostScalarElements = 64;

Value tensor_of(Builder& builder, const Shape& values, const Shape& shape, DType dtype) {
  const std::optional<Integers> known = constants_of(values);
  if (is_floating(dtype) || (!known && dtype == abstract::int32)) {
    return convert(tensor_of(builder, values, shape, abstract::int64), dtype);
  }
  if (known) {
    return builder.constant(Constant::of_integers(dtype, *constants_of(shape), *known));
  }
  return builder.apply(kSizes, {},
                       {{"values", values}, {"shape", shape}, {"dtype", std::string(name(dtype))}});
}

template <class T>
std::vector<double> read_reals(const Constant& constant) {
  std::vector<T> values(constant.size());
  std::ranges::copy(constant.bytes(), reinterpret_cast<char*>(values.data()));
  return {values.begin(), values.end()};
}

// The presumed elements of x, after requiring that the int32 arithmetic behind them does not wrap.
Shape without_wrapping(Value x) {
  constexpr std::string_view kWraps = "int32 arithmetic that gives a size overflows, so use int64";
  std::unordered_set<ValueId> seen;
  for (Values pending{x}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!next.presumed() || !seen.insert(next.id).second) continue;
    for (size_t i = 0; i < next.producer()->operands.size(); ++i)
      pending.push_back(next.operand(i));
    if (next.dtype() != abstract::int32) continue;
    for (const KnownElement& element : *next.presumed()) {
      x.builder->require(INT32_MIN, Relation::kLessEqual, element.value, kWraps);
      x.builder->require(element.value, Relation::kLessEqual, INT32_MAX, kWraps);
    }
  }
  Shape values;
  for (const KnownElement& element : *x.presumed()) values.push_back(element.value);
  return values;
}

Shape read_sizes(Value x, int depth_left) {
  if (element_count(x.shape()) == 0) return {};
  if (const std::optional<Integers> known = known_integers(x)) return as_dims(*known);
  if (x.tensor().elements()) return *x.tensor().elements();
  if (x.presumed() && x.producer()) return without_wrapping(x);
  // Reading the parts of a vector keeps those that are known, and gives each other part one symbol
  // however many vectors it is in.
  const Node* producer = depth_left > 0 && x.tensor().can_track_elements() ? x.producer() : nullptr;
  if (producer && producer->is(kReshape) && x.operand(0).tensor().can_track_elements()) {
    return read_sizes(x.operand(0), depth_left - 1);
  }
  if (!producer || !producer->is(kConcat) || x.rank() != 1) {
    return *x.builder->apply(kBind, {x}).tensor().elements();
  }
  Shape all;
  for (size_t i = 0; i < producer->operands.size(); ++i) {
    const Shape part = read_sizes(x.operand(i), depth_left - 1);
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

}  // namespace

constinit const Operation kIota{
    .word = word("iota"),
    .infer = [](const Application& call) -> Types {
      const Dim& length = call.attributes.dim("length");
      call.builder.require(0, Relation::kLessEqual, length, "the length is negative");
      return {Tensor(abstract::int64, {length})};
    },
};

constinit const Operation kBind{
    .word = {"bind", "x", "", "x, with a new symbol for each of its elements."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      if (!call[0].tensor().can_track_elements()) {
        fail("sizes must be integers, at most {}, whose count is known", Tensor::kMaxElements);
      }
      Shape symbols(*element_count(call[0].shape()).constant());
      for (Dim& symbol : symbols) symbol = call.builder.fresh_symbol(!is_signed(call[0].dtype()));
      return {call[0].tensor().with_elements(symbols)};
    },
    .simplify =
        [](const Application& call, const Type&) {
          return call[0].tensor().elements() ? std::optional(call[0]) : std::nullopt;
        },
};

Value scalar(Builder& builder, double value, DType dtype) {
  if (dtype == abstract::float32) {
    const auto narrow = static_cast<float>(value);
    return builder.constant(Constant::copy_of(dtype, {}, &narrow));
  }
  if (!is_floating(dtype) && value == std::trunc(value) && std::abs(value) < 0x1p62) {
    return size(builder, static_cast<int64_t>(value), dtype);
  }
  return convert(builder.constant(Constant::copy_of(abstract::float64, {}, &value)), dtype);
}

Value scalar_like(Value like, double value) { return scalar(*like.builder, value, like.dtype()); }

Value full(Builder& builder, const Shape& shape, double value, DType dtype) {
  return broadcast(scalar(builder, value, dtype), shape);
}

Value iota(Builder& builder, const Dim& length) {
  return builder.apply(kIota, {}, {{"length", length}});
}

Value sizes(Builder& builder, const Shape& values, DType dtype) {
  return tensor_of(builder, values, {std::ssize(values)}, dtype);
}

Value size(Builder& builder, const Dim& value, DType dtype) {
  return tensor_of(builder, {value}, {}, dtype);
}

Shape as_sizes(Value x) { return read_sizes(x, 64); }

std::optional<Integers> known_integers(Value x) {
  if (!x.constant() || is_floating(x.dtype())) return std::nullopt;
  return x.constant()->integers();
}

std::optional<std::vector<double>> known_reals(Value x) {
  if (!x.constant()) return std::nullopt;
  if (x.dtype() == abstract::float32) return read_reals<float>(*x.constant());
  if (x.dtype() == abstract::uint64) return read_reals<uint64_t>(*x.constant());
  if (const std::optional<Integers> known = known_integers(x)) {
    return std::vector<double>(known->begin(), known->end());
  }
  const Constant* wide = convert(x, abstract::float64).constant();
  return wide ? std::optional(read_reals<double>(*wide)) : std::nullopt;
}

std::optional<double> known_scalar(Value x) {
  while (x.producer() && x.producer()->is(kBroadcast)) x = x.operand(0);
  const Constant* constant = x.constant();
  if (!constant || constant->size() == 0 || constant->size() > kMostScalarElements)
    return std::nullopt;
  const std::string_view bytes = constant->bytes();
  const size_t width = size_of(x.dtype());
  if (bytes.substr(width) != bytes.substr(0, bytes.size() - width)) return std::nullopt;
  const std::optional<std::vector<double>> values = known_reals(x);
  return values ? std::optional(values->front()) : std::nullopt;
}

}  // namespace tenon::compiler
