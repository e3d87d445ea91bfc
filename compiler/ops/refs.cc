#include "compiler/ops/refs.h"

#include <algorithm>

#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

template <const effects::EffectKind& kind>
effects::EffectSet on_ref(const Operation&, const Node&) {
  return {effects::Effect(kind, 0)};
}

void require_dtype(const Application& call) {
  const DType held = contents(call[0]).dtype(), given = call[1].dtype();
  if (held != given)
    fail("cannot write {} to a ref of {}; convert it first", name(given), name(held));
}

// Requires that `shape` has each size that the ref's type knows.
void require_fits(const Application& call, const Shape& shape) {
  const Tensor& held = contents(call[0]);
  const std::string what = fmt::format("{} does not fit a ref of {}", str(shape), held.str());
  if (shape.size() != held.rank()) fail("{}", what);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!held.shape()[axis].is_unknown())
      require_equal(call, shape[axis], held.shape()[axis], what);
  }
}

Types infer_whole_write(const Application& call) {
  require_dtype(call);
  require_fits(call, call[1].shape());
  return {};
}

Types infer_partial_write(const Application& call) {
  require_dtype(call);
  if (&call.op == &kRefAdd) common_dtype({&call[1], 1}, Takes::kNumbers);
  const Shape window = transposed_shape(call, sliced_shape(call, contents(call[0]).shape()));
  require_broadcasts(call.builder, call[1].shape(),
                     gathered_shape(call, window, std::span(call.operands).subspan(2)));
  return {};
}

bool can_grow(Value ref) { return std::ranges::any_of(contents(ref).shape(), &Dim::is_unknown); }

void write_part(const Operation& op, Value ref, Value value, const Subscripts& subscripts) {
  Builder& builder = *ref.builder;
  const Shape& shape = can_grow(ref) ? ref_get(ref).shape() : contents(ref).shape();
  const Selection selection = select_from(builder, shape, subscripts);
  if (value.rank() > 0) value = reshape(broadcast(value, selection.result), selection.gathered);
  Values operands{ref, value};
  operands.insert(operands.end(), selection.indices.begin(), selection.indices.end());
  builder.apply_all(op, operands,
                    {{"starts", selection.starts},
                     {"steps", selection.steps},
                     {"shape", selection.window},
                     {"permutation", as_dims(selection.permutation)},
                     {"axis", Dim(selection.axis)}});
}

constexpr std::string_view kPart = "starts:sizes steps:sizes shape:sizes permutation:ints axis:int";

}  // namespace

const Tensor& contents(Value ref) {
  const auto* found = ref.type().get_if<abstract::Ref>();
  if (!found) fail("expected a ref, but found {}", ref.type().str());
  return found->contents.as<Tensor>();
}

constinit const Operation kRefNew{
    .word = {"ref_new", "initial", "growing:ints",
             "A new ref, whose sizes may change on the growing axes."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      Shape shape = call[0].shape();
      for (const int64_t axis : call.attributes.integers("growing")) {
        shape[normalise_axis(axis, shape.size())] = Dim::unknown();
      }
      return {abstract::Ref{Tensor(call[0].dtype(), shape)}};
    },
    .is_distinct = true,
};

constinit const Operation kRefGet{
    .word = {"ref_get", "ref", "shape:sizes",
             "The contents. Unless shape is empty, it is checked to be theirs."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      const Shape& shape = shape_attribute(call);
      if (shape.empty()) return {contents(call[0])};
      require_fits(call, shape);
      return {contents(call[0]).with_shape(shape)};
    },
    .effects = on_ref<effects::kRead>,
};

constinit const Operation kRefAssign{
    .word = {"ref_assign", "ref value", "", "Replaces the contents."},
    .form = Form::kHost,
    .infer = infer_whole_write,
    .effects = on_ref<effects::kWrite>};

constinit const Operation kRefSet{
    .word = {"ref_set", "ref value indices*", kPart,
             "Overwrites what a slice, a transpose and a gather would read."},
    .form = Form::kHost,
    .infer = infer_partial_write,
    .effects = on_ref<effects::kWrite>};

constinit const Operation kRefAdd{
    .word = {"ref_add", "ref value indices*", kPart, "As ref_set, but adds."},
    .form = Form::kHost,
    .infer = infer_partial_write,
    .effects = on_ref<effects::kAccum>};

constinit const Operation kRefAppend{
    .word = {"ref_append", "ref value", "axis:int", "Concatenates onto a growing axis."},
    .form = Form::kHost,
    .infer =
        [](const Application& call) {
          const Tensor& held = contents(call[0]);
          const int64_t axis = axis_attribute(call, held.rank());
          if (!held.shape()[axis].is_unknown()) {
            fail(
                "axis {} of the ref cannot grow\n  name it as a growing axis where the ref is made",
                axis);
          }
          return infer_whole_write(call);
        },
    .effects = on_ref<effects::kWrite>,
};

constinit const Operation kRefFreeze{
    .word = {"ref_freeze", "ref", "", "The final contents; the ref may not be used again."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types { return {contents(call[0])}; },
    .effects = on_ref<effects::kRead>,
};

Value ref_new(Value initial, const Integers& growing) {
  return initial.builder->apply(kRefNew, {initial}, {{"growing", as_dims(growing)}});
}

Value ref_get_as(Value ref, const Shape& shape) {
  return ref.builder->apply(kRefGet, {ref}, {{"shape", shape}});
}

Value ref_get(Value ref, const Subscripts& subscripts) {
  const Value whole = ref_get_as(ref, {});
  return subscripts.empty() ? whole : index(whole, subscripts);
}

void ref_set(Value ref, Value value, const Subscripts& subscripts) {
  const auto is_ellipsis = [](const Subscript& each) {
    return std::holds_alternative<Ellipsis>(each);
  };
  const bool whole = subscripts.size() <= 1 && std::ranges::all_of(subscripts, is_ellipsis);
  const bool resizes = can_grow(ref) && value.rank() == contents(ref).rank();
  if (whole && (resizes || value.shape() == contents(ref).shape())) {
    ref.builder->apply_all(kRefAssign, {ref, value});
  } else {
    write_part(kRefSet, ref, value, subscripts);
  }
}

Value ref_swap(Value ref, Value value, const Subscripts& subscripts) {
  const Value old = ref_get(ref, subscripts);
  ref_set(ref, value, subscripts);
  return old;
}

void ref_add(Value ref, Value value, const Subscripts& subscripts) {
  write_part(kRefAdd, ref, value, subscripts);
}

void ref_append(Value ref, Value value, int64_t axis) {
  ref.builder->apply_all(kRefAppend, {ref, value},
                         {{"axis", Dim(normalise_axis(axis, contents(ref).rank()))}});
}

Value ref_freeze(Value ref) {
  const Value last = ref.builder->apply(kRefFreeze, {ref});
  ref.builder->freeze(ref);
  return last;
}

}  // namespace tenon::compiler
