// Builtins on tensors, sizes and refs that are more than one operation of the IR.
#include <algorithm>

#include "compiler/infer/builtins.h"
#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"
#include "compiler/numpy/einsum.h"
#include "compiler/numpy/reductions.h"
#include "compiler/ops/lists.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/rules.h"
#include "tenon/abstract/queries.h"

namespace tenon::compiler {
namespace {

Tensor type_of_argument(const Invocation& call) {
  return call[0].is<abstract::Ref>() ? contents(call[0].leaves[0]) : number_type(call[0].known);
}

// That of a ref that grows is its shape at this point of the program.
Shape shape_of_argument(const Invocation& call) {
  const Shape shape = type_of_argument(call).shape();
  return std::ranges::any_of(shape, &Dim::is_unknown) ? ref_get(call[0].leaves[0]).shape() : shape;
}

Term length(const Invocation& call) {
  if (call[0].is<abstract::Tuple>()) return integer_term(std::ssize(children_of(call[0].known)));
  if (call[0].is<abstract::List>() && is_leaf(call[0].known)) {
    return term_of(list_length(call[0].leaves[0]));
  }
  const Shape shape = shape_of_argument(call);
  if (shape.empty()) fail("a scalar has no length");
  return integer_term(shape[0]);
}

Term filled(const Invocation& call, const Term& value, const Term* dtype) {
  const Value element =
      dtype ? to_tensor(call.builder, value, to_dtype(*dtype)) : to_tensor(call.builder, value);
  return term_of(broadcast(element, to_sizes(call[0])));
}

Term counted(const Invocation& call) {
  const Dim start = call.given(1) ? to_size(call[0]) : 0;
  const Dim stop = to_size(call.given(1) ? call[1] : call[0]);
  const int64_t step = call.given(2) ? to_integer(call[2]) : 1;
  if (step == 0) fail("the step of a range cannot be zero");
  // The least integer cannot be negated, and the next gives the same count.
  const Dim count = max(-floor_div(start - stop, std::max(step, -INT64_MAX)), 0);
  Value positions = iota(call.builder, count);
  if (step != 1) positions = positions * size(call.builder, step);
  return term_of(start == 0 ? positions : positions + size(call.builder, start));
}

template <numpy::Reduction reduction, Value (*prepared)(Value)>
Term reduced(const Invocation& call) {
  const Value x = prepared(to_tensor(call.builder, call[0]));
  const auto axes = call.given(1) ? std::optional(to_integers(call[1])) : std::nullopt;
  return term_of(numpy::reduced(reduction, x, axes, call.given(2) && to_integer(call[2])));
}

Term summed_product(const Invocation& call) {
  const Terms operands = parts_of(call[1]);
  return term_of(numpy::einsum(to_text(call[0]),
                               to_tensors(call.builder, operands, promoted_type(operands).dtype)));
}

// The arguments combined as sizes, if they all are.
std::optional<Term> of_sizes(const Terms& terms, Dim (*combine)(const Dim&, const Dim&)) {
  const auto is_size = [](const Term& term) { return literal_size(term).has_value(); };
  if (terms.size() < 2 || !std::ranges::all_of(terms, is_size)) return std::nullopt;
  Dim result = *literal_size(terms[0]);
  for (const Term& term : std::span(terms).subspan(1))
    result = combine(result, *literal_size(term));
  return integer_term(result);
}

template <const Operation& op, Dim (*combine)(const Dim&, const Dim&)>
Term extreme(const Invocation& call) {
  const Terms terms = parts_of(call[0]);
  if (const std::optional<Term> size = of_sizes(terms, combine)) return *size;
  if (terms.size() < 2) {
    fail("{0} compares two or more values\n  use reduce_{0} for the elements of one", op.name());
  }
  Term result = terms[0];
  for (const Term& term : std::span(terms).subspan(1)) {
    result = call_operation(call.interpreter, op, {result, term});
  }
  return result;
}

Term broadcast_either(const Invocation& call) {
  Terms terms = parts_of(call[0]);
  if (call.find(1)) terms.push_back(call[1]);
  const std::optional<Term> size =
      call.find(1) ? std::nullopt : of_sizes(terms, abstract::broadcast);
  return size ? *size : call_operation(call.interpreter, kBroadcast, terms);
}

Term stacked(const Invocation& call) {
  const int64_t axis = call.given(1) ? to_integer(call[1]) : 0;
  if (call[0].is<abstract::List>() && is_leaf(call[0].known)) {
    return term_of(list_concat(call[0].leaves[0], axis, true));
  }
  const bool is_tuple = call[0].is<abstract::Tuple>();
  const Term rows{is_tuple ? abstract::List::of(children_of(call[0].known)) : call[0].known,
                  call[0].leaves};
  return term_of(move_axis(to_tensor(call.builder, rows), 0, axis));
}

Term made_list(const Invocation& call) {
  Values items;
  for (const Term& item : parts_of(call[0])) items.push_back(to_leaf(call.builder, item));
  return term_of(items.empty() ? list_empty(call.builder, Type()) : list_of(items));
}

Term named_constant(const Invocation& call) {
  const Constant* constant = to_tensor(call.builder, call[0]).constant();
  if (!constant) fail_expected("a tensor that is known before the program runs", call[0]);
  return term_of(call.builder.constant(*constant, to_text(call[1])));
}

Term loaded_weight(const Invocation& call) {
  const std::string key = to_text(call[1]);
  WeightRequest request{.file = to_text(call[0]), .key = key};
  if (call.given(2)) request.dtype = to_dtype(call[2]);
  if (call.given(4)) request.digest = to_text(call[4]);
  Constant constant = call.interpreter.module().load_weight(request);
  return term_of(
      call.builder.constant(std::move(constant), call.given(3) ? to_text(call[3]) : key));
}

Term made_ref(const Invocation& call) {
  if (call[0].is<abstract::Fault>()) throw Abandoned();
  if (!is_number(call[0].known)) {
    fail("a ref of {} holds no tensor, so it has no shape\n  give each tensor a ref of its own",
         describe(call[0].known));
  }
  const Integers growing = call.given(1) ? to_integers(call[1]) : Integers();
  return term_of(ref_new(to_tensor(call.builder, call[0]), growing));
}

Value value_to_write(const Invocation& call) {
  const Value ref = to_ref(call[0]);
  call.interpreter.note_write(ref);
  return to_tensor_like(call.builder, call[1], contents(ref).dtype());
}

Term swapped(const Invocation& call) {
  const Value value = value_to_write(call);
  return term_of(ref_swap(to_ref(call[0]), value, to_subscripts(call.builder, parts_of(call[2]))));
}

Term appended(const Invocation& call) {
  if (call[0].is<abstract::List>() && is_leaf(call[0].known)) {
    fail("a list cannot be changed\n  use list_insert(list, item, len(list))");
  }
  const Value value = value_to_write(call);
  const Shape& shape = contents(to_ref(call[0])).shape();
  const auto growing = std::ranges::find_if(shape, &Dim::is_unknown);
  const int64_t usual = growing == shape.end() ? 0 : growing - shape.begin();
  ref_append(to_ref(call[0]), value, call.given(2) ? to_integer(call[2]) : usual);
  return {};
}

Term frozen(const Invocation& call) { return term_of(ref_freeze(to_ref(call[0]))); }

template <Value (*change)(Value, const Integers&)>
Term on_axes(const Invocation& call) {
  return term_of(change(to_tensor(call.builder, call[0]), to_integers(call[1])));
}

constexpr Builtin kTensorBuiltins[] = {
    {"shape", "x", [](const Invocation& call) { return sizes_term(shape_of_argument(call)); }},
    {"rank", "x",
     [](const Invocation& call) { return integer_term(type_of_argument(call).rank()); }},
    {"dtype", "x",
     [](const Invocation& call) { return Term{abstract::Type{type_of_argument(call).dtype()}}; }},
    {"len", "x", length},
    {"as_sizes", "x",
     [](const Invocation& call) { return sizes_term(as_sizes(to_tensor(call.builder, call[0]))); }},

    {"zeros", "shape dtype?",
     [](const Invocation& call) { return filled(call, real_term(0), call.given(1)); }},
    {"ones", "shape dtype?",
     [](const Invocation& call) { return filled(call, real_term(1), call.given(1)); }},
    {"full", "shape value dtype?",
     [](const Invocation& call) { return filled(call, call[1], call.given(2)); }},
    {"range", "start stop? step?", counted},
    {"constant", "x name", named_constant},
    {"weight", "file key dtype? name? digest?", loaded_weight},

    {"where", "condition a b",
     [](const Invocation& call) {
       return call_operation(call.interpreter, kSelect, {call[0], call[1], call[2]});
     }},
    {"sum", "x axis? keepdims?", reduced<reduce_sum, numpy::as_summand>},
    {"mean", "x axis? keepdims?", reduced<reduce_mean, numpy::as_real>},
    {"einsum", "equation operands*", summed_product},
    {"max", "values*", extreme<kMax, abstract::max>},
    {"min", "values*", extreme<kMin, abstract::min>},
    {"broadcast", "x* shape?", broadcast_either},
    {"squeeze", "x axis", on_axes<squeeze>},
    {"unsqueeze", "x axis", on_axes<unsqueeze>},
    {"stack", "items axis?", stacked},
    {"list", "items*", made_list},

    {"ref", "initial growing?", made_ref},
    {"swap", "ref value subscripts*", swapped},
    {"append", "ref value axis?", appended},
    {"freeze", "ref", frozen},
    {"ref_freeze", "ref", frozen},
};

}  // namespace

std::span<const Builtin> tensor_builtins() { return kTensorBuiltins; }

}  // namespace tenon::compiler
