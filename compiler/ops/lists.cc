#include "compiler/ops/lists.h"

#include "compiler/ops/rules.h"
#include "compiler/ops/types.h"

namespace tenon::compiler {
namespace {

using abstract::List;

const Type& item_of(Value list) {
  if (const List* found = list.type().get_if<List>()) return found->element;
  fail("expected a list, but found {}", list.type().str());
}

const Type& known_item_of(Value list) {
  if (item_of(list) == Type()) fail("the list is always empty");
  return item_of(list);
}

void require_position(Value position) {
  if (position.dtype() != abstract::int64 || position.rank() != 0) {
    fail("a position must be an i64 scalar, not {}", position.tensor().str());
  }
}

Value as_position(Value position) {
  return is_integer(position.dtype()) ? reshape(as_index(position), {}) : position;
}

Types infer_empty(const Application& call) {
  Type type;
  if (!call.attributes.text("dtype").empty()) {
    Shape shape = call.attributes.dims("shape");
    for (Dim& dim : shape) dim = dim == -1 ? Dim::unknown() : dim;
    type = Tensor(call.attributes.dtype(), shape);
  }
  const int64_t depth = call.attributes.integer("depth");
  if (depth < 1) fail("the depth must be positive");
  for (int64_t i = 0; i < depth; ++i) type = List{type};
  return {type};
}

Types infer_concat(const Application& call) {
  const Tensor& item = known_item_of(call[0]).as<Tensor>();
  Shape shape = item.shape();
  const bool stack = call.attributes.integer("stack");
  const int64_t axis = axis_attribute(call, shape.size() + stack);
  if (stack) shape.insert(shape.begin() + axis, 0);
  shape[axis] = Dim::unknown();
  return {Tensor(item.dtype(), shape)};
}

}  // namespace

constinit const Operation kListEmpty{
    .word =
        {"list_empty", "", "dtype:text shape:sizes depth:int",
         "An empty list, depth lists deep, of such tensors; -1 is any size, and \"\" any tensor."},
    .form = Form::kHost,
    .infer = infer_empty};

constinit const Operation kListLength{
    .word = {"list_length", "list", "", "The number of items, as i64."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      item_of(call[0]);
      return {Tensor(abstract::int64, {})};
    },
};

constinit const Operation kListGet{
    .word = {"list_get", "list position", "", "One item."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      require_position(call[1]);
      return {known_item_of(call[0])};
    },
};

constinit const Operation kListInsert{
    .word = {"list_insert", "list item position", "", "The list with one more item."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      require_position(call[2]);
      return {List{merge_types(item_of(call[0]), visible_type(call.builder, call[1].type()),
                               "an item of the list")}};
    },
};

constinit const Operation kListErase{
    .word = {"list_erase", "list position", "", "The list without one item."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      require_position(call[1]);
      return {List{item_of(call[0])}};
    },
};

constinit const Operation kListConcat{
    .word = {"list_concat", "list", "axis:int stack:int",
             "The items joined along an axis; with stack, a new one."},
    .form = Form::kHost,
    .infer = infer_concat};

Value list_empty(Builder& builder, const Type& item) {
  int64_t depth = 1;
  Type inner = item;
  for (; inner.is<List>(); ++depth) inner = Type(inner.as<List>().element);
  std::string dtype;
  Shape shape;
  if (const Tensor* tensor = inner.get_if<Tensor>()) {
    dtype = name(tensor->dtype());
    for (const Dim& dim : tensor->shape()) shape.push_back(builder.in_scope(dim) ? dim : -1);
  }
  return builder.apply(kListEmpty, {}, {{"dtype", dtype}, {"shape", shape}, {"depth", Dim(depth)}});
}

Value list_of(const Values& items) {
  if (items.empty()) fail("a list of no items needs a type");
  Builder& builder = *items[0].builder;
  Value list = list_empty(builder, Type());
  for (size_t i = 0; i < items.size(); ++i) list = list_insert(list, items[i], size(builder, i));
  return list;
}

Value list_length(Value list) { return list.builder->apply(kListLength, {list}); }

Value list_get(Value list, Value position) {
  return list.builder->apply(kListGet, {list, as_position(position)});
}

Value list_insert(Value list, Value item, Value position) {
  return list.builder->apply(kListInsert, {list, item, as_position(position)});
}

Value list_erase(Value list, Value position) {
  return list.builder->apply(kListErase, {list, as_position(position)});
}

Value list_concat(Value list, int64_t axis, bool stack) {
  axis = normalise_axis(axis, known_item_of(list).as<Tensor>().rank() + stack);
  return list.builder->apply(kListConcat, {list}, {{"axis", Dim(axis)}, {"stack", Dim(stack)}});
}

}  // namespace tenon::compiler
