// Types written in the text. A name that is new in one stands for that size from then on.
#include "compiler/infer/conversions.h"
#include "compiler/infer/interpreter.h"
#include "compiler/ops/lists.h"
#include "compiler/ops/ops.h"
#include "tenon/abstract/queries.h"

namespace tenon::compiler {
namespace {

bool is_any_size(const Expression& size) { return size.literal.is<abstract::Anything>(); }

std::string size_text(const Expression& size) {
  if (size.is(Syntax::kName)) return size.text;
  if (size.literal.is<abstract::Scalar>()) return describe(size.literal);
  return is_any_size(size) ? "?" : "...";
}

std::string type_text(const Expression& type) {
  if (type.is(Syntax::kKeyword)) return type_text(type[0]);
  const bool is_tensor = abstract::parse_dtype(type.text).has_value();
  std::string inner;
  for (const Expression& part : type.parts) {
    inner += (inner.empty() ? "" : ", ") + (is_tensor ? size_text(part) : type_text(part));
  }
  if (type.is(Syntax::kTuple)) return '(' + inner + ')';
  if (is_tensor) return type.text + '[' + inner + ']';
  return inner.empty() ? type.text : type.text + '<' + inner + '>';
}

}  // namespace

bool Interpreter::names_new_size(const Expression& size) {
  if (!size.is(Syntax::kName) || frame_->variables.contains(size.text)) return false;
  const auto global = definitions_.find(size.text);
  return global == definitions_.end() || global->second->is(Syntax::kFunction);
}

void Interpreter::for_each_new_size(const Expression& type,
                                    const std::function<void(const std::string&)>& visit) {
  if (names_new_size(type)) visit(type.text);
  if (!type.is(Syntax::kType) && !type.is(Syntax::kTuple) && !type.is(Syntax::kKeyword)) return;
  for (const Expression& part : type.parts) for_each_new_size(part, visit);
}

Type Interpreter::declared_type(const Expression& type) {
  if (type.is(Syntax::kTuple)) fail("an input cannot be a tuple\n  give each item a parameter");
  if (type.text == "nothing") return {};
  if (type.text == "list" || type.text == "optional") {
    const Type item = declared_type(type[0]);
    if (item.is<abstract::Ref>()) fail("a list cannot hold a ref, which would escape");
    return abstract::List{item};
  }
  if (type.text == "ref") {
    const Type ref = abstract::Ref{declared_type(type[0])};
    abstract::shape_of(ref);  // Throws unless it holds a tensor.
    return ref;
  }
  Shape shape;
  for (const Expression& size : type.parts) {
    shape.push_back(is_any_size(size) ? Dim::unknown() : to_size(evaluate(size)));
  }
  return abstract::Tensor(*abstract::parse_dtype(type.text), shape);
}

Term Interpreter::conform(const Expression& type, const Term& value) {
  if (type.is(Syntax::kKeyword)) return conform(type[0], value);
  if (type.is(Syntax::kTuple)) {
    if (type.parts.size() == 1 && type[0].is(Syntax::kKeyword) && !value.is<abstract::Tuple>()) {
      return conform(type[0], value);
    }
    if (type.parts.empty() && value.is<abstract::None>()) return value;
    Terms items = unpack(value, type.parts.size(), type_text(type));
    for (size_t i = 0; i < items.size(); ++i) items[i] = conform(type[i], items[i]);
    return tuple_term(items);
  }
  const std::optional<DType> dtype = abstract::parse_dtype(type.text);
  if (!is_leaf(value.known) && !(dtype && is_number(value.known))) {
    fail_expected(type_text(type), value);
  }
  const Value leaf =
      dtype && is_number(value.known) ? to_tensor_like(builder(), value, *dtype) : value.leaves[0];
  conform_leaf(type, leaf.type(),
               fmt::format("expected {}, but found {}", type_text(type), describe(leaf.type())));
  return term_of(leaf);
}

void Interpreter::conform_leaf(const Expression& type, const Type& found,
                               const std::string& misfit) {
  if (found.is<abstract::Nothing>()) return;  // The items of a list that is always empty.
  if (type.text == "nothing") return;
  if (type.text == "ref" && found.is<abstract::Ref>()) {
    return conform_leaf(type[0], found.as<abstract::Ref>().contents, misfit);
  }
  if ((type.text == "list" || type.text == "optional") && found.is<abstract::List>()) {
    return conform_leaf(type[0], found.as<abstract::List>().element, misfit);
  }
  const auto* tensor = found.get_if<abstract::Tensor>();
  if (!tensor || name(tensor->dtype()) != type.text || tensor->rank() != type.parts.size()) {
    fail("{}", misfit);
  }
  for (size_t axis = 0; axis < tensor->rank(); ++axis) {
    if (is_any_size(type[axis])) continue;
    const Dim& size = tensor->shape()[axis];
    if (size.is_unknown()) fail("{}\n  write ? for a size that can change", misfit);
    if (names_new_size(type[axis])) set_variable(type[axis].text, integer_term(size));
  }
  for (size_t axis = 0; axis < tensor->rank(); ++axis) {
    if (is_any_size(type[axis])) continue;
    const Place place = place_;
    const Dim declared = to_size(evaluate(type[axis]));
    if (declared == tensor->shape()[axis]) continue;
    move_to(place);
    builder().require(tensor->shape()[axis], Relation::kEqual, declared, misfit);
  }
}

}  // namespace tenon::compiler
