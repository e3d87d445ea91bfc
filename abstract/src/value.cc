#include "tenon/abstract/value.h"

#include <type_traits>

namespace tenon::abstract {

Value::Value() : node_(std::make_shared<Node>(Node{Kind::nothing, 0, 0, {}})) {}

template <ValueKind T>
Value::Value(T description) {
  if constexpr (std::is_same_v<T, Ref>) {
    if (const Tensor* tensor = description.contents.template get_if<Tensor>()) {
      description.contents = tensor->without_elements();
    }
  }
  node_ = std::make_shared<Holder<T>>(Holder<T>{{kind_of<T>, 0, 0, {}}, std::move(description)});
}

template Value::Value(Tensor);
template Value::Value(Ref);
template Value::Value(List);
template Value::Value(None);

void Value::throw_expected(Kind) const { throw Error("did not expect " + str()); }

std::string Value::str() const {
  if (is<Tensor>()) return as<Tensor>().str();
  if (is<Ref>()) return "ref<" + as<Ref>().contents.str() + '>';
  if (is<List>()) return "list<" + as<List>().element.str() + '>';
  return is<None>() ? "none" : "nothing";
}

bool operator==(const Value& a, const Value& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is<Tensor>()) return a.as<Tensor>() == b.as<Tensor>();
  if (a.is<Ref>()) return a.as<Ref>().contents == b.as<Ref>().contents;
  return !a.is<List>() || a.as<List>().element == b.as<List>().element;
}

}  // namespace tenon::abstract
