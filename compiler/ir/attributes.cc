#include "compiler/ir/attributes.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace tenon::compiler {
namespace {

template <class T>
const T& get(const Attributes& attributes, std::string_view name, std::string_view kind) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  if (found == attributes.end()) fail("the attribute {} is missing", name);
  const T* value = std::get_if<T>(&found->value);
  if (!value) fail("the attribute {} must be {}", name, kind);
  return *value;
}

int64_t constant_of(const Dim& dim, std::string_view name) {
  if (!dim.constant()) fail("the attribute {} must be a constant, not {}", name, dim.str());
  return *dim.constant();
}

}  // namespace

bool Attributes::has(std::string_view name) const {
  return std::ranges::find(*this, name, &Attribute::name) != end();
}

const Dim& Attributes::dim(std::string_view name) const {
  return get<Dim>(*this, name, "an integer");
}

const Shape& Attributes::dims(std::string_view name) const {
  return get<Shape>(*this, name, "a list of integers");
}

int64_t Attributes::integer(std::string_view name) const { return constant_of(dim(name), name); }

Integers Attributes::integers(std::string_view name) const {
  Integers values;
  for (const Dim& item : dims(name)) values.push_back(constant_of(item, name));
  return values;
}

double Attributes::real(std::string_view name) const {
  return get<double>(*this, name, "a real number");
}

const std::string& Attributes::text(std::string_view name) const {
  return get<std::string>(*this, name, "text");
}

const ForeignFunction& Attributes::callee() const {
  return *get<Callee>(*this, "callee", "a function");
}

DType Attributes::dtype() const {
  const std::optional<DType> parsed = abstract::parse_dtype(text("dtype"));
  if (!parsed) fail("there is no dtype \"{}\"", text("dtype"));
  return *parsed;
}

}  // namespace tenon::compiler
