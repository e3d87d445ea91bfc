#include "abstract/src/structure.h"

#include <type_traits>

namespace tenon::abstract::internal {
namespace {

class Collector {
 public:
  template <class... Fields>
  void add_all(const Fields&... fields) {
    (add(fields), ...);
  }

  void add(const Scalar& x) { add_all(x.dtype, constant_text(x.constant), size_t{x.is_weak}); }
  void add(const Text& x) { x.text ? add(*x.text) : void(); }
  void add(const Type& x) { x.dtype ? add(*x.dtype) : void(); }
  void add(const Tuple& x) { add(x.items); }
  void add(const List& x) { x.items ? add(*x.items) : add(x.element); }
  void add(const Dict& x) { add(x.entries); }
  void add(const Object& x) { add_all(x.tag, x.attributes, x.methods); }
  void add(const Slice& x) { add_all(x.start, x.stop, x.step); }
  void add(const Keyword& x) { add_all(x.name, x.value); }
  void add(const Fault& x) { add(static_cast<size_t>(x.cause)); }
  void add(const RefKey& x) { add(x.key); }
  void add(const Ref& x) { add_all(x.key, x.contents); }
  void add(const Tagged& x) { add(x.primal); }
  void add(const FunctionSet& x) { add(x.members); }
  void add(const Function& x) {
    add(x.form.index());
    std::visit([this](const auto& form) { add(form); }, x.form);
  }

  Structure structure;

 private:
  void add(const Primitive& x) { add(x.name); }
  void add(const Closure& x) { add_all(x.name, size_t{x.code}, x.context); }
  void add(const Partial& x) { add_all(x.function, x.arguments); }
  void add(const Transformed& x) { add_all(x.transform, x.function, x.options); }
  void add(const Signature& x) { add_all(x.parameters, x.result); }
  void add(const Overloaded& x) {
    add(x.name);
    for (const Overloaded::Case& entry : x.cases) add_all(entry.parameters, entry.function);
  }

  void add(size_t number) { structure.label += std::to_string(number) + ':'; }
  void add(DType dtype) { add_all(size_t{dtype.code}, size_t{dtype.bits}, size_t{dtype.lanes}); }
  void add(const Value& child) { structure.children.push_back(&child); }
  void add(const std::string& text) {
    add(text.size());
    structure.label += text;
  }
  void add(const std::vector<Value>& children) {
    add(children.size());
    for (const Value& child : children) add(child);
  }
  void add(const std::map<std::string, Value>& children) {
    add(children.size());
    for (const auto& [key, child] : children) add_all(key, child);
  }
};

}  // namespace

template <ValueKind T>
Structure structure_of(const T& description) {
  Collector collector;
  if constexpr (!std::is_empty_v<T> && !std::is_same_v<T, Tensor>) collector.add(description);
  return std::move(collector.structure);
}

#define TENON_ABSTRACT_INSTANTIATE(T) template Structure structure_of(const T&);
TENON_ABSTRACT_KINDS(TENON_ABSTRACT_INSTANTIATE)

Structure structure_of(const Value& value) {
  return visit_kind(value, [](const auto& description) { return structure_of(description); });
}

Value map_children(const Value& value, const std::function<Value(const Value&, size_t)>& replace) {
  if (value.depth() == 0) return value;
  const Value result = visit_kind(value, [&](auto copy) {
    size_t position = 0;
    for (const Value* child : structure_of(copy).children) {
      *const_cast<Value*>(child) = replace(*child, position++);  // It points into `copy`.
    }
    return Value(std::move(copy));
  });
  return result.with_origin(value.origin());
}

}  // namespace tenon::abstract::internal
