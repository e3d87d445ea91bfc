#include <charconv>

#include "abstract/src/structure.h"

namespace tenon::abstract {
namespace {

std::string listed(const std::vector<Value>& values) {
  std::string text;
  for (const Value& value : values) text += (text.empty() ? "" : ", ") + value.str();
  return text;
}

std::string listed(const std::map<std::string, Value>& values) {
  std::string text;
  for (const auto& [key, value] : values) {
    text += (text.empty() ? "" : ", ") + key + ": " + value.str();
  }
  return text;
}

std::string text_of(const Primitive& x) { return x.name; }
std::string text_of(const Overloaded& x) { return "overloaded " + x.name; }
std::string text_of(const Closure& x) {
  return "fn " + x.name + (x.context.empty() ? "" : '{' + listed(x.context) + '}');
}
std::string text_of(const Partial& x) {
  return "partial(" + x.function.str() + (x.arguments.empty() ? "" : ", ") + listed(x.arguments) +
         ')';
}
std::string text_of(const Transformed& x) {
  return x.transform + '(' + x.function.str() + (x.options.empty() ? "" : ", ") +
         listed(x.options) + ')';
}
std::string text_of(const Signature& x) {
  return '(' + listed(x.parameters) + ") -> " + x.result.str();
}
std::string text_of(const Function& x) {
  return std::visit([](const auto& form) { return text_of(form); }, x.form);
}
std::string text_of(const FunctionSet& x) { return "one of {" + listed(x.members) + '}'; }

std::string text_of(const Scalar& x) {
  const std::string constant = internal::constant_text(x.constant);
  return (x.is_weak ? "weak " : "") + std::string(name(x.dtype)) +
         (constant.empty() ? "" : " = " + constant);
}
std::string text_of(const Tensor& x) {
  return x.elements() ? x.str() + " = " + str(*x.elements()) : x.str();
}
std::string text_of(const Text& x) { return x.text ? '"' + *x.text + '"' : "text"; }
std::string text_of(const Type& x) {
  return x.dtype ? "type<" + std::string(name(*x.dtype)) + '>' : "type";
}
std::string text_of(const Tuple& x) {
  return '(' + listed(x.items) + (x.items.size() == 1 ? ",)" : ")");
}
std::string text_of(const List& x) {
  return x.items ? '[' + listed(*x.items) + ']' : "list<" + x.element.str() + '>';
}
std::string text_of(const Dict& x) { return '{' + listed(x.entries) + '}'; }
std::string text_of(const Object& x) { return x.tag + '{' + listed(x.attributes) + '}'; }
std::string text_of(const Slice& x) { return "slice(" + listed({x.start, x.stop, x.step}) + ')'; }
std::string text_of(const Keyword& x) { return x.name + '=' + x.value.str(); }
std::string text_of(const Fault& x) {
  return x.cause == Fault::Cause::kDeadCode ? "dead code" : "unresolvable polymorphism";
}
std::string text_of(const RefKey& x) { return x.key.empty() ? "key" : "key " + x.key; }
std::string text_of(const Ref& x) {
  return "ref<" + x.contents.str() + '>' + (x.key.empty() ? "" : ' ' + x.key);
}
std::string text_of(const Tagged& x) { return "tagged<" + x.primal.str() + '>'; }

// The kinds that have only one value.
template <ValueKind T>
std::string text_of(const T&) {
  return std::string(name(T::kind));
}

}  // namespace

std::string internal::constant_text(const Scalar::Constant& constant) {
  if (const bool* flag = std::get_if<bool>(&constant)) return *flag ? "true" : "false";
  if (const Dim* integer = std::get_if<Dim>(&constant)) return integer->str();
  const double* real = std::get_if<double>(&constant);
  if (!real) return {};
  char digits[32];
  const std::string text(digits, std::to_chars(digits, std::end(digits), *real).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string_view name(Kind kind) {
  constexpr std::string_view names[] = {
      "nothing",  "anything", "scalar",  "text",  "type",    "tensor",   "tuple",
      "list",     "dict",     "object",  "slice", "keyword", "none",     "unassigned",
      "ellipsis", "fault",    "ref key", "ref",   "tagged",  "function", "function set"};
  static_assert(std::size(names) == static_cast<size_t>(Kind::kFunctionSet) + 1);
  return names[static_cast<size_t>(kind)];
}

std::string Value::str() const {
  return internal::visit_kind(*this, [](const auto& description) { return text_of(description); });
}

std::string Value::describe() const {
  return origin().empty() ? str() : str() + " from " + origin();
}

}  // namespace tenon::abstract
